"""Call a kernel on tuples of arrays without unpacking them at each call, which takes microseconds."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from streamfit.jit.compiler import kernel

_BYTES_PER_ARRAY = 96  # numba describes an array of up to three dimensions in less, and few have more
_MOST_ARRAYS = 40


def _store(_typing: Any, address: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))

    return types.void(address, value), generate


def _thaw(_typing: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(
            builder.inttoptr(arguments[0], context.get_value_type(kind.instance_type).as_pointer())
        )

    return kind.instance_type(address, kind), generate


store, thaw = intrinsic(_store), intrinsic(_thaw)


@kernel
def _freeze(address: int, value: Any) -> None:
    store(address, value)


class Frozen:
    """A tuple of arrays as a kernel sees it, for `thaw(address, type)` to read back."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self.value = value  # keeps the arrays alive
        self._memory = np.zeros(_MOST_ARRAYS * _BYTES_PER_ARRAY // 8, np.int64)
        self.address = self._memory.ctypes.data
        _freeze(self.address, value)


def entry_point(function: Any, *examples: Any) -> Callable[..., Any]:
    """`function` for arguments like these, with no type check. A Frozen stands for its type: pass None."""
    kinds = (
        types.TypeRef(numba.typeof(x.value)) if isinstance(x, Frozen) else numba.typeof(x) for x in examples
    )
    return function.compile(tuple(kinds))  # type: ignore[no-any-return]
