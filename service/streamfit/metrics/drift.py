"""Notices when a model's loss rises.

Each sample is a bet against the usual loss μ: it multiplies the evidence by 1 + δ·(loss − μ)/σ, and
the evidence never falls below 1. While the mean stays at μ the bet is fair, whatever the loss's
distribution. For errors of 0 or 1 this is Page's CUSUM test for a rise of δ deviations. One bet looks
for a sharp rise and one for a slight one. A third looks for a fall, which makes the usual loss obsolete.
"""

from typing import NamedTuple

import numpy as np

from streamfit.jit import inline
from streamfit_client.status import Rise

SHARP_STAKE, SLIGHT_STAKE = 1 / 3, 1 / 12
ENOUGH_EVIDENCE = 100_000.0
LARGEST_EXCESS = 20.0  # in deviations, so that it takes six outliers to raise the alert
FALL_STAKE = 1 / LARGEST_EXCESS  # a larger one could lose more than it has
WARM_UP, SLIGHT_WARM_UP, MEMORY, BLOCK = 200, 2_000, 20_000, 32  # in samples
FIRST_SAMPLES = 100  # their losses say nothing of the later ones
CHECK_EVERY, ACCEPT_AFTER = 1_000, 10_000  # samples after a rise
RISES_KEPT = 16

(
    SHARP, SLIGHT, FALL,  # the evidence
    COUNT, USUAL, USUAL_SQUARE,  # of the usual loss
    LINE, SLIGHT_LINE, PER_DEVIATION,  # the terms of the bets
    NEW_COUNT, NEW_SUM, NEW_SQUARES,  # losses that are not yet part of the usual
    SHARP_RUN, SHARP_RUN_SUM, SLIGHT_RUN, SLIGHT_RUN_SUM,  # losses since each bet last had no evidence
    CALM_RUN, IS_RAISED, RISE_COUNT,
) = range(19)  # fmt: skip
RAISED_AT, CLEARED_AT, BEFORE, AFTER = range(4)


class Detector(NamedTuple):
    evidence: np.ndarray
    rises: np.ndarray

    @classmethod
    def blank(cls) -> "Detector":
        return cls(np.zeros(RISE_COUNT + 1), np.zeros((RISES_KEPT, 4)))

    @property
    def rise_count(self) -> int:
        return int(self.evidence[RISE_COUNT])

    def is_sound(self) -> bool:
        return bool(0 <= self.evidence[RISE_COUNT] < 2**53)

    def latest_rises(self) -> list[Rise]:
        kept = np.arange(max(self.rise_count - RISES_KEPT, 0), self.rise_count) % RISES_KEPT
        return [
            Rise(raised_at=int(raised), cleared_at=int(cleared) or None, before=before, after=after)
            for raised, cleared, before, after in self.rises[kept].tolist()
        ]


@inline
def watch_loss(detector: Detector, loss: float, least_deviation: float, samples: int) -> None:
    """Changes much smaller than `least_deviation` don't matter, however certain they are."""
    if samples <= FIRST_SAMPLES:
        return
    state = detector.evidence
    excess, clipped = (loss - state[LINE]) * state[PER_DEVIATION], loss
    if excess > LARGEST_EXCESS:
        excess = LARGEST_EXCESS
        clipped = state[LINE] + excess / state[PER_DEVIATION]
    state[NEW_COUNT] += 1
    state[NEW_SUM] += clipped
    state[NEW_SQUARES] += clipped * clipped
    if state[IS_RAISED]:
        if state[NEW_COUNT] == CHECK_EVERY:
            _consider_clearing(detector, samples)
        return
    _bet(state, clipped, excess)
    _extend_run(state, SHARP_RUN, loss, state[SHARP] > 1)
    _extend_run(state, SLIGHT_RUN, loss, state[SLIGHT] > 1)
    if max(state[SHARP], state[SLIGHT]) > ENOUGH_EVIDENCE:
        _raise(detector, samples)
    elif state[FALL] > ENOUGH_EVIDENCE:
        _forget(state, SHARP)
    elif state[NEW_COUNT] >= _samples_to_hold_back(state):
        _update_usual(state, least_deviation)


