"""The one learning loop: score a sample, record the outcome, then update."""

import numpy as np

from streamfit.features.cells import Block
from streamfit.features.rows import ACCEPTED, BIAS_SLOT
from streamfit.features.scaling import observe, standardize
from streamfit.features.table import TableArrays, warm
from streamfit.jit import Record, inline, kernel
from streamfit.jit.lanes import LANES, Lanes, load_lanes, spread, store_lanes
from streamfit.jit.machine import address_of, clamp, prefetch
from streamfit.learning import auto, optimizers
from streamfit.learning.catch_up import catch_up
from streamfit.learning.losses import best_class, class_slopes, slope
from streamfit.learning.rule import Learning, Loss, Optimizer
from streamfit.learning.scoring import SERVED, TRAINED, address_of_state, decide, score_row, state_of

# The rows of `targets`, and of `outcomes`.
LABEL, WEIGHT, STEP_WEIGHT, SAMPLE_ID = range(4)
TRUTH, PREDICTED, SCORE, PROBABILITY, OUTCOME_WEIGHT = range(5)
OVERFLOW = 1e30  # no score of a sound model comes near this
_LEAST_REACH, _REACH_KEPT = 3.0, 0.9998


@kernel
def learn_rows(
    learning: Learning,
    table: TableArrays,
    block: Block,
    first_row: int,
    end_row: int,
    targets: np.ndarray,
    offset: int,
    outcomes: np.ndarray,
) -> int:
    """Learns the accepted rows, whose targets start at column `offset`. Returns how many outcomes it wrote."""
    rule, progress, count = learning.rule[0], learning.progress[0], 0
    for row in range(first_row, end_row):
        if block.faults[row] != ACCEPTED:
            continue
        start, end, column = block.row_ends[row], block.row_ends[row + 1], offset + row
        slots, values, label = block.slots[start:end], block.values[start:end], targets[LABEL, column]
        _touch(learning, table, slots, block.slots[end : block.row_ends[min(row + 2, end_row)]])
        known = progress.classes
        progress.classes = max(known, int(label) + 1) if rule.multiclass else 1
        for index in range(progress.classes):
            score_row(learning, slots, values, index)
        _record(learning, known, label, targets[WEIGHT, column], outcomes[:, count])
        count += 1
        if rule.loss == Loss.PERCEPTRON:
            _record_margin(learning, values, label)
        progress.learned += 1
        if targets[STEP_WEIGHT, column] > 0:
            _find_slopes(learning, _target(rule, progress, label), targets[STEP_WEIGHT, column])
            if rule.optimizer >= Optimizer.SAG:
                _swap_past_slopes(learning, int(targets[SAMPLE_ID, column]))
            _update(learning, table, slots, values)
    return count


@inline
def _touch(learning: Learning, table: TableArrays, slots: np.ndarray, next_slots: np.ndarray) -> None:
    for slot in next_slots:
        prefetch(address_of_state(learning, slot, 0))
    for slot in slots:
        warm(table, slot)
        table.dirty[slot] = 1
    rule, progress = learning.rule[0], learning.progress[0]
    if rule.stamp >= 0:
        for slot in slots[1:]:  # the first is the bias
            for index in range(progress.classes):
                catch_up(rule, progress, learning.powers, state_of(learning, slot, index))


@inline
def _record(learning: Learning, known_classes: int, label: float, weight: float, outcome: np.ndarray) -> None:
    probabilities = learning.slopes[SERVED]
    outcome[PREDICTED], outcome[SCORE] = decide(learning, known_classes, probabilities)
    index = int(label) if learning.rule[0].multiclass else 0
    outcome[PROBABILITY] = probabilities[index] if index < known_classes else 0.0
    outcome[TRUTH], outcome[OUTCOME_WEIGHT] = label, weight


@inline
def _record_margin(learning: Learning, values: np.ndarray, label: float) -> None:
    rule, progress = learning.rule[0], learning.progress[0]
    scores = learning.scores[TRAINED, : progress.classes]
    margin = (2 * label - 1) * scores[0]
    if rule.multiclass:
        rival = best_class(scores, int(label))
        margin = scores[int(label)] - scores[rival] if rival >= 0 else 0.0
    squared_norm = 0.0
    for value in values[1:]:
        squared_norm += value * value
    progress.mistakes += margin <= 0
    progress.squared_radius = max(progress.squared_radius, squared_norm)
    learning.margins[progress.learned % len(learning.margins)] = margin


@inline
def _target(rule: Record, progress: Record, label: float) -> float:
    """A regression label in deviations. It counts in full once a label near its size has been seen."""
    if not rule.scale_label:
        return label
    bound = 3 * max(progress.reach, _LEAST_REACH)
    target = clamp(standardize(progress, label), bound)
    progress.reach = max(progress.reach * _REACH_KEPT, min(abs(target), 1e3))
    observe(progress, label, bound)
    return float(target)


