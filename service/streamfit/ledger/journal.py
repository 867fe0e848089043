"""An ordered table that records its own changes, so that a checkpoint costs only those."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

Value = TypeVar("Value")


def to_blob(items: list[Any]) -> np.ndarray:
    """As an array, which costs nothing to a reader of the checkpoint that has no use for it."""
    return np.frombuffer(msgspec.msgpack.encode(items), np.uint8)


def from_blob(blob: np.ndarray, item_type: Any) -> list[Any]:
    items: list[Any] = _decoder(item_type).decode(blob.data)
    return items


@functools.cache
def _decoder(item_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(list[item_type])


class JournaledTable(Generic[Value]):
    """Oldest first. Values must not be changed in place."""

    def __init__(self, value_type: Any, size_of: Callable[[Value], int] = lambda _: 0) -> None:
        self.items: OrderedDict[str, Value] = OrderedDict()
        self.size = 0
        self._step_type = tuple[str, value_type | None]
        self._size_of = size_of
        self._journal: list[tuple[str, Value | None]] = []

    def __len__(self) -> int:
        return len(self.items)

    def oldest(self) -> tuple[str, Value]:
        return next(iter(self.items.items()))

    def add(self, key: str, value: Value) -> None:
        """`key` must be new."""
        self.items[key] = value
        self.size += self._size_of(value)
        self._journal.append((key, value))

    def pop(self, key: str) -> Value | None:
        value = self.items.pop(key, None)
        if value is not None:
            self.size -= self._size_of(value)
            self._journal.append((key, None))
        return value

    def trim(self, count: int, size: int = 0) -> None:
        while len(self.items) > count or self.size > size:
            self.pop(self.oldest()[0])

    def state(self) -> np.ndarray:
        return to_blob(list(self.items.items()))

    def changes(self) -> np.ndarray:
        steps, self._journal = self._journal, []
        return to_blob(steps)

    def apply(self, blob: np.ndarray) -> None:
        """Takes changes, or a whole state if this table is empty."""
        steps: Iterable[tuple[str, Value | None]] = from_blob(blob, self._step_type)
        for key, value in steps:
            self.pop(key)
            if value is not None:
                self.add(key, value)
        self._journal.clear()
