"""Reads a model's stream in pages of bounded size. XRANGE's COUNT alone would not bound the bytes."""

from typing import NamedTuple, cast

from redis import Redis

from streamfit.store.keys import StoreKeys
from streamfit.store.scripts import as_dict, run_script

Entry = tuple[bytes, dict[bytes, bytes]]

_PAGE_BYTES = 12 << 20  # each read waits behind a producer's write and its fsync
_MOST_UNMEASURED = 8  # entries asked for with no look at their size
_SMALL_ENTRY_BYTES = 16 << 10
_SMALL_PAGE_BYTES = 512 << 10
_SMALL_PAGE_ENTRIES = 2_048


class Page(NamedTuple):
    entries: list[Entry]
    size: int
    has_more: bool


class Reader:
    """Large entries come a few at a time. Runs of small ones come through Lua, which counts their bytes."""

    def __init__(self, redis: Redis, keys: StoreKeys, after: bytes, last: bytes) -> None:
        self._redis, self._keys = redis, keys
        self._after, self._last = after, last
        self._largest = _PAGE_BYTES // 2
        self._has_more = False

    def read(self) -> Page:
        is_small_run = self._has_more and self._largest < _SMALL_ENTRY_BYTES
        entries, self._has_more = self._read_small() if is_small_run else self._read_few()
        sizes = [sum(map(len, fields.values())) for _, fields in entries]
        if entries:
            self._after = entries[-1][0]
            self._largest = max(*sizes, self._largest // 4, 1)
        return Page(entries, sum(sizes), self._has_more)

    def _read_few(self) -> tuple[list[Entry], bool]:
        count = min(max(_PAGE_BYTES // self._largest, 1), _MOST_UNMEASURED)
        entries = cast(
            list[Entry], self._redis.xrange(self._keys.samples, b"(" + self._after, self._last, count)
        )
        return entries, len(entries) == count

    def _read_small(self) -> tuple[list[Entry], bool]:
        bounds = self._after, self._last, _SMALL_PAGE_BYTES, _SMALL_PAGE_ENTRIES
        entries, has_more = run_script(self._redis, "page", self._keys.all, *bounds)
        return [(entry_id, as_dict(flat)) for entry_id, flat in entries], bool(has_more)
