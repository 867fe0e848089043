"""Columns of text cells become typed arrays: in bulk where they are clean, and value by value where not."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfit.files import dates, kinds, numbers
from streamfit.files.chunks import Faults, label_array, whole_if_possible
from streamfit.files.options import SEEN_AS_NUMBERS, DecimalMark, FileError, Reading

_JUDGED_CELLS = 300
_CODE = r"^\s*(0\d+|\d{16,})\s*$"
_MISSING = sorted({spelled for word in numbers.MISSING for spelled in (word, word.upper(), word.title())})


class Column:
    """Its kind is fixed by the spec, or else by the first chunk in which it has a value."""

    def __init__(self, name: str, reading: Reading, file_mark: DecimalMark | None) -> None:
        self.name, self._reading = name, reading
        self._role = reading.role(name)
        self._may_be_codes = reading.roles.get(name, "") in ("", SEEN_AS_NUMBERS)
        self._mark, self._order = reading.options.decimal, reading.options.dates
        self._file_mark = file_mark
        self._unit, self._is_whole = "", False
        self.kind: str | None = None

    def features(self, cells: pa.Array, faults: Faults) -> pa.Array | None:
        """None while the column has had no value."""
        if self.kind is None and not self._settle_plain_numbers(cells) and (judged := judged_cells(cells)):
            self._settle(judged)
        if self.kind == "numeric":
            return self.numbers(cells, faults)
        if self.kind == "boolean":
            return self._by_value(cells, _read_boolean, faults, pa.bool_())
        if self.kind == "datetime":
            return self._dates(_trimmed(cells), faults)
        return _trimmed(cells) if self.kind else None

    def labels(self, cells: pa.Array) -> pa.Array:
        """Numbers where they all are. What makes a label bad is the spec's to say."""
        self._mark = self._mark or self._file_mark
        must_judge, self.kind = self.kind is None and self._reading.needs_label, "label"
        if (values := self._plain_numbers(cells)) is not None:
            return whole_if_possible(values)
        encoded = cells.dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        self._mark = self._mark or numbers.evident_mark(distinct[:_JUDGED_CELLS])
        if must_judge and len(unclear := self._unclear(distinct)) > 1:  # one alone is a dirty cell
            raise FileError(f"column {self.name!r}: {unclear[0]!r} {numbers.COMMA_DOUBT}")
        return label_array([self._label(cell.strip()) for cell in distinct]).take(encoded.indices)

    def numbers(self, cells: pa.Array, faults: Faults) -> pa.Array:
        values = self._plain_numbers(cells)
        if values is None or (self._is_whole and _has_codes(cells)):
            return self._by_value(cells, self._read_number, faults, pa.float64())
        return values

    def _settle_plain_numbers(self, cells: pa.Array) -> bool:
        """The common case, without a look at each cell, which a table of many columns can't afford."""
        if self._role not in (None, "numeric") or self._file_mark == "comma":
            return False
        values = self._plain_numbers(cells)
        if values is None or values.null_count == len(values):
            return False
        is_whole = bool(pc.all(pc.ascii_is_decimal(_without_missing(_trimmed(cells)))).as_py())
        if self._may_be_codes and pc.any(pc.match_substring_regex(cells, _CODE)).as_py():
            return False
        self._is_whole, self._mark = is_whole and self._may_be_codes, self._file_mark
        self.kind = self._reading.kinds[self.name] = "numeric"
        return True

    def _settle(self, cells: list[str]) -> None:
        if self._role in (None, "numeric"):
            self._unit = kinds.shared_unit(cells)
            cells = [cell.removesuffix(self._unit) for cell in cells]
        self.kind = self._role or kinds.kind_of(self.name, cells)
        if self._role and self._may_be_codes and any(map(numbers.is_code, cells)):
            self.kind = "string"  # the model knows whether to read them as numbers
        elif self.kind == "numeric":
            self._settle_numbers(cells)
        elif self.kind == "datetime":
            self._order = dates.order_of(self.name, cells, self._order)
        elif not self._role and (
            role := self.kind if self.kind == "categorical" else kinds.role_to_pin(cells)
        ):
            self.kind = self._reading.pinned[self.name] = role
        self._reading.kinds[self.name] = self.kind

    def _settle_numbers(self, cells: list[str]) -> None:
        self._is_whole = self._may_be_codes and all(cell.isdigit() for cell in cells)
        self._mark = self._mark or numbers.evident_mark(cells) or self._file_mark
        if unclear := self._unclear(cells):
            raise FileError(f"column {self.name!r}: {unclear[0]!r} {numbers.COMMA_DOUBT}")

    def _unclear(self, cells: list[str]) -> list[str]:
        """Those whose value depends on a decimal mark that nothing has told."""
        if self._mark is not None:
            return []
        return [cell for cell in cells if "," in cell and len(numbers.readings(cell)) > 1]

    def _plain_numbers(self, cells: pa.Array) -> pa.Array | None:
        """Arrow's own conversion, if it takes every cell."""
        if self._mark == "comma":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        # A failing cast is slow, so a few cells try first.
        values = _cast(cells, pa.float64()) if _cast(cells[:16], pa.float64()) is not None else None
        if values is None:
            cells = _without_missing(pc.ascii_trim_whitespace(cells))
            values = _cast(cells, pa.float64()) if _cast(cells[:16], pa.float64()) is not None else None
        if values is None or math.isfinite(pc.sum(values, min_count=0).as_py()):
            return values
        return None

    def _read_number(self, cell: str) -> float | None:
        if self._is_whole and numbers.is_code(cell):
            raise ValueError("looks like a code among numbers; pass --categorical or --numeric with its name")
        return numbers.read_number(cell.removesuffix(self._unit), self._mark)

    def _label(self, cell: str) -> float | str | None:
        if numbers.is_code(cell) or cell.casefold() == "none":
            return cell
        with suppress(ValueError):
            return numbers.read_number(cell, self._mark)
        return cell

    def _dates(self, cells: pa.Array, faults: Faults) -> pa.Array:
        for iso in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if _cast(cells[:16], iso) is not None and _cast(cells, iso) is not None:
                return cells
        return self._by_value(cells, partial(dates.read_cell, order=self._order), faults, pa.string())

    def _by_value(self, cells: pa.Array, read: Callable[[str], Any], faults: Faults, to: Any) -> pa.Array:
        encoded = cells.dictionary_encode()
        values, reasons = [], {}
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(read(cell.strip()))
            except ValueError as error:
                values.append(None)
                reasons[code] = f"column {self.name!r}: {cell.strip()[:60]!r} {error}"
        if reasons:
            codes = encoded.indices.fill_null(-1).to_numpy()
            for index in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
                faults.setdefault(index, reasons[codes[index]])
        return pa.array(values, to).take(encoded.indices)


