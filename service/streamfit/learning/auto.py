"""The default optimizer: four AdaGrad learners side by side, and a learned blend of their scores.

The lanes differ in rate, and in how soon they forget past gradients. None remembers forever, so the
model adapts as fast after a billion samples as after ten thousand.
"""

import math

import numpy as np

from streamfit.jit import Record, inline, subroutine
from streamfit.jit.lanes import LANES, Lanes, load_lanes, root, spread, store_lanes, with_lane
from streamfit.jit.machine import singles_at
from streamfit.learning.penalties import pay_l1

_RATES = (0.02, 0.08, 0.3, 1.2)
_KEPT = (0.999999, 0.99999, 0.9999, 0.99)
_DAMPING = 0.3
_BLEND_RATE, _BLEND_KEPT = 0.2, 0.9999
FIRST_BLEND = 1 / LANES
LARGEST_INPUT = 1e9  # of a slope or a value, so that a squared gradient fits float32
_LANE_BYTES = 4 * LANES


@inline
def _constant(values: tuple[float, ...]) -> Lanes:
    lanes = spread(0.0)
    for lane in range(LANES):
        lanes = with_lane(lanes, lane, values[lane])
    return lanes


@inline
def step(address: int, gradient: Lanes) -> Lanes:
    """Step the weight whose state is at `address`, and return each lane's own rate."""
    squares = load_lanes(address + _LANE_BYTES) * _constant(_KEPT) + gradient * gradient + spread(1e-12)
    rates = _constant(_RATES) / root(squares + spread(_DAMPING))
    store_lanes(address + _LANE_BYTES, squares)
    store_lanes(address, load_lanes(address) - rates * gradient)
    return rates


@subroutine
def penalized_step(rule: Record, address: int, gradient: Lanes) -> None:
    rates = step(address, gradient + spread(rule.l2) * load_lanes(address))
    if rule.l1:
        due_at = address + 8 * rule.l1_due
        store_lanes(due_at, load_lanes(due_at) + rates * spread(rule.l1))
        lanes, due, paid = singles_at(address), singles_at(due_at), singles_at(address + 8 * rule.l1_paid)
        for lane in range(LANES):
            lanes[lane], paid[lane] = pay_l1(
                np.float64(lanes[lane]), np.float64(due[lane]), np.float64(paid[lane])
            )


@inline
def step_blend(progress: Record, samples: int) -> None:
    for lane in range(LANES):
        gradient = progress.blend_gradient[lane] / samples
        squares = progress.blend_squares[lane] = (
            _BLEND_KEPT * progress.blend_squares[lane] + gradient**2 + 1e-12
        )
        progress.blend[lane] = max(
            0.0, progress.blend[lane] - _BLEND_RATE * gradient / math.sqrt(squares + _DAMPING)
        )
        progress.blend_gradient[lane] = 0
