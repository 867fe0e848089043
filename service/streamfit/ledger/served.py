"""The metrics of the answers that callers really got, which older weights gave."""

from typing import Any

import msgspec
import numpy as np

from streamfit.codec import State
from streamfit.ledger.join import Joined
from streamfit.metrics import Monitor
from streamfit.model import Model


class ServedScores:
    """Holds nothing until a late label is joined."""

    def __init__(self) -> None:
        self._monitor: Monitor | None = None
        self._stored: dict[str, np.ndarray] = {}  # the arrays as of the last changes

    def record(self, model: Model, joined: list[Joined]) -> None:
        if joined:
            self._monitor = self._monitor or Monitor(model.spec)
            answers = [msgspec.msgpack.decode(each.served) for each in joined]
            labels, weights = [each.label for each in joined], [each.weight for each in joined]
            model.record_served(self._monitor, answers, labels, weights)

    def report(self, model: Model) -> dict[str, Any] | None:
        return self._monitor.report(model.classes) if self._monitor else None

    def state(self) -> State:
        return dict(self._monitor.arrays) if self._monitor else {}

    def changes(self) -> State:
        changed = {name: _difference(self._stored.get(name), array) for name, array in self.state().items()}
        self._remember()
        return changed

    def apply(self, changes: State, model: Model) -> None:
        if changes:
            self._monitor = self._monitor or Monitor(model.spec)
            self._monitor.load({name: _patched(self._stored.get(name), new) for name, new in changes.items()})
            self._remember()

    def _remember(self) -> None:
        self._stored = {name: array.copy() for name, array in self.state().items()}


def _difference(old: np.ndarray | None, new: np.ndarray) -> Any:
    if old is None or old.shape != new.shape:
        return new
    places = np.flatnonzero(old != new)
    return [places, new.reshape(-1)[places]]


def _patched(old: np.ndarray | None, change: Any) -> Any:
    if old is None or isinstance(change, np.ndarray):
        return change
    old.put(*change)
    return old
