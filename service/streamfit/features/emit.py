"""Turn one planned cell into (slot, value) pairs. Each function returns the new end of the row."""

import numpy as np

from streamfit.features import names, strings, table, text
from streamfit.features.cells import Block, Type
from streamfit.features.fields import Features, Kind, spelling
from streamfit.features.names import Mark
from streamfit.features.scaling import LARGEST, observe, standardize
from streamfit.features.table import TableArrays
from streamfit.features.text import Letter
from streamfit.jit import Record, inline, subroutine
from streamfit.jit.machine import address_of, bits_of, clamp, store8

LARGEST_RAW = 1e50  # keeps products and squares of unscaled numbers finite
_CLIP, _STATISTICS_CLIP = 4.0, 8.0
_GRAM_VALUE = 0.4
_LONGEST_PHRASE = 48
_MANY_PHRASES = 200
# Whole numbers stop getting a weight each once this many were new; a repeat makes up for 64 of them.
_TOO_NOVEL, _REPEAT_WORTH = 20_000, 64
_NUMBER = -1  # in place of a detail's size: the detail is a number to be written out


@inline
def put(block: Block, end: int, slot: int, value: float) -> int:
    block.slots[np.uint64(end)], block.values[np.uint64(end)] = slot, value
    return end + (slot >= 0)


@inline
def _slot(slots: TableArrays, key: int, add: bool, cell: Record, mark: int, detail: int, size: int) -> int:
    slot = table.find(slots, key)
    return _add_slot(slots, key, cell, mark, detail, size) if slot < 0 and add else slot


@subroutine
def _add_slot(slots: TableArrays, key: int, cell: Record, mark: int, detail: int, size: int) -> int:
    if table.is_full(slots):
        return -1
    slot = table.insert(slots, key)
    table.extend_name(slots, slot, cell.name, cell.name_size, names.LONGEST - 32)
    if mark != Mark.NONE:
        start, used = table.name_of(slots, slot)
        store8(start + used, names.DETAIL)
        store8(start + used + 1, mark)
        slots.name_ends[slot + 1] += 2 + (
            strings.write_whole(start + used + 2, detail) if size == _NUMBER else 0
        )
        table.extend_name(slots, slot, detail, max(size, 0), names.LONGEST)
    return slot


@inline
def _coded_slot(slots: TableArrays, add: bool, cell: Record, mark: int, code: int) -> int:
    return _slot(slots, strings.combine(cell.key + mark, code), add, cell, mark, code, _NUMBER)


@inline
def emit_number(
    features: Features, block: Block, end: int, cell: Record, plan: Record, field: Record, learning: bool
) -> int:
    slots, settings, number = features.slots, features.settings[0], clamp(plan.number, LARGEST)
    value = clamp(standardize(field, number), _CLIP) if settings.scale else clamp(number, LARGEST_RAW)
    if value != 0:
        end = put(block, end, _slot(slots, cell.key, learning, cell, Mark.NONE.value, 0, 0), value)
    if settings.indicators:
        bin_ = bits_of(number + 0.0) >> names.BIN_SHIFT & 0x1FFF
        end = put(block, end, _coded_slot(slots, learning, cell, Mark.BIN.value, bin_), 1.0)
        # Below 4, a bin holds one whole number at most.
        if not field.has_fractions and plan.whole and abs(number) >= 4:
            end = put(block, end, _whole_slot(slots, cell, plan.value, field, learning), 1.0)
    elif settings.scale and field.present < settings.samples:
        end = put(block, end, _coded_slot(slots, learning, cell, Mark.PRESENT.value, 0), 1.0)
    if learning and settings.scale:
        observe(field, number, _STATISTICS_CLIP)
        field.has_fractions |= not plan.whole
    field.present += learning
    return end


@inline
def _whole_slot(slots: TableArrays, cell: Record, whole: int, field: Record, learning: bool) -> int:
    """A whole number may be an id, so it gets a weight of its own, unless it looks like a clock or a counter."""
    count = slots.sizes[0]
    slot = _coded_slot(slots, learning and field.novelty < _TOO_NOVEL, cell, Mark.CATEGORY.value, whole)
    if learning and slot >= 0:
        field.novelty = field.novelty + 1 if slot == count else max(field.novelty - _REPEAT_WORTH, 0)
    return slot


@inline
def emit_category(
    slots: TableArrays, block: Block, end: int, cell: Record, plan: Record, field: Record, learning: bool
) -> int:
    slot = table.find(slots, plan.value)
    if slot < 0 and learning:
        slot = _add_category(slots, cell, plan.value, field, address_of(block.text))
    if cell.type == Type.TAG or plan.field < 0:
        return _put_once(slots, block, end, slot, 1.0)
    return put(block, end, slot, 1.0)


