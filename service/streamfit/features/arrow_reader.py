"""Cells from an Arrow table, read in place from its validated buffers."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamfit.features.cells import SAMPLE_NAME_BYTES, Block, Type, has_room, join_name, set_name, set_value
from streamfit.features.samples import is_nested
from streamfit.features.strings import hash_bytes, write_whole
from streamfit.jit import Record, inline, kernel, subroutine
from streamfit.jit.machine import address_of, bits_of, load8, load32, load64, single_from_bits
from streamfit_client.limits import MAX_FEATURE_NAME_BYTES, MAX_SAMPLE_VALUES

# Row r's value is item first + r * stride; for lists and maps, the items that `ranges` gives.
# All but the first five fields are addresses, and 0 where they don't apply.
_FIELDS = "type width first stride listed valid values offsets ranges keys name name_size key"
COLUMN = np.dtype([(field, "i8") for field in _FIELDS.split()])
_LONGEST_PARENT = MAX_FEATURE_NAME_BYTES - 21  # leaves room for a dot and any index
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class IrregularTableError(Exception):
    """The table has a column that is best read a sample at a time, such as a list of maps."""


class Columns:
    """Where a table's feature values lie in memory. It keeps that memory alive."""

    def __init__(self, table: pa.Table) -> None:
        self._kept: list[Any] = []
        if is_nested(table):
            features = _whole(table["features"])
            if features.null_count or not set(table.column_names) <= {"features", "label", "weight", "id"}:
                raise IrregularTableError
            parts = list(self._describe(None, features))
        else:
            named = ((name, _whole(table[name])) for name in table.column_names if name != "label")
            parts = [part for name, array in named for part in self._describe(name, array)]
        self.layout = np.frombuffer(bytearray().join(parts), COLUMN)
        if len(self.layout) > MAX_SAMPLE_VALUES:
            raise IrregularTableError

    def _describe(self, name: str | None, array: pa.Array) -> Iterator[bytes]:
        kind = array.type
        if name is not None and len(name.encode()) > _LONGEST_PARENT:
            raise IrregularTableError
        if pa.types.is_struct(kind):
            for field, child in zip(kind, array.flatten(), strict=True):
                yield from self._describe(field.name if name is None else f"{name}.{field.name}", child)
        elif pa.types.is_fixed_size_list(kind) and _is_numeric(kind.value_type) and not array.null_count:
            yield self._matrix(name, array)
        elif pa.types.is_nested(kind):
            yield self._ragged(name, array)
        elif not pa.types.is_null(kind):
            yield self._column(name, array).tobytes()

    def _matrix(self, name: str | None, array: pa.Array) -> bytes:
        width = array.type.list_size
        if width > MAX_SAMPLE_VALUES:
            raise IrregularTableError
        columns = self._column(None, array.flatten()).repeat(width)
        names, kept = _numbered_names(name, width)
        self._kept.append(kept)
        columns[["name", "name_size", "key"]] = names
        columns["first"] += np.arange(width)
        columns["stride"], columns["listed"] = width, True
        return columns.tobytes()

    def _ragged(self, name: str | None, array: pa.Array) -> bytes:
        is_map = pa.types.is_map(array.type)
        if not isinstance(array.type, pa.ListType | pa.MapType | pa.LargeListType):
            raise IrregularTableError
        if is_map and not pa.types.is_signed_integer(array.type.key_type):
            raise IrregularTableError
        ranges = np.asarray(array.offsets, np.int64)
        if array.null_count and np.diff(ranges)[np.asarray(array.is_null())].any():
            raise IrregularTableError
        column = self._column(name, array.values.field(1) if is_map else array.values)
        column["ranges"], column["listed"] = self._address(ranges), not is_map
        if is_map:
            column["keys"] = self._address(np.asarray(array.values.field(0), np.int64))
        elif column["type"][0] == Type.STRING and name is not None:
            column["type"], column["listed"] = Type.TAG, False
        return column.tobytes()

    def _column(self, name: str | None, array: pa.Array) -> np.ndarray:
        type_, array = _plain(array)
        buffers = [buffer.address if buffer else 0 for buffer in array.buffers()]
        encoded, key = (b"", 0) if name is None else _encoded_name(name)
        self._kept += array, encoded
        is_string = type_ == Type.STRING
        width = (4 if array.type == pa.string() else 8) if is_string else array.type.byte_width
        shape = type_, width, array.offset, 1, False
        places = buffers[0] if array.null_count else 0, buffers[-1], buffers[1] if is_string else 0, 0, 0
        named = pa.py_buffer(encoded).address, -1 if name is None else len(encoded), key
        return np.array([(*shape, *places, *named)], COLUMN)

    def _address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _plain(array: pa.Array) -> tuple[Type, pa.Array]:
    """The array in one of the few physical types that the kernel reads."""
    kind = array.type
    if pa.types.is_floating(kind):
        return Type.NUMBER, array.cast(pa.float32()) if pa.types.is_float16(kind) else array
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return Type.STRING, array
    if pa.types.is_string_view(kind):
        return Type.STRING, array.cast(pa.large_string())
    if pa.types.is_dictionary(kind):
        type_, dictionary = _plain(array.dictionary)
        return type_, dictionary.take(array.indices)
    if pa.types.is_timestamp(kind):
        ticks = array.cast(pa.int64())
        seconds = np.asarray(ticks.fill_null(0)) // _PER_SECOND[kind.unit]
        return Type.TIME, pa.array(seconds, mask=np.asarray(ticks.is_null()))
    if pa.types.is_date(kind):
        return Type.TIME, array.cast(pa.timestamp("s"), safe=False)
    if not _is_numeric(kind):
        raise IrregularTableError
    try:
        whole = array if kind == pa.int64() else array.cast(pa.int64())
    except pa.ArrowInvalid:
        raise IrregularTableError from None
    return Type.BOOLEAN if pa.types.is_boolean(kind) else Type.WHOLE, whole


