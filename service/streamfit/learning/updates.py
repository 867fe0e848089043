"""From a scored sample to changed weights: at once, or at the end of its minibatch."""

import math

import numpy as np

from streamfit.features.emit import BIAS_SLOT
from streamfit.features.lookup import TableArrays
from streamfit.jit import Record, inline, kernel, subroutine
from streamfit.jit.lanes import LANES, Lanes, get_lane, load_lanes, spread, store_lanes, with_lane
from streamfit.jit.machine import clamp, doubles_at, singles_at
from streamfit.learning import auto, optimizers
from streamfit.learning.losses import curvature, to_slopes
from streamfit.learning.rule import Learning, Loss, Optimizer
from streamfit.learning.scoring import TRAINED, address_of_state, state_of, work_of

OVERFLOW = 1e30  # no score or slope of a sound model comes near this
_MOST_BLEND_WEIGHT = 1e4
_LEVEL_PULL = 0.01
_SUMMED_TIGHTENING = 4 * LANES  # bytes from a minibatch's summed push


@inline
def update(
    learning: Learning,
    table: TableArrays,
    slots: np.ndarray,
    values: np.ndarray,
    target: float,
    weight: float,
    sample: int,
) -> None:
    rule, progress = learning.rule[0], learning.progress[0]
    slopes = learning.scores[TRAINED, : progress.classes]
    for score in slopes:
        progress.overflows += abs(score * rule.unit) >= OVERFLOW
    to_slopes(rule, slopes, target)
    if rule.optimizer == Optimizer.AUTO:
        _plan_lanes(learning, slopes, target, weight)
    else:
        for index in range(len(slopes)):
            slopes[index] = clamp(weight * slopes[index], OVERFLOW)
            if rule.optimizer >= Optimizer.SAG:
                past = learning.past_slopes[sample]
                slopes[index], past[index] = slopes[index] - past[index], slopes[index]
    progress.in_batch += 1
    if rule.batch_size == 1:
        _step_row(learning, slots, values)
    else:
        _accumulate(learning, slots, values)
        if progress.in_batch >= rule.batch_size:
            finish_batch(learning, table)


@inline
def _plan_lanes(learning: Learning, blend_slopes: np.ndarray, target: float, weight: float) -> None:
    """Each lane follows the loss of its own score, and the blend that of the served one."""
    rule, progress, classes = learning.rule[0], learning.progress[0], len(blend_slopes)
    _plan_blend(learning, blend_slopes, weight)
    softness, level = _soften(learning, classes)
    scales = spread(weight) * softness
    for lane in range(LANES):
        to_slopes(rule, learning.scores[lane, :classes], target)
        precision = auto.note_noise(progress, lane, learning.scores[lane, :classes])
        if rule.loss >= Loss.SQUARED:
            scales = with_lane(scales, lane, weight * precision)
    damping = max(0.0, 1 - 1 / weight) if rule.loss == Loss.LOGISTIC else 1.0
    for index in range(classes):
        slopes, curvatures = spread(0.0), spread(0.0)
        for lane in range(LANES):
            slopes = with_lane(slopes, lane, clamp(learning.scores[lane, index], auto.LARGEST_INPUT))
            curvatures = with_lane(curvatures, lane, curvature(rule, learning.scores[lane, index]))
        slopes, curvatures = slopes * scales + level, curvatures * scales * softness
        auto.plan_step(work_of(learning, index), slopes, curvatures, scales, damping)
    auto.note_softness(progress, softness)


@inline
def _soften(learning: Learning, classes: int) -> tuple[Lanes, Lanes]:
    """Writes each lane's softened scores. Returns the factor, and a slope that holds classes' scores near 0.

    No loss sees the level that all classes share, so without that slope it would drift off.
    """
    rule, variance, level = learning.rule[0], spread(0.0), spread(0.0)
    for index in range(classes):
        variance = variance + load_lanes(work_of(learning, index) + auto.VARIANCE)
        level = level + load_lanes(work_of(learning, index) + auto.SCORE)
    share = spread(1 / classes)
    softness = auto.softness(variance * share) if rule.loss == Loss.LOGISTIC else spread(1.0)
    for index in range(classes):
        softened = load_lanes(work_of(learning, index) + auto.SCORE) * softness
        for lane in range(LANES):
            learning.scores[lane, index] = get_lane(softened, lane)
    return softness, level * spread(_LEVEL_PULL * rule.multiclass) / (spread(classes) + variance)


@inline
def _plan_blend(learning: Learning, slopes: np.ndarray, weight: float) -> None:
    """Classifiers bend by the gradient, which damps surprises. A regression must not, to find the mean."""
    progress, is_regression = learning.progress[0], learning.rule[0].loss >= Loss.SQUARED
    precision = auto.note_noise(progress, LANES, slopes)
    weight = min(weight, _MOST_BLEND_WEIGHT) * (precision if is_regression else 1.0)
    for lane in range(LANES):
        gradient, score = 0.0, 0.0
        for index in range(len(slopes)):
            score = singles_at(work_of(learning, index) + auto.SCORE)[lane] * progress.softness[lane]
            gradient += weight * slopes[index] * score
        bend = score * math.sqrt(2 * weight) if is_regression else gradient
        progress.blend_bend[lane] = bend
        progress.blend_gradient[lane] += gradient
    if not is_regression:
        auto.absorb_shock(progress, weight)


