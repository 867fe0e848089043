"""The same sparse rows as `rows` makes, from a flat Arrow table, several times faster.

No field depends on another, so a tile is featurized one column at a time, each in a tight loop.
"""

from typing import NamedTuple

import numpy as np

from streamfit.features import emit, lookup, names, numbers
from streamfit.features.cells import BLOCK_FEATURES, Block, Type
from streamfit.features.fields import Features, Use, as_whole, is_plain, number_of, takes_categories
from streamfit.features.known import Known, known_of, put_known, put_slot
from streamfit.features.names import Mark
from streamfit.features.numbers import Style
from streamfit.features.rows import ACCEPTED, SKIPPED
from streamfit.features.strings import hash_bytes
from streamfit.features.tile import (
    ITEM_BYTES,
    ROW_BYTES,
    TILE_ROWS,
    Tile,
    item_at,
    open_tile,
    plan_item,
    row_at,
)
from streamfit.jit import Record, inline, kernel, subroutine
from streamfit.jit.machine import address_of, copy_bytes, records_of

# The slots of a numeric column's features, so that most need no look-up. Zeros are empty.
REMEMBERED = np.dtype([("code_after", "u4"), ("slot", "u4")])
REMEMBERED_PER_COLUMN = 130
_REMEMBERED_BYTES, _remembered_at = REMEMBERED.itemsize, records_of(REMEMBERED)


class Memo(NamedTuple):
    address: int  # of the column's REMEMBERED entries
    first_new: int  # the slots from here on will be renumbered


@kernel
def featurize_columns(
    features: Features,
    block: Block,
    tile: Tile,
    columns: np.ndarray,
    remembered: np.ndarray,
    wanted: np.ndarray,
    offset: int,
    count: int,
    learning: bool,
) -> int:
    """Fills the block with up to `count` rows from `offset` on. `tile.place` says how far it has come.

    Returns 0, or how many more slots the table needs before this can go on.
    """
    place = tile.place[0]
    while place.first < count and block.row_ends[place.first] < BLOCK_FEATURES:
        if place.column < 0:
            for row in range(place.first, min(place.first + TILE_ROWS, count)):
                block.faults[row] = ACCEPTED if wanted[offset + row] else SKIPPED
            place.rows = open_tile(features, block, tile, columns, offset, count, learning)
            place.column = 0
        if not place.rows:
            break
        while place.column < len(columns):
            strip = tile.strips[place.column]
            if learning and not lookup.can_take(features.slots, strip.most, strip.most * names.LONGEST):
                return int(strip.most)
            memo = Memo(address_of(remembered[place.column]), place.first_new)
            _emit_strip(features, block, tile, columns[place.column], strip, memo, learning)
            place.column += 1
        _close_tile(features, block, tile, learning)
    return 0


@inline
def _emit_strip(
    features: Features, block: Block, tile: Tile, column: Record, strip: Record, memo: Memo, learning: bool
) -> None:
    items, rows = address_of(tile.items), address_of(tile.rows)
    at, end = items + ITEM_BYTES * strip.first, items + ITEM_BYTES * strip.end
    fast, style = known_of(features, block, learning), numbers.style_of(features.settings[0])
    field, is_number = features.records[max(strip.field, 0)], strip.field >= 0 and column.type != Type.STRING
    if is_number and style.indicators and not field.has_fractions:
        _expect_ids(fast.weights, column, at, end)
    elif strip.field >= 0 and takes_categories(field.kind):
        _expect_categories(fast.weights, column.key, at, end, tile.keys)
    while at < end:
        if is_number:
            at = _emit_numbers(fast, memo, style, column, field, at, end, rows)
        elif strip.field >= 0 and takes_categories(field.kind):
            at = _emit_categories(fast, at, end, rows, tile.keys)
        if at < end:
            _emit_item(features, block, style, column, item_at(at), rows, learning)
            at += ITEM_BYTES
    if learning and is_number and strip.first < strip.end:
        features.fields.dirty[strip.field] = 1


@inline
def _style_in(row: Record, style: Style) -> Style:
    return Style(style.scale, style.indicators, style.largest, row.samples, row.is_sampled)