@functools.lru_cache(maxsize=20_000)
def _encoded_name(name: str) -> tuple[bytes, int]:
    return name.encode(), name_key(name.encode())


@functools.lru_cache(maxsize=16)
def _numbered_names(parent: str | None, count: int) -> tuple[np.ndarray, list[bytes]]:
    names = [(str(index) if parent is None else f"{parent}.{index}").encode() for index in range(count)]
    places = [(pa.py_buffer(name).address, len(name), name_key(name)) for name in names]
    return np.array(places, "i8,i8,i8"), names


@kernel
def name_key(name: bytes) -> int:
    return hash_bytes(0, address_of(name), len(name))


@kernel
def read_columns(block: Block, columns: np.ndarray, first_row: int, end_row: int) -> int:
    """Fills the block from `first_row` on, and returns how many rows it read."""
    names = address_of(block.names)
    rows, count, free = 0, 0, names
    while first_row + rows < end_row and has_room(rows, count, free - names):
        row, cell_limit, name_limit = first_row + rows, count + MAX_SAMPLE_VALUES, free + SAMPLE_NAME_BYTES
        for index in range(len(columns)):
            column, cell = columns[index], block.cells[count]
            if column.ranges:
                count, free = _read_items(block.cells, column, row, count, cell_limit, free, name_limit)
            else:
                _copy_name(cell, column)
                count += _read_value(cell, column, column.first + row * column.stride)
            if count > cell_limit or free > name_limit:
                count = cell_limit - MAX_SAMPLE_VALUES + 1
                set_value(block.cells[count - 1], Type.TOO_MANY.value, 0, 0)
                break
        rows += 1
        block.cell_ends[rows] = count
    return rows


@subroutine
def _read_items(
    cells: np.ndarray, column: Record, row: int, count: int, cell_limit: int, free: int, name_limit: int
) -> tuple[int, int]:
    """Reads one row's list or map."""
    first = load64(column.ranges + 8 * row)
    for item in range(first, load64(column.ranges + 8 * row + 8)):
        cell = cells[count]
        if column.type == Type.TAG:
            _copy_name(cell, column)
        else:
            digits = free + column.name_size + 1
            size = write_whole(digits, load64(column["keys"] + 8 * item) if column["keys"] else item - first)
            size = join_name(free, column.name, column.name_size, digits, size) if digits > free else size
            set_name(cell, free, size, column.listed != 0)
            free += size
        count += _read_value(cell, column, column.first + item)
        if count > cell_limit or free > name_limit:
            break
    return count, free


@inline
def _copy_name(cell: Record, column: Record) -> None:
    cell.key, cell.name, cell.name_size, cell.listed = (
        column.key,
        column.name,
        column.name_size,
        column.listed,
    )


@inline
def _read_value(cell: Record, column: Record, item: int) -> bool:
    if column.valid and not load8(column.valid + (item >> 3)) >> (item & 7) & 1:
        return False
    if column.offsets:
        at = column.offsets + item * column.width
        start, end = (load32(at), load32(at + 4)) if column.width == 4 else (load64(at), load64(at + 8))
        return set_value(cell, column.type, column["values"] + start, end - start)
    at = column["values"] + item * column.width
    return set_value(
        cell, column.type, load64(at) if column.width == 8 else bits_of(single_from_bits(load32(at))), 0
    )
