"""Decorators that compile a function with numba.

Kernels allocate nothing: their callers pass in every array. That lets them run without numba's
reference counts, whose atomic updates would cost more than the arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from streamfit.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # an item of a structured array, which numba passes by reference


def kernel(function: Function, nogil: bool = True) -> Function:
    """A function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    dispatcher = _compile(function, nogil=nogil)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def brief_kernel(function: Function) -> Function:
    """A kernel of a microsecond or so. It keeps the GIL, since winning it back can take milliseconds."""
    return kernel(function, nogil=False)


def inline(function: Function) -> Function:
    """A part of a kernel's hot path, merged into its callers."""
    return cast(Function, _compile(function, forceinline=True, no_cpython_wrapper=True))


def subroutine(function: Function) -> Function:
    """A part of a kernel that runs seldom or long, so that a call costs less than a copy."""
    return cast(Function, _compile(function, no_cpython_wrapper=True))


def _compile(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = numba.njit(function, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)
    for_arguments = dispatcher.get_call_template
    # numba would compile the function again for each constant that a caller passes.
    dispatcher.get_call_template = lambda kinds, named: for_arguments(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return dispatcher
