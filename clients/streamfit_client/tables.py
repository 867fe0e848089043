"""Checking an Arrow table of samples, and cutting it into IPC streams."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamfit_client.errors import InvalidSampleError
from streamfit_client.limits import MAX_ENTRY_BYTES

ENTRY_BYTES = 4 << 20
_COLUMN_BYTES = 4 << 10  # Each column of each entry has a fixed cost, so wide tables get larger entries.
_LARGEST_TARGET = MAX_ENTRY_BYTES // 4
_MOST_ROWS = 1 << 17
_SHARED_DICTIONARY = 256


def check_column(column: Any, read: Callable[[Any], object], *, is_range: bool) -> None:
    """Raise for the first row that `read` refuses. If it accepts a range, the extremes stand for all."""
    if is_range and not column.null_count and _is_number(column.type):
        numbers = column.to_numpy()
        suspects = [numbers.min().item(), numbers.max().item()] if len(numbers) else []
    else:
        suspects = (column if pa.types.is_nested(column.type) else _unique(column)).to_pylist()
    try:
        for value in suspects:
            read(value)
    except InvalidSampleError:
        for row, value in enumerate(column.to_pylist()):
            try:
                read(value)
            except InvalidSampleError as error:
                raise InvalidSampleError(f"row {row}: {error}") from None


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _unique(column: Any) -> Any:
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        numbers = column.to_numpy()
        if int(numbers.max()) - int(numbers.min()) <= 1:  # Binary labels need no hashing.
            return pa.array(np.array([numbers.min(), numbers.max()]))
    return column.cast(_plain_type(column.type)).unique()


def split(table: pa.Table) -> Iterator[tuple[memoryview, int]]:
    """IPC streams that hold the rows of `table` in order, each with its number of rows."""
    features = table.schema.field("features").type
    target = min(max(ENTRY_BYTES, features.num_fields * _COLUMN_BYTES), _LARGEST_TARGET)
    schema = entry_schema(table)
    needs_cast = schema != table.schema
    rows = min(_MOST_ROWS, max(1, target * len(table) // max(table.nbytes, 1)))
    start = 0
    while start < len(table):
        part = table.slice(start, rows)
        stream = serialize(part.cast(schema) if needs_cast else part)
        rows = min(_MOST_ROWS, max(1, target * len(part) // len(stream)))
        if len(stream) > 2 * target and len(part) > 1:
            continue  # These rows are longer than the earlier ones: take fewer.
        if len(stream) > MAX_ENTRY_BYTES:
            raise InvalidSampleError(f"row {start} is larger than {MAX_ENTRY_BYTES >> 20} MiB")
        yield stream, len(part)
        start += len(part)


def serialize(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return memoryview(sink.getvalue()).cast("B")


def entry_schema(table: pa.Table) -> pa.Schema:
    return pa.schema((name, _entry_type(table[name])) for name in table.column_names)


def _entry_type(column: pa.ChunkedArray) -> pa.DataType:
    """A slice is written with its column's whole dictionary, so only a small one is kept."""
    if pa.types.is_struct(column.type):
        fields = zip(column.type, column.flatten(), strict=True)
        return pa.struct([field.with_type(_entry_type(child)) for field, child in fields])
    if pa.types.is_dictionary(column.type) and column.type.value_type in (pa.string(), pa.large_string()):
        dictionaries = [chunk.dictionary for chunk in column.chunks]
        if sum(map(len, dictionaries)) <= _SHARED_DICTIONARY and not any(d.null_count for d in dictionaries):
            return column.type
    return _plain_type(column.type)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """The same values, in a layout whose slices share nothing."""
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    return pa.float32() if pa.types.is_float16(kind) else kind
