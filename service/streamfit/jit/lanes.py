"""Four float32 values in one SIMD register, which numba's own vectorizer does not find in sparse loops."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from streamfit.jit.compiler import inline
from streamfit.jit.machine import operation

LANES = 4
Lanes = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

_LanesType = type("_LanesType", (types.Type,), {"__module__": __name__})
_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@operation(_lanes, types.int64)
def load_lanes(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _FLOATS.as_pointer()), align=4)


@operation(types.void, types.int64, _lanes)
def store_lanes(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _FLOATS.as_pointer()), align=4)


@operation(_lanes, types.float32)
def spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


@operation(types.float32, _lanes, types.int64)
def get_lane(builder: Any, lanes: Any, lane: Any) -> Any:
    return builder.extract_element(lanes, lane)


@operation(_lanes, _lanes, types.int64, types.float32)
def with_lane(builder: Any, lanes: Any, lane: Any, value: Any) -> Any:
    return builder.insert_element(lanes, value, lane)


@operation(_lanes, _lanes)
def root(builder: Any, lanes: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.sqrt.v4f32"), [lanes])


@operation(_lanes, _lanes, _lanes, _lanes)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v4f32"), [a, b, c]
    )


@operation(_lanes, _lanes, _lanes)
def least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@inline
def constant(values: tuple[float, ...]) -> Lanes:
    lanes = spread(0.0)
    for lane in range(LANES):
        lanes = with_lane(lanes, lane, values[lane])
    return lanes


def _overload_arithmetic(python_operator: Any, instruction: str) -> None:
    apply = operation(_lanes, _lanes, _lanes)(lambda builder, a, b: getattr(builder, instruction)(a, b))

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if a == _lanes and b == _lanes else None

    overload(python_operator, strict=False, jit_options={"forceinline": True, "_nrt": False})(choose)


_overload_arithmetic(operator.add, "fadd")
_overload_arithmetic(operator.sub, "fsub")
_overload_arithmetic(operator.mul, "fmul")
_overload_arithmetic(operator.truediv, "fdiv")
