"""Adds up the window's rows as the recording loops add up all samples, so one report serves both.

Nothing is ever subtracted from a running sum: a sample that has left the window leaves no trace.
"""

import numpy as np

from streamfit.metrics import record
from streamfit.metrics.outcomes import PREDICTORS, SUM_COUNT, WEIGHT
from streamfit.metrics.record import CALIBRATION_BINS, PREDICTED, RARE_EDGES, SCORE, TRUTH


def sum_numbers(rows: np.ndarray) -> np.ndarray:
    misses = rows[:, [record.MODEL_MISS, record.MEAN_MISS, record.PREVIOUS_MISS]]
    return _sum_losses(rows, [misses, misses**2])


def sum_classes(rows: np.ndarray) -> np.ndarray:
    previous_misses, mean_misses = np.divmod(rows[:, record.BASELINE_MISSES], 2)
    misses = np.column_stack([rows[:, TRUTH] != rows[:, PREDICTED], mean_misses, previous_misses])
    baseline_losses = 0.0 - np.log(rows[:, [record.MEAN_CHANCE, record.PREVIOUS_CHANCE]])
    losses = np.column_stack([rows[:, record.MODEL_LOSS], baseline_losses])
    return _sum_losses(rows, [misses, losses, -np.expm1(-losses)])


def _sum_losses(rows: np.ndarray, losses: list[np.ndarray]) -> np.ndarray:
    sums, weights = np.zeros(SUM_COUNT), rows[:, [record.WEIGHT]]
    sums[WEIGHT] = weights.sum()
    for kind, by_predictor in enumerate(losses):
        sums[[predictor + kind for predictor in PREDICTORS.values()]] = (weights * by_predictor).sum(axis=0)
    return sums


def spread(rows: np.ndarray) -> float:
    labels, weights = rows[:, TRUTH] - rows[0, TRUTH], rows[:, record.WEIGHT]
    return float((weights * (labels - np.average(labels, weights=weights)) ** 2).sum())


def tally_classes(rows: np.ndarray, like: record.Tallies) -> record.Tallies:
    truth, predicted = rows[:, TRUTH].astype(int), rows[:, PREDICTED].astype(int)
    weights, other = rows[:, record.WEIGHT], len(like.confusion) - 1
    classes, confusion = np.zeros_like(like.classes), np.zeros_like(like.confusion)
    np.add.at(confusion, (np.minimum(truth, other), np.minimum(predicted, other)), weights)
    np.add.at(classes[:, record.TRUE_WEIGHT], truth, weights)
    np.add.at(classes[:, record.RIGHT_WEIGHT], truth, weights * (predicted == truth))
    np.add.at(classes[:, record.PREDICTED_WEIGHT], predicted, weights * (predicted >= 0))
    tallies = like._replace(classes=classes, confusion=confusion)
    if not len(like.scores):
        return tallies
    return tallies._replace(scores=_by_score(rows, truth), calibration=_calibration(rows, truth))


def _by_score(rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
    scores, ranks = np.unique(rows[:, SCORE], return_inverse=True)
    by_score = np.zeros((len(scores), 2))
    np.add.at(by_score, (ranks, truth), rows[:, record.WEIGHT])
    return by_score


def _calibration(rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
    probability = np.abs(1 - truth - np.exp(-rows[:, record.MODEL_LOSS]))
    # Rounding keeps a probability such as 0.5 in its bin after its trip through a float32 loss.
    places = np.digitize(probability.round(7), [*RARE_EDGES, *np.arange(1, 10) / 10])
    weights = rows[:, record.WEIGHT]
    columns = (weights, weights * probability, weights * truth)
    return np.column_stack([np.bincount(places, column, CALIBRATION_BINS) for column in columns])