@inline
def _put_remembered(
    output: tuple[Known, Memo], end: int, column: Record, field: Record, mark: int, code: int, value: float
) -> int:
    fast, memo = output
    if mark == Mark.CATEGORY:
        return put_known(fast, end, column, field, mark, code, value)
    # A bin's place is its sign and the low bits of its size, so neighbours share a cache line.
    place = code >> 6 & 64 | code & 63 if mark == Mark.BIN else 128 + (mark == Mark.PRESENT)
    entry = _remembered_at(memo.address + place * _REMEMBERED_BYTES)
    if entry.code_after != code + 1:
        slot = lookup.find(fast.weights, numbers.coded_key(column.key, mark, code))
        if not 0 <= slot < memo.first_new:
            return put_slot(fast, end, slot, value)
        entry.code_after, entry.slot = code + 1, slot
    return put_slot(fast, end, np.int64(entry.slot), value)


_emit_number = numbers.emitter(_put_remembered)


@subroutine
def _emit_numbers(
    fast: Known, memo: Memo, style: Style, column: Record, field: Record, at: int, end: int, rows: int
) -> int:
    """Stops at the first item that needs more, as `_emit_categories` does."""
    type_ = column.type
    while at < end:
        item = item_at(at)
        row = row_at(rows + item.row * ROW_BYTES)
        if row.end >= 0:
            number = number_of(type_, item.value)
            after = _emit_number((fast, memo), _style_in(row, style), row.end, column, number, field)
            if after < 0:
                break
            row.end = after
            if fast.learning:
                numbers.note_number(_style_in(row, style), field, number)
        at += ITEM_BYTES
    return at


@subroutine
def _expect_ids(weights: lookup.Index, column: Record, start: int, end: int) -> None:
    for at in range(start, end, ITEM_BYTES):
        whole = as_whole(number_of(column.type, item_at(at).value))[1]
        lookup.expect(weights, numbers.coded_key(column.key, Mark.CATEGORY.value, whole))


@subroutine
def _expect_categories(weights: lookup.Index, field_key: int, start: int, end: int, keys: np.ndarray) -> None:
    for at in range(start, end, ITEM_BYTES):
        item = item_at(at)
        keys[item.row] = key = hash_bytes(field_key, item.value, item.size)
        lookup.expect(weights, key)


@subroutine
def _emit_categories(fast: Known, at: int, end: int, rows: int, keys: np.ndarray) -> int:
    while at < end:
        item = item_at(at)
        row = row_at(rows + item.row * ROW_BYTES)
        if row.end >= 0:
            after = put_slot(fast, row.end, lookup.find(fast.weights, keys[item.row]), 1.0)
            if after < 0 or not is_plain(item.value, item.size):
                break
            row.end = after
        at += ITEM_BYTES
    return at


@inline
def _emit_item(
    features: Features, block: Block, style: Style, column: Record, item: Record, rows: int, learning: bool
) -> None:
    row = row_at(rows + item.row * ROW_BYTES)
    if row.end >= 0:
        cell, plan = plan_item(features, block, column, item), block.plan[0]
        start = row.end
        row.end = emit.emit_cell(features, _style_in(row, style), block, start, cell, plan, learning)
        if cell.listed or plan.use == Use.TEXT:
            emit.forget_repeats(features.slots, block, start, row.end)


@inline
def _close_tile(features: Features, block: Block, tile: Tile, learning: bool) -> None:
    """Moves the rows together."""
    place, slots, values = tile.place[0], address_of(block.slots), address_of(block.values)
    start = end = np.int64(block.row_ends[place.first])
    for index in range(place.rows):
        row = tile.rows[index]
        size = max(row.end - row.start, 0)
        copy_bytes(slots + 4 * end, slots + 4 * row.start, 4 * size)
        copy_bytes(values + 8 * end, values + 8 * row.start, 8 * size)
        end = block.row_ends[place.first + index + 1] = end + size
    if learning:
        lookup.note_uses(features.slots, block.slots[start:end])
    place.first, place.column = place.first + place.rows, -1
