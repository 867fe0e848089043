"""A bounded table from 64-bit keys to named rows of state, which knows what changed since the last commit.

Slots are dense and in order of arrival. Eviction closes the gaps and keeps the order, so a change is:
which old slots remain, the rows that were written, and a run of new slots at the end.
"""

from typing import NamedTuple

import numpy as np

from streamfit.codec import State, stored_array
from streamfit.jit import inline, kernel
from streamfit.jit.machine import address_of, copy_bytes, prefetch, records_of
from streamfit_client.errors import StoredFormatError

_BUCKET = np.dtype([("key", "i8"), ("slot_after", "u4")])  # slot + 1, so that zeroed memory is empty
_BUCKET_BYTES, _bucket_at = _BUCKET.itemsize, records_of(_BUCKET)
_COUNT, _LIMIT = 0, 1
_CACHE_LINE = 64


class TableArrays(NamedTuple):
    sizes: np.ndarray  # count, limit
    buckets: np.ndarray  # open addressing; at most half full
    keys: np.ndarray
    names: np.ndarray
    name_ends: np.ndarray
    heat: np.ndarray  # uses, halved at each eviction
    dirty: np.ndarray
    marks: np.ndarray  # for the sample at hand; otherwise all 0


class Table:
    def __init__(self, width: int, limit: int) -> None:
        """Each row is `width` 8-byte words, zero at first."""
        self.rows = _zero_rows(0, width)
        none = np.zeros(0, np.uint8)
        self.arrays = TableArrays(
            np.array([0, limit]),
            np.zeros(2, _BUCKET),
            np.zeros(0, np.int64),
            none,
            np.zeros(1, np.int64),
            none,
            none,
            none,
        )
        self.evicted = 0
        self._pinned = 0
        self._committed = 0  # the slots before this one were in the last commit
        self._kept: np.ndarray | None = None  # which of the last commit's slots survived eviction

    def __len__(self) -> int:
        return int(self.arrays.sizes[_COUNT])

    @property
    def limit(self) -> int:
        return int(self.arrays.sizes[_LIMIT])

    def name(self, slot: int) -> bytes:
        start, end = self.arrays.name_ends[slot : slot + 2]
        return self.arrays.names[start:end].tobytes()

    def reserve(self, slots: int, name_bytes: int) -> None:
        """Make room for so many more slots, as far as the limit allows."""
        self._grow(min(len(self) + slots, self.limit), name_bytes)

    def _grow(self, needed: int, name_bytes: int) -> None:
        count, arrays = len(self), self.arrays
        used_bytes = int(arrays.name_ends[count])
        if used_bytes + name_bytes > len(arrays.names):
            arrays = arrays._replace(names=_grown(arrays.names, used_bytes, 2 * used_bytes + name_bytes))
        if needed > len(arrays.keys):
            capacity = max(needed, min(1 << (needed - 1).bit_length(), self.limit))
            rows, self.rows = self.rows, _zero_rows(capacity, self.rows.shape[1])
            self.rows[:count] = rows[:count]
            arrays = arrays._replace(
                buckets=np.zeros(2 << (capacity - 1).bit_length(), _BUCKET),
                name_ends=_grown(arrays.name_ends, count + 1, capacity + 1),
                **{
                    part: _grown(getattr(arrays, part), count, capacity)
                    for part in ("keys", "heat", "dirty", "marks")
                },
            )
            _index_slots(arrays, 0)
        self.arrays = arrays

    def pin(self, key: int, name: bytes) -> None:
        """Add a slot that the table has from the start and never evicts."""
        self.reserve(1, len(name))
        _add_named(self.arrays, key, name)
        self._pinned = self._committed = len(self)

    def evict(self) -> None:
        """Drop the least used, oldest first, down to three quarters of the limit."""
        count, pinned = len(self), self._pinned
        keep = np.ones(count, np.bool_)
        coldest = np.argsort(self.arrays.heat[pinned:count], kind="stable")[: count - self.limit * 3 // 4]
        keep[pinned + coldest] = False
        if self._kept is None:
            self._kept = np.ones(self._committed, np.bool_)
        self._kept[self._kept.copy()] = keep[: self._committed]
        self._committed = int(self._kept.sum())
        self.evicted += len(coldest)
        self._compact(keep)
        self.arrays.heat[:count] >>= 1

    def replace_rows(self, rows: np.ndarray, limit: int) -> None:
        """Give every slot a new row, which may be wider."""
        self.rows = _zero_rows(len(self.rows), rows.shape[1])
        self.rows[: len(rows)] = rows
        self.arrays.sizes[_LIMIT] = limit

    def state(self) -> State:
        """The changes since the table was new."""
        return self._describe(self._pinned, np.arange(self._pinned, dtype=np.uint32), None)

    def changes(self) -> State:
        dirty = self.arrays.dirty
        written = np.flatnonzero(dirty[: self._committed].view(np.bool_)).astype(np.uint32)
        changes = self._describe(self._committed, written, self._kept)
        dirty[written] = dirty[self._committed : len(self)] = 0
        self._committed, self._kept = len(self), None
        return changes

    def apply(self, changes: State) -> None:
        """Follow another table's `changes`; a new table can also take a whole `state`."""
        if changes["kept"] is not None:
            keep = np.unpackbits(stored_array(changes["kept"], "u1", (len(self) + 7) // 8), count=len(self))
            self._compact(keep.view(np.bool_))
        if changes["from"] != len(self):
            raise StoredFormatError("the stored changes do not follow from this model's state")
        written = stored_array(changes["written"], "u4", None)
        if len(written) and written.max() >= len(self):
            raise StoredFormatError("the stored changes name a feature that does not exist")
        _scatter(self.rows, written, stored_array(changes["rows"], "f8", len(written), self.rows.shape[1]))
        heated = written if changes["kept"] is None else np.arange(len(self))
        self.arrays.heat[heated] = stored_array(changes["heat"], "u1", len(heated))
        if len(changes["new_keys"]):
            self._append(changes)
        self.evicted, self._committed, self._kept = int(changes["evicted"]), len(self), None

    def _describe(self, first_new: int, written: np.ndarray, kept: np.ndarray | None) -> State:
        arrays, count = self.arrays, len(self)
        name_ends = arrays.name_ends[first_new : count + 1]
        return {
            "from": first_new,
            "evicted": self.evicted,
            "kept": None if kept is None else np.packbits(kept),
            "written": written,
            "rows": self.rows.take(written, axis=0),
            "heat": arrays.heat.take(written) if kept is None else arrays.heat[:first_new],
            "new_keys": arrays.keys[first_new:count],
            "new_rows": self.rows[first_new:count],
            "new_heat": arrays.heat[first_new:count],
            "new_names": arrays.names[name_ends[0] : name_ends[-1]],
            "new_name_sizes": (name_ends[1:] - name_ends[:-1]).astype(np.uint16),
        }

    def _append(self, changes: State) -> None:
        keys = stored_array(changes["new_keys"], "i8", None)
        first, added = len(self), len(keys)
        name_ends = stored_array(changes["new_name_sizes"], "u2", added).cumsum(dtype=np.int64)
        names = stored_array(changes["new_names"], "u1", int(name_ends[-1]))
        rows = stored_array(changes["new_rows"], "f8", added, self.rows.shape[1])
        self._grow(first + added, len(names))
        arrays, new = self.arrays, slice(first, first + added)
        arrays.keys[new], self.rows[new] = keys, rows
        arrays.heat[new] = stored_array(changes["new_heat"], "u1", added)
        arrays.names[arrays.name_ends[first] :][: len(names)] = names
        arrays.name_ends[1:][new] = arrays.name_ends[first] + name_ends
        arrays.sizes[_COUNT] += added
        _index_slots(arrays, first)

    def _compact(self, keep: np.ndarray) -> None:
        _close_gaps(self.arrays, self.rows, keep)
        self.rows[len(self) : len(keep)] = 0
        self.arrays.buckets.view(np.uint8)[:] = 0
        _index_slots(self.arrays, 0)


def _zero_rows(count: int, width: int) -> np.ndarray:
    """Aligned, so that a short row lies within one cache line."""
    memory = np.zeros(count * width + _CACHE_LINE // 8)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + count * width].reshape(count, width)


def _grown(array: np.ndarray, used: int, capacity: int) -> np.ndarray:
    larger = np.zeros(capacity, array.dtype)
    larger[:used] = array[:used]
    return larger


class Index(NamedTuple):
    """All that a look-up needs."""

    buckets: int
    mask: int


@inline
def index_of(table: TableArrays) -> Index:
    return Index(address_of(table.buckets), len(table.buckets) - 1)


@inline
def expect(index: Index, key: int) -> None:
    """Start fetching the memory that `find` will need."""
    prefetch(index.buckets + (key & index.mask) * _BUCKET_BYTES)


@inline
def find(index: Index, key: int) -> int:
    """The key's slot, or -1."""
    at = key & index.mask
    while _bucket_at(index.buckets + at * _BUCKET_BYTES).key != key:
        if not _bucket_at(index.buckets + at * _BUCKET_BYTES).slot_after:
            return -1
        at = at + 1 & index.mask
    return int(np.int64(_bucket_at(index.buckets + at * _BUCKET_BYTES).slot_after) - 1)


@inline
def _enter(index: Index, key: int, slot: int) -> None:
    at = key & index.mask
    while _bucket_at(index.buckets + at * _BUCKET_BYTES).slot_after:
        at = at + 1 & index.mask
    bucket = _bucket_at(index.buckets + at * _BUCKET_BYTES)
    bucket.key, bucket.slot_after = key, slot + 1


@inline
def is_crowded(table: TableArrays) -> bool:
    """Uses are counted only once eviction is in sight."""
    return bool(2 * table.sizes[_COUNT] >= table.sizes[_LIMIT])


@inline
def warm(table: TableArrays, slot: int) -> None:
    at = np.uint64(slot)
    table.heat[at] += table.heat[at] < 255


@inline
def is_large(table: TableArrays) -> bool:
    """Whether it is too large for the CPU's cache, so that fetching ahead pays."""
    return len(table.keys) > 4096


@inline
def is_full(table: TableArrays) -> bool:
    return bool(table.sizes[_COUNT] >= table.sizes[_LIMIT])


@inline
def can_take(table: TableArrays, slots: int, name_bytes: int) -> bool:
    count = table.sizes[_COUNT]
    fits = min(count + slots, table.sizes[_LIMIT]) <= len(table.keys)
    return bool(fits and table.name_ends[count] + name_bytes <= len(table.names))


@inline
def insert(table: TableArrays, key: int) -> int:
    """A new slot, whose name is empty until `extend_name`. The table must have room."""
    slot = int(table.sizes[_COUNT])
    table.sizes[_COUNT] += 1
    table.keys[slot], table.heat[slot], table.name_ends[slot + 1] = key, 0, table.name_ends[slot]
    _enter(index_of(table), key, slot)
    return slot


@inline
def extend_name(table: TableArrays, slot: int, start: int, size: int, longest: int) -> None:
    end = table.name_ends[slot + 1]
    size = min(size, longest - (end - table.name_ends[slot]))
    copy_bytes(address_of(table.names) + end, start, size)
    table.name_ends[slot + 1] = end + size


@inline
def name_of(table: TableArrays, slot: int) -> tuple[int, int]:
    return address_of(table.names) + table.name_ends[slot], table.name_ends[slot + 1] - table.name_ends[slot]


@kernel
def _add_named(table: TableArrays, key: int, name: bytes) -> None:
    extend_name(table, insert(table, key), address_of(name), len(name), len(name))


@kernel
def _index_slots(table: TableArrays, first: int) -> None:
    count = table.sizes[_COUNT]
    for slot in range(first, count):
        expect(index_of(table), table.keys[min(slot + 16, count - 1)])
        _enter(index_of(table), table.keys[slot], slot)


@kernel
def _close_gaps(table: TableArrays, rows: np.ndarray, keep: np.ndarray) -> None:
    count, start, row_bytes, names = 0, 0, 8 * rows.shape[1], address_of(table.names)
    for slot in range(len(keep)):
        end = table.name_ends[slot + 1]
        if keep[slot]:
            table.keys[count], table.heat[count] = table.keys[slot], table.heat[slot]
            table.dirty[count] = table.dirty[slot]
            copy_bytes(address_of(rows) + count * row_bytes, address_of(rows) + slot * row_bytes, row_bytes)
            copy_bytes(names + table.name_ends[count], names + start, end - start)
            table.name_ends[count + 1] = table.name_ends[count] + end - start
            count += 1
        start = end
    table.sizes[_COUNT] = count


def _scatter(rows: np.ndarray, slots: np.ndarray, written: np.ndarray) -> None:
    whole_row = f"V{8 * rows.shape[1]}"  # one copy a row is several times faster than one a word
    rows.view(whole_row)[:, 0][slots] = written.view(whole_row)[:, 0]
