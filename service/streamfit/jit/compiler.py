"""Decorators that compile a function with numba.

Kernels allocate nothing: their callers pass in every array. That lets them run without numba's
reference counts, whose atomic updates would cost more than the arithmetic.
"""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash

import streamfit_client.limits

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # an item of a structured array, which numba passes by reference

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCE_ROOT = Path(__file__).parents[1]
_CALLS_INTO = {"learning": ["features"]}


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and its machine code is cached on disk."""
    package = function.__module__.split(".")[1]
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder(package))
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, **_OPTIONS))
    finally:
        numba.config.CACHE_DIR = usual_folder


def inline(function: Function) -> Function:
    """A part of a kernel's hot path, merged into its callers."""
    return cast(Function, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))


def subroutine(function: Function) -> Function:
    """A part of a kernel that runs seldom or long, so that a call costs less than a copy."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


@functools.cache
def cache_folder(package: str) -> Path:
    """Named by the sources, since numba's own check misses an edit to a callee in another file."""
    digest = xxhash.xxh3_64(Path(streamfit_client.limits.__file__).read_bytes())
    for folder in ["jit", package, *_CALLS_INTO.get(package, [])]:
        for source in sorted((_SOURCE_ROOT / folder).glob("*.py")):
            digest.update(source.read_bytes())
    return _cache_root() / f"{package}-{digest.hexdigest()}"


@functools.cache
def _cache_root() -> Path:
    root = platformdirs.user_cache_path("streamfit") / "kernels"
    existing = next(folder for folder in [root, *root.parents] if folder.exists())
    # A read-only home, as in a locked-down container, costs a compilation at each start.
    return root if os.access(existing, os.W_OK) else Path(tempfile.mkdtemp(prefix="streamfit-"))