@inline
def _step_row(learning: Learning, slots: np.ndarray, values: np.ndarray) -> None:
    rule, progress = learning.rule[0], learning.progress[0]
    rate = optimizers.begin_step(rule, progress)
    for index in range(progress.classes):
        if rule.optimizer == Optimizer.AUTO:
            _step_lanes(learning, slots, values, index)
        # The commonest optimizers get a loop each, with no choice left inside it.
        elif rule.optimizer == Optimizer.SGD:
            _step_weights(Optimizer.SGD.value, learning, slots, values, index, rate)
        elif rule.optimizer == Optimizer.ADAGRAD:
            _step_weights(Optimizer.ADAGRAD.value, learning, slots, values, index, rate)
        else:
            _step_weights(rule.optimizer, learning, slots, values, index, rate)
    _end_step(rule, progress)


@inline
def _step_weights(
    optimizer: int, learning: Learning, slots: np.ndarray, values: np.ndarray, index: int, rate: float
) -> None:
    rule, progress, slope = learning.rule[0], learning.progress[0], learning.scores[TRAINED, index]
    first, stride = address_of_state(learning, 0, index), 8 * learning.rows.shape[1]
    plan = optimizers.plan(rule)
    if slope or rule.stamp >= 0 or rule.l1 or rule.l2:
        optimizers.step(optimizer, plan, progress, doubles_at(first), slope, rate, True)
        for at in range(1, len(slots)):
            state = doubles_at(first + slots[at] * stride)
            optimizers.step(optimizer, plan, progress, state, slope * values[at], rate, False)


@inline
def _step_lanes(learning: Learning, slots: np.ndarray, values: np.ndarray, index: int) -> None:
    rule, work = learning.rule[0], work_of(learning, index)
    first, stride = address_of_state(learning, 0, index), 8 * learning.rows.shape[1]
    push, tightening = load_lanes(work + auto.PUSH), load_lanes(work + auto.TIGHTENING)
    auto.step(first, push * spread(auto.BIAS_PRIOR), tightening * spread(auto.BIAS_PRIOR))
    for at in range(1, len(slots)):
        value = spread(values[at])
        auto.step(first + slots[at] * stride, push * value, tightening * value * value)
    for at in range(1, len(slots) if rule.l1 or rule.l2 else 0):
        auto.penalize(rule, first + slots[at] * stride, work)


@inline
def _end_step(rule: Record, progress: Record) -> None:
    if rule.optimizer == Optimizer.AUTO:
        auto.step_blend(progress, progress.in_batch)
    progress.in_batch = 0


@subroutine
def _accumulate(learning: Learning, slots: np.ndarray, values: np.ndarray) -> None:
    rule, pending = learning.rule[0], learning.pending
    for at in range(len(slots)):
        if not learning.rows[slots[at], rule.pending]:
            learning.rows[slots[at], rule.pending] = 1
            pending[0] += 1
            pending[pending[0]] = slots[at]
        for index in range(learning.progress[0].classes):
            if rule.optimizer == Optimizer.AUTO:
                sums, work = (
                    address_of_state(learning, slots[at], index) + 8 * rule.gradient,
                    work_of(learning, index),
                )
                value = spread(values[at]) if at else spread(auto.BIAS_PRIOR)
                square = value * value if at else value
                store_lanes(sums, load_lanes(sums) + load_lanes(work + auto.PUSH) * value)
                sums += _SUMMED_TIGHTENING
                store_lanes(sums, load_lanes(sums) + load_lanes(work + auto.TIGHTENING) * square)
            else:
                state_of(learning, slots[at], index)[rule.gradient] += (
                    learning.scores[TRAINED, index] * values[at]
                )


@kernel
def finish_batch(learning: Learning, table: TableArrays) -> None:
    """Step along the mean gradient of the open minibatch."""
    rule, progress = learning.rule[0], learning.progress[0]
    rate, plan, size = optimizers.begin_step(rule, progress), optimizers.plan(rule), progress.in_batch
    for slot in learning.pending[1 : learning.pending[0] + 1]:
        learning.rows[slot, rule.pending], table.dirty[slot] = 0, 1
        for index in range(progress.classes):
            address, state = address_of_state(learning, slot, index), state_of(learning, slot, index)
            if rule.optimizer == Optimizer.AUTO:
                sums = address + 8 * rule.gradient
                auto.step(
                    address,
                    load_lanes(sums) / spread(size),
                    load_lanes(sums + _SUMMED_TIGHTENING) / spread(size),
                )
                store_lanes(sums, spread(0.0))
                store_lanes(sums + _SUMMED_TIGHTENING, spread(0.0))
                if (rule.l1 or rule.l2) and slot != BIAS_SLOT:
                    auto.penalize(rule, address, work_of(learning, index))
            else:
                gradient, state[rule.gradient] = state[rule.gradient] / size, 0
                optimizers.step(rule.optimizer, plan, progress, state, gradient, rate, slot == BIAS_SLOT)
    learning.pending[0] = 0
    _end_step(rule, progress)
