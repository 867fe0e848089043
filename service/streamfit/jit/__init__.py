"""How kernels are compiled and cached, and the few machine operations that numba lacks."""

from streamfit.jit.compiler import inline, kernel

__all__ = ["inline", "kernel"]
