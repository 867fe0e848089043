"""How kernels are compiled and cached, and the few machine operations that numba lacks."""

from streamfit.jit.compiler import Record, inline, kernel, rarely, subroutine

__all__ = ["Record", "inline", "kernel", "rarely", "subroutine"]
