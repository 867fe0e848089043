"""Scores and predictions from sparse rows. Nothing here changes the model."""

import numpy as np

from streamfit.features.cells import Block
from streamfit.features.rows import ACCEPTED, BIAS_SLOT
from streamfit.jit import Record, inline, kernel
from streamfit.jit.lanes import LANES, get_lane, load_lanes, spread
from streamfit.jit.machine import Pointer, address_of, clamp, doubles_at
from streamfit.learning.auto import LARGEST_INPUT
from streamfit.learning.catch_up import LARGEST, caught_up
from streamfit.learning.losses import best_class, sigmoid, softmax
from streamfit.learning.rule import Learning, Loss, Optimizer

SERVED, TRAINED = LANES, LANES + 1  # rows of Learning.scores


@inline
def state_of(learning: Learning, slot: int, index: int) -> Pointer:
    """The parts of one class's weight in one slot."""
    return doubles_at(address_of_state(learning, slot, index))


@inline
def address_of_state(learning: Learning, slot: int, index: int) -> int:
    return int(
        address_of(learning.rows) + 8 * (slot * learning.rows.shape[1] + index * learning.rule[0].width)
    )


@inline
def current_weights(learning: Learning, slot: int, index: int) -> tuple[float, float]:
    """The weight that is served, and the one that is trained: they differ under averaging."""
    rule, progress, state = learning.rule[0], learning.progress[0], state_of(learning, slot, index)
    if rule.stamp < 0:
        return state[0], state[0]
    # Every step has the bias, so it is never behind, and no penalty may touch it.
    weight, other = (
        (state[0], state[rule.total])
        if slot == BIAS_SLOT
        else caught_up(rule, progress, learning.powers, state)
    )
    return other / max(progress.steps, 1) if rule.total >= 0 else weight, weight


@inline
def score_row(learning: Learning, slots: np.ndarray, values: np.ndarray, index: int) -> None:
    """Fills one class's column of `learning.scores`."""
    rule, scores = learning.rule[0], learning.scores
    served, trained = 0.0, 0.0
    if rule.optimizer == Optimizer.AUTO:
        sums = spread(0.0)
        for at in range(len(slots)):
            weights = load_lanes(address_of_state(learning, slots[at], index))
            sums = sums + weights * spread(clamp(values[at], LARGEST_INPUT))
        for lane in range(LANES):
            scores[lane, index] = get_lane(sums, lane)
            served += learning.progress[0].blend[lane] * scores[lane, index]
        trained = served
    else:
        for at in range(len(slots)):
            served_weight, weight = current_weights(learning, slots[at], index)
            served, trained = served + served_weight * values[at], trained + weight * values[at]
    scores[SERVED, index], scores[TRAINED, index] = (
        clamp(served * rule.unit, LARGEST),
        clamp(trained, LARGEST),
    )


@inline
def in_label_units(rule: Record, progress: Record, score: float) -> float:
    if not rule.scale_label:
        return score
    return float(
        clamp(progress.center + (score / progress.inverse_scale if progress.inverse_scale else 0), LARGEST)
    )


@inline
def decide(learning: Learning, classes: int, probabilities: np.ndarray) -> tuple[float, float]:
    """The prediction and its score, from the served scores of so many classes."""
    rule, scores = learning.rule[0], learning.scores[SERVED, :classes]
    if rule.multiclass:
        if not classes:
            return -1.0, 0.0
        if rule.loss == Loss.LOGISTIC:
            softmax(scores, probabilities)
        best = best_class(scores, -1)
        return float(best), scores[best]
    if rule.loss >= Loss.SQUARED:
        value = in_label_units(rule, learning.progress[0], scores[0])
        return value, value
    probabilities[0] = sigmoid(scores[0])
    return 1.0 if scores[0] >= rule.cutoff else 0.0, scores[0]


@kernel
def predict_rows(learning: Learning, block: Block, first_row: int, end_row: int, answers: np.ndarray) -> None:
    """Writes each row's prediction, score and probabilities into its row of `answers`."""
    classes = learning.progress[0].classes
    for row in range(first_row, end_row):
        if block.faults[row] == ACCEPTED:
            start, end = block.row_ends[row], block.row_ends[row + 1]
            for index in range(classes):
                score_row(learning, block.slots[start:end], block.values[start:end], index)
            answers[row, 0], answers[row, 1] = decide(learning, classes, answers[row, 2:])


@kernel
def served_weights(learning: Learning, slots: np.ndarray, weights: np.ndarray) -> None:
    """weights[i, class] is what a value of 1 in slots[i] adds to the score."""
    for at in range(len(slots)):
        weights[at, 0] = 1
        for index in range(learning.progress[0].classes - 1, -1, -1):
            score_row(learning, slots[at : at + 1], weights[at, :1], index)
            weights[at, index] = learning.scores[SERVED, index]