@inline
def _find_slopes(learning: Learning, target: float, weight: float) -> None:
    """Fills `slopes` for the trained scores, and under the default optimizer for each lane's too."""
    rule, progress = learning.rule[0], learning.progress[0]
    is_auto, classes = rule.optimizer == Optimizer.AUTO, progress.classes
    for turn in range(0 if is_auto else LANES, LANES + 1):
        source = turn if turn < LANES else TRAINED
        scores, slopes = learning.scores[source, :classes], learning.slopes[source, :classes]
        if rule.multiclass:
            class_slopes(rule, scores, int(target), slopes)
        else:
            slopes[0] = slope(rule, scores[0], target)
        for index in range(classes):
            slopes[index] = clamp(weight * slopes[index], auto.LARGEST_INPUT if is_auto else OVERFLOW)
    for index in range(classes):
        progress.overflows += abs(learning.scores[TRAINED, index] * rule.unit) >= OVERFLOW
        for lane in range(LANES if is_auto else 0):
            learning.lane_slopes[index, lane] = learning.slopes[lane, index]
            progress.blend_gradient[lane] += learning.slopes[TRAINED, index] * learning.scores[lane, index]


@inline
def _swap_past_slopes(learning: Learning, sample: int) -> None:
    slopes, past = learning.slopes[TRAINED], learning.past_slopes[sample]
    for index in range(len(past)):
        slopes[index], past[index] = slopes[index] - past[index], slopes[index]


@inline
def _lane_gradient(learning: Learning, index: int, value: float) -> Lanes:
    return load_lanes(address_of(learning.lane_slopes[index])) * spread(clamp(value, auto.LARGEST_INPUT))


@inline
def _update(learning: Learning, table: TableArrays, slots: np.ndarray, values: np.ndarray) -> None:
    rule, progress = learning.rule[0], learning.progress[0]
    progress.in_batch += 1
    if rule.batch_size > 1:
        _accumulate(learning, slots, values)
        if progress.in_batch >= rule.batch_size:
            finish_batch(learning, table)
        return
    rate = optimizers.begin_step(rule, progress)
    for index in range(progress.classes):
        if rule.optimizer == Optimizer.AUTO:
            for at in range(len(slots)):
                _step_lanes(learning, slots[at], index, _lane_gradient(learning, index, values[at]))
        # The commonest optimizers get a loop each, with no choice left inside it.
        elif rule.optimizer == Optimizer.SGD:
            _step_row(Optimizer.SGD.value, learning, slots, values, index, rate)
        elif rule.optimizer == Optimizer.ADAGRAD:
            _step_row(Optimizer.ADAGRAD.value, learning, slots, values, index, rate)
        else:
            _step_row(rule.optimizer, learning, slots, values, index, rate)
    _end_step(rule, progress)


@inline
def _step_row(
    optimizer: int, learning: Learning, slots: np.ndarray, values: np.ndarray, index: int, rate: float
) -> None:
    rule, progress, slope = learning.rule[0], learning.progress[0], learning.slopes[TRAINED, index]
    if slope or rule.stamp >= 0 or rule.l1 or rule.l2:
        for at in range(len(slots)):
            state = state_of(learning, slots[at], index)
            optimizers.step(optimizer, rule, progress, state, slope * values[at], rate, at == 0)


@inline
def _step_lanes(learning: Learning, slot: int, index: int, gradient: Lanes) -> None:
    rule = learning.rule[0]
    if (rule.l1 or rule.l2) and slot != BIAS_SLOT:
        auto.penalized_step(rule, address_of_state(learning, slot, index), gradient)
    else:
        auto.step(address_of_state(learning, slot, index), gradient)


@inline
def _end_step(rule: Record, progress: Record) -> None:
    if rule.optimizer == Optimizer.AUTO:
        auto.step_blend(progress, progress.in_batch)
    progress.in_batch = 0


@inline
def _accumulate(learning: Learning, slots: np.ndarray, values: np.ndarray) -> None:
    rule, pending = learning.rule[0], learning.pending
    for at in range(len(slots)):
        if not learning.rows[slots[at], rule.pending]:
            learning.rows[slots[at], rule.pending] = 1
            pending[0] += 1
            pending[pending[0]] = slots[at]
        for index in range(learning.progress[0].classes):
            if rule.optimizer == Optimizer.AUTO:
                address = address_of_state(learning, slots[at], index) + 8 * rule.gradient
                store_lanes(address, load_lanes(address) + _lane_gradient(learning, index, values[at]))
            else:
                state_of(learning, slots[at], index)[rule.gradient] += (
                    learning.slopes[TRAINED, index] * values[at]
                )


@kernel
def finish_batch(learning: Learning, table: TableArrays) -> None:
    """Step along the mean gradient of the open minibatch."""
    rule, progress = learning.rule[0], learning.progress[0]
    rate = optimizers.begin_step(rule, progress)
    for slot in learning.pending[1 : learning.pending[0] + 1]:
        learning.rows[slot, rule.pending], table.dirty[slot] = 0, 1
        for index in range(progress.classes):
            state = state_of(learning, slot, index)
            if rule.optimizer == Optimizer.AUTO:
                address = address_of_state(learning, slot, index) + 8 * rule.gradient
                _step_lanes(learning, slot, index, load_lanes(address) / spread(progress.in_batch))
                store_lanes(address, spread(0.0))
            else:
                gradient, state[rule.gradient] = state[rule.gradient] / progress.in_batch, 0
                optimizers.step(rule.optimizer, rule, progress, state, gradient, rate, slot == BIAS_SLOT)
    learning.pending[0] = 0
    _end_step(rule, progress)


@kernel
def settle(learning: Learning, count: int) -> None:
    """Catch up every weight, before the rule that moves them changes."""
    rule, progress = learning.rule[0], learning.progress[0]
    for slot in range(1, count if rule.stamp >= 0 else 0):
        for index in range(progress.classes):
            catch_up(rule, progress, learning.powers, state_of(learning, slot, index))
