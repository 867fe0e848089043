"""The same sparse rows as `rows` makes, from a flat Arrow table, several times faster.

No field depends on another, so a tile is featurized one column at a time, each in a tight loop.
"""

import numpy as np

from streamfit.features import emit, known, lookup, names, numbers
from streamfit.features.cells import BLOCK_FEATURES, Block, Type
from streamfit.features.fields import Features, Use, is_plain, number_of, takes_categories
from streamfit.features.known import Known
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
from streamfit.jit.machine import address_of, copy_bytes


@kernel
def featurize_columns(
    features: Features,
    block: Block,
    tile: Tile,
    columns: np.ndarray,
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
            _emit_strip(features, block, tile, columns[place.column], strip, learning)
            place.column += 1
        _close_tile(features, block, tile, learning)
    return 0


@inline
def _emit_strip(
    features: Features, block: Block, tile: Tile, column: Record, strip: Record, learning: bool
) -> None:
    at, end = (
        address_of(tile.items) + ITEM_BYTES * strip.first,
        address_of(tile.items) + ITEM_BYTES * strip.end,
    )
    fast, rows, keys = known.known_of(features, block), address_of(tile.rows), tile.keys
    field = features.records[max(strip.field, 0)]
    is_number = strip.field >= 0 and column.type != Type.STRING
    if strip.field >= 0 and not is_number and takes_categories(field.kind):
        _expect_categories(fast.weights, column.key, at, end, keys)
    while at < end:
        if is_number:
            at = _emit_numbers(fast, features.settings[0], column, field, at, end, rows, learning)
        elif strip.field >= 0 and takes_categories(field.kind):
            at = _emit_categories(fast, at, end, rows, keys)
        if at < end:
            _emit_item(features, block, column, item_at(at), rows, learning)
            at += ITEM_BYTES
    if learning and is_number and strip.first < strip.end:
        features.fields.dirty[strip.field] = 1


@subroutine
def _emit_numbers(
    fast: Known, settings: Record, column: Record, field: Record, at: int, end: int, rows: int, learning: bool
) -> int:
    """Stops at the first item that needs more, as `_emit_categories` does."""
    type_ = column.type
    while at < end:
        item = item_at(at)
        row = row_at(rows + item.row * ROW_BYTES)
        if row.end >= 0:
            style, number = numbers.style_of(settings, row.samples), number_of(type_, item.value)
            after = known.emit_number(fast, style, row.end, column, number, field, learning)
            if after < 0:
                break
            row.end = after
        at += ITEM_BYTES
    return at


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
            after = known.emit_category(fast, row.end, keys[item.row])
            if after < 0 or not is_plain(item.value, item.size):
                break
            row.end = after
        at += ITEM_BYTES
    return at


@subroutine
def _emit_item(
    features: Features, block: Block, column: Record, item: Record, rows: int, learning: bool
) -> None:
    row = row_at(rows + item.row * ROW_BYTES)
    if row.end >= 0:
        cell, plan = plan_item(features, block, column, item), block.plan[0]
        start, style = row.end, numbers.style_of(features.settings[0], row.samples)
        row.end = emit.emit_cell(features, style, block, start, cell, plan, learning)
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