@inline
def drop_inflated_usual(detector: Detector, loss: float) -> None:
    """For losses with no bound. Nothing clips them while warming up, so one outlier can swamp the usual."""
    state = detector.evidence
    state[CALM_RUN] = (state[CALM_RUN] + 1) * (loss < state[USUAL] / 2)
    if state[CALM_RUN] >= CHECK_EVERY and not state[IS_RAISED]:
        _forget(state, SHARP)


@inline
def _samples_to_hold_back(state: np.ndarray) -> float:
    """Losses that look like a rise stay out of the usual, or they would hide it.

    Not for long while the usual rests on few samples, though: then it may just have been lucky.
    """
    if not state[COUNT]:
        return WARM_UP
    return float(BLOCK + (state[SHARP] > 1) * state[COUNT] / 2)


@inline
def _bet(state: np.ndarray, loss: float, excess: float) -> None:
    slight_excess = (loss - state[SLIGHT_LINE]) * state[PER_DEVIATION] * (state[COUNT] >= SLIGHT_WARM_UP)
    state[SHARP] = max(1.0, state[SHARP] * (1 + SHARP_STAKE * excess))
    state[SLIGHT] = max(1.0, state[SLIGHT] * (1 + SLIGHT_STAKE * slight_excess))
    state[FALL] = max(1.0, state[FALL] * (1 - FALL_STAKE * (loss - state[USUAL]) * state[PER_DEVIATION]))


@inline
def _extend_run(state: np.ndarray, run: int, loss: float, goes_on: bool) -> None:
    state[run] = (state[run] + 1) * goes_on
    state[run + 1] = (state[run + 1] + loss) * goes_on


@inline
def _update_usual(state: np.ndarray, least_deviation: float) -> None:
    count = state[COUNT] + state[NEW_COUNT]
    usual = state[USUAL] = (state[USUAL] * state[COUNT] + state[NEW_SUM]) / count
    state[USUAL_SQUARE] = (state[USUAL_SQUARE] * state[COUNT] + state[NEW_SQUARES]) / count
    state[COUNT] = min(count, MEMORY)
    state[NEW_COUNT] = state[NEW_SUM] = state[NEW_SQUARES] = 0.0
    measured = np.sqrt(max(state[USUAL_SQUARE] - usual * usual, 0.0))
    deviation = max(measured, usual, least_deviation, 1e-100)
    # A steady loss bets as if it were noisy, and an uncertain usual loss gets the benefit of the doubt.
    state[LINE] = usual + SHARP_STAKE / 2 * (deviation - measured) + deviation * LARGEST_EXCESS / count
    state[SLIGHT_LINE] = state[LINE] + 0.1 * usual + deviation * 0.5 / np.sqrt(count)
    state[PER_DEVIATION] = 1 / deviation


@inline
def _raise(detector: Detector, samples: int) -> None:
    state = detector.evidence
    rise = detector.rises[int(state[RISE_COUNT]) % RISES_KEPT]
    run = SHARP_RUN if state[SHARP] > state[SLIGHT] else SLIGHT_RUN
    rise[RAISED_AT], rise[CLEARED_AT] = samples, 0
    rise[BEFORE], rise[AFTER] = state[USUAL], state[run + 1] / state[run]
    _forget(state, NEW_COUNT)
    state[IS_RAISED] = 1
    state[RISE_COUNT] += 1


@inline
def _consider_clearing(detector: Detector, samples: int) -> None:
    """The loss is back near the usual, or it has stayed up for so long that this is the new usual."""
    state = detector.evidence
    rise = detector.rises[int(state[RISE_COUNT] - 1) % RISES_KEPT]
    has_recovered = (
        state[NEW_SUM] / CHECK_EVERY <= state[LINE] + 0.25 * state[USUAL] + 0.02 / state[PER_DEVIATION]
    )
    is_over = has_recovered or samples - rise[RAISED_AT] >= ACCEPT_AFTER
    _forget(state, SHARP if is_over else NEW_COUNT)
    if is_over:
        rise[CLEARED_AT] = samples
        state[IS_RAISED] = 0


@inline
def _forget(state: np.ndarray, first: int) -> None:
    for item in range(first, IS_RAISED):
        state[item] = 0.0
