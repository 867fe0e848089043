"""Each loss as its slope, ∂loss/∂score."""

import math

import numpy as np

from streamfit.jit import Record, inline
from streamfit.jit.machine import clamp
from streamfit.learning.rule import Loss


@inline
def sigmoid(score: float) -> float:
    return 1 / (1 + math.exp(-score))


@inline
def slope(rule: Record, score: float, label: float) -> float:
    """For one score. Class labels are 0 and 1."""
    if rule.loss == Loss.LOGISTIC:
        return sigmoid(score) - label
    if rule.loss == Loss.SQUARED:
        return score - label
    if rule.loss == Loss.HUBER:
        return float(clamp(score - label, rule.huber_delta))
    sign = 2 * label - 1
    return -sign if _violates(rule, sign * score) else 0.0


@inline
def _violates(rule: Record, margin: float) -> bool:
    return margin <= (1 if rule.loss == Loss.HINGE else 0)


@inline
def class_slopes(rule: Record, scores: np.ndarray, label: int, slopes: np.ndarray) -> None:
    """For one score per class."""
    if rule.loss == Loss.LOGISTIC:
        softmax(scores, slopes)
        slopes[label] -= 1
        return
    slopes[:] = 0
    rival = best_class(scores, label)
    if rival >= 0 and _violates(rule, scores[label] - scores[rival]):
        slopes[label], slopes[rival] = -1, 1


@inline
def softmax(scores: np.ndarray, probabilities: np.ndarray) -> None:
    top, total = scores[best_class(scores, -1)], 0.0
    for index in range(len(scores)):
        probabilities[index] = math.exp(scores[index] - top)
        total += probabilities[index]
    for index in range(len(scores)):
        probabilities[index] /= total


@inline
def best_class(scores: np.ndarray, excluded: int) -> int:
    """The first class with the highest score, or -1 if there is none."""
    best, top = -1, -np.inf
    for index in range(len(scores)):
        if scores[index] > top and index != excluded:
            best, top = index, scores[index]
    return best