def judged_cells(cells: pa.Array) -> list[str]:
    """The first value, others from all over the chunk, and a few with leading zeros if there are any."""
    present = _without_missing(_trimmed(cells)).drop_null()
    picked = present[:: max(1, len(present) // _JUDGED_CELLS)].to_pylist()
    if any(cell.isdigit() for cell in picked):
        picked += present.filter(pc.match_substring_regex(present, _CODE))[:3].to_pylist()
    return [cell for cell in picked if not numbers.is_missing(cell)]


def file_mark(columns: Sequence[pa.Array]) -> DecimalMark | None:
    """The decimal mark that the file's columns of numbers agree on, for those that don't show their own."""
    marks = set()
    for column in columns:
        cells = [cell for cell in column[:: max(1, len(column) // 20)].to_pylist() if cell]
        if 2 * sum(bool(numbers.readings(cell)) for cell in cells) > len(cells):
            marks.add(numbers.evident_mark(cells))
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _cast(cells: pa.Array, to: Any) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return cells.cast(to)
    return None


def _trimmed(cells: pa.Array) -> pa.Array:
    """Most columns hold no space at all. As signed bytes, spaces of every script are at most 32."""
    may_have_space = np.frombuffer(cells.buffers()[2], np.int8).min(initial=127) <= ord(" ")
    return pc.utf8_trim_whitespace(cells) if may_have_space else cells


def _without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(_MISSING)), None, cells)


def _has_codes(cells: pa.Array) -> bool:
    cells = _trimmed(cells)
    lengths = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    return bool(pc.any(padded).as_py() or (pc.max(lengths).as_py() or 0) > 15)


def _read_boolean(cell: str) -> bool | None:
    if cell.casefold() in ("true", "false"):
        return cell.casefold() == "true"
    if numbers.is_missing(cell):
        return None
    raise ValueError("is not true or false, as the others are")