@subroutine
def _add_category(slots: TableArrays, cell: Record, key: int, field: Record, scratch: int) -> int:
    start, size = spelling(cell, scratch)
    if field.kind == Kind.NUMERAL:
        field.present -= 1  # so that it goes below 0 once most values are not numbers
        if field.present < 0:
            field.kind, field.novelty = Kind.CATEGORY.value, 0
    elif field.kind == Kind.CATEGORY and text.may_have_words(start, size):
        field.novelty += text.count_words(start, size) > 1
        if field.novelty > _MANY_PHRASES or text.looks_like_prose(start, size):
            field.kind = Kind.PHRASE.value
    return _add_slot(slots, key, cell, Mark.CATEGORY.value, start, size)


@inline
def _put_once(slots: TableArrays, block: Block, end: int, slot: int, value: float) -> int:
    """A tag or token counts once however often it occurs. `forget_repeats` clears the marks."""
    if slot < 0 or slots.dirty[np.uint64(slot)] & 2:
        return end
    slots.dirty[np.uint64(slot)] |= 2
    return put(block, end, slot, value)


@inline
def forget_repeats(slots: TableArrays, block: Block, start: int, end: int) -> None:
    for at in range(start, end):
        slots.dirty[block.slots[at]] &= 1


@inline
def emit_time(slots: TableArrays, block: Block, end: int, cell: Record, seconds: int, learning: bool) -> int:
    hour, weekday = seconds // 3600 % 24, (seconds // 86_400 + 3) % 7  # 1970 began on a Thursday
    for mark, code in (Mark.HOUR.value, hour), (Mark.WEEKDAY.value, weekday):
        end = put(block, end, _coded_slot(slots, learning, cell, mark, code), 1.0)
    return end


@inline
def most_text_features(size: int) -> int:
    return 3 * size + 4


@subroutine
def emit_text(slots: TableArrays, block: Block, end: int, cell: Record, plan: Record, learning: bool) -> int:
    """Words, signs, pairs of characters where a script has no spaces, and every run of four characters."""
    scratch = address_of(block.text)
    at, size = spelling(cell, scratch)
    if plan.kind == Kind.PHRASE and size <= _LONGEST_PHRASE:
        slot = _slot(slots, plan.value, learning, cell, Mark.CATEGORY.value, at, size)
        end = _put_once(slots, block, end, slot, 1.0)
    stop, word = at + size, 0
    # The lower-cased copy has one space before and after each word; `starts` has its last letters' places.
    out, previous = text.write_letter(scratch + strings.DIGITS_ROOM, ord(" ")), Letter.SPACE.value
    starts = (0, 0, 0, out - 1)
    while at < stop or previous != Letter.SPACE:
        code, letter, at = text.read_letter(at, stop) if at < stop else (0, Letter.SPACE.value, at)
        if letter == Letter.SPACE and previous == Letter.SPACE:
            continue
        starts = (starts[1], starts[2], starts[3], out)
        out = text.write_letter(out, ord(" ") if letter == Letter.SPACE else code)
        if letter == Letter.WORD and previous != Letter.WORD:
            word = starts[3]
        elif letter != Letter.WORD and previous == Letter.WORD:
            end = _emit_token(slots, block, end, cell, Mark.WORD.value, word, starts[3], learning)
        if letter >= Letter.SIGN:
            end = _emit_token(slots, block, end, cell, Mark.WORD.value, starts[3], out, learning)
        if letter == Letter.UNSPACED and previous == Letter.UNSPACED:
            end = _emit_token(slots, block, end, cell, Mark.WORD.value, starts[2], out, learning)
        elif starts[0]:
            end = _emit_token(slots, block, end, cell, Mark.GRAM.value, starts[0], out, learning)
        previous = letter
    return end


@inline
def _emit_token(
    slots: TableArrays, block: Block, end: int, cell: Record, mark: int, start: int, stop: int, learning: bool
) -> int:
    key = strings.hash_bytes(cell.key + (mark << 32), start, stop - start)
    slot = _slot(slots, key, learning, cell, mark, start, stop - start)
    return _put_once(slots, block, end, slot, _GRAM_VALUE if mark == Mark.GRAM else 1.0)


@subroutine
def emit_cross(
    slots: TableArrays, block: Block, end: int, left: tuple[int, int], right: tuple[int, int], learning: bool
) -> int:
    """The product of every pair from two ranges of the row."""
    for i in range(left[0], left[1]):
        for j in range(i if left[0] == right[0] else right[0], right[1]):
            key = strings.combine(slots.keys[block.slots[i]], ~slots.keys[block.slots[j]])
            slot = table.find(slots, key)
            if slot < 0 and learning and not table.is_full(slots):
                slot = table.insert(slots, key)
                start, size = table.name_of(slots, block.slots[i])
                table.extend_name(slots, slot, start, size, names.LONGEST // 2)
                slots.names[slots.name_ends[slot + 1]] = names.CROSS
                slots.name_ends[slot + 1] += 1
                start, size = table.name_of(slots, block.slots[j])
                table.extend_name(slots, slot, start, size, names.LONGEST)
            end = put(block, end, slot, clamp(block.values[i] * block.values[j], LARGEST_RAW))
    return end
