"""Sums of losses over all samples, and their history in a fixed amount of memory.

Losses add up in an open stretch. When that closes, it passes to the total and to each curve. The
overview's steps grow with the stream, which resolves the start. Each other curve is a ring of equal
steps, which resolves the end.
"""

from typing import NamedTuple

import numpy as np

from streamfit.jit import inline
from streamfit.metrics.outcomes import LOSS, MEAN, MISS, MODEL, PREVIOUS, SUM_COUNT, WEIGHT

STEPS = (100, 1_000, 10_000, 100_000, 1_000_000)
RING_POINTS = 64
# Steps of 5 samples, then six steps to each doubling, up to some 7e12 samples.
OVERVIEW_ENDS = np.array([*range(5, 50, 5), *np.round(50 * 2 ** (np.arange(223) / 6))], np.int64)
OPEN, TOTAL, OVERVIEW, FIRST_RING = 0, 1, 2, 3  # rows of `sums`
SAMPLES, STRETCH_END, OVERVIEW_POINTS = 0, 1, 2  # items of `clock`
POINT_COLUMNS = tuple(predictor + loss for predictor in (MODEL, MEAN, PREVIOUS) for loss in (MISS, LOSS))
_LARGEST_FLOAT32 = 3e38


class Timeline(NamedTuple):
    clock: np.ndarray
    sums: np.ndarray
    products: np.ndarray  # of probabilities whose logarithm is still owed to the open stretch
    overview: np.ndarray  # a point holds the root of each mean, so that squared errors fit in float32
    rings: np.ndarray

    @classmethod
    def blank(cls) -> "Timeline":
        return cls(
            clock=np.array([0, OVERVIEW_ENDS[0], 0], np.int64),
            sums=np.zeros((FIRST_RING + len(STEPS), SUM_COUNT)),
            products=np.ones(SUM_COUNT),
            overview=np.zeros((len(OVERVIEW_ENDS), len(POINT_COLUMNS)), np.float32),
            rings=np.zeros((len(STEPS), RING_POINTS, len(POINT_COLUMNS)), np.float32),
        )

    @property
    def samples(self) -> int:
        return int(self.clock[SAMPLES])

    def is_sound(self) -> bool:
        clock = self.clock
        return bool(clock.min() >= 0 < self.products.min() and clock[OVERVIEW_POINTS] < len(OVERVIEW_ENDS))

    def total(self, row: int = TOTAL) -> np.ndarray:
        total: np.ndarray = self.sums[row] + self.sums[OPEN] - np.log(self.products)
        return total

    def overview_points(self) -> tuple[list[int], np.ndarray]:
        """The sample count at each point, and its means. The last point may be of an unfinished step."""
        count = self.clock[OVERVIEW_POINTS]
        ends, means = OVERVIEW_ENDS[:count].tolist(), _means(self.overview[:count])
        unfinished = self.total(OVERVIEW)
        if not unfinished[WEIGHT]:
            return ends, means
        last = unfinished[list(POINT_COLUMNS)] / unfinished[WEIGHT]
        return [*ends, self.samples], np.vstack([means, last])

    def ring_points(self, ring: int) -> tuple[list[int], np.ndarray]:
        closed = self.samples // STEPS[ring]
        kept = np.arange(max(closed - RING_POINTS, 0), closed)
        return ((kept + 1) * STEPS[ring]).tolist(), _means(self.rings[ring, kept % RING_POINTS])


def _means(points: np.ndarray) -> np.ndarray:
    return points.astype(np.float64) ** 2


@inline
def add_loss(timeline: Timeline, column: int, weight: float, loss: float) -> None:
    timeline.sums[OPEN, column] += weight * loss


@inline
def add_log_loss(timeline: Timeline, column: int, weight: float, probability: float) -> None:
    """A logarithm costs as much as the rest of a sample's sums, so one is taken of many probabilities."""
    if weight != 1:
        add_loss(timeline, column, weight, -np.log(probability))
        return
    timeline.products[column] *= probability
    if timeline.products[column] < 1e-280:
        _settle_product(timeline, column)


@inline
def _settle_product(timeline: Timeline, column: int) -> None:
    if timeline.products[column] != 1:
        timeline.sums[OPEN, column] -= np.log(timeline.products[column])
        timeline.products[column] = 1.0


@inline
def count_sample(timeline: Timeline, weight: float) -> None:
    timeline.sums[OPEN, WEIGHT] += weight
    timeline.clock[SAMPLES] += 1
    if timeline.clock[SAMPLES] == timeline.clock[STRETCH_END]:
        _close_stretch(timeline)


@inline
def _close_stretch(timeline: Timeline) -> None:
    clock, sums = timeline.clock, timeline.sums
    for column in range(SUM_COUNT):
        _settle_product(timeline, column)
        for row in range(TOTAL, len(sums)):
            sums[row, column] += sums[OPEN, column]
        sums[OPEN, column] = 0.0
    samples = clock[SAMPLES]
    for ring, step in enumerate(STEPS):
        if samples % step == 0:
            _close_point(sums[FIRST_RING + ring], timeline.rings[ring, (samples // step - 1) % RING_POINTS])
    next_end = samples - samples % STEPS[0] + STEPS[0]
    points = clock[OVERVIEW_POINTS]
    if samples == OVERVIEW_ENDS[points] and points + 1 < len(OVERVIEW_ENDS):
        _close_point(sums[OVERVIEW], timeline.overview[points])
        clock[OVERVIEW_POINTS] += 1
    overview_end = OVERVIEW_ENDS[clock[OVERVIEW_POINTS]]
    clock[STRETCH_END] = overview_end if samples < overview_end < next_end else next_end


@inline
def _close_point(sums: np.ndarray, point: np.ndarray) -> None:
    for item, column in enumerate(POINT_COLUMNS):
        point[item] = min(np.sqrt(sums[column] / sums[WEIGHT]), _LARGEST_FLOAT32)
    for column in range(SUM_COUNT):
        sums[column] = 0.0
