"""Lines of delimited text become records, although some have stray quotes or the wrong number of cells."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from streamfit.files.numbers import readings
from streamfit_client.limits import MAX_STRING_BYTES

_TYPICAL_LINES, _TYPICAL_CELLS = 200, 10_000
_CLOSING = re.compile(r'(?:[^"]++|"")*+"')


class Record(NamedTuple):
    line: int
    text: str  # well-formed, with the table's number of cells
    fault: str | None = None


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    """Matches a delimiter and the cell after it, quoted (group 1) or bare (group 2)."""
    gap, pad = re.escape(delimiter), "" if delimiter == " " else " *"
    return re.compile(rf'{gap}(?:{pad}"((?:[^"]++|"")*+)"{pad}(?={gap}|\Z)|([^{gap}]*))')


def split_cells(text: str, delimiter: str) -> list[str]:
    """A quote that doesn't enclose a whole cell is an ordinary character."""
    if '"' not in text:
        return text.split(delimiter)
    found = _cell_pattern(delimiter).findall(delimiter + text)
    return [quoted.replace('""', '"') or bare for quoted, bare in found]


def _is_open(text: str, delimiter: str) -> bool:
    """Whether a cell starts with a quote that nothing in `text` closes."""
    text = delimiter + text
    return any(
        match[2]
        and match[2].lstrip().startswith('"')
        and not _CLOSING.match(text, text.index('"', match.start()) + 1)
        for match in _cell_pattern(delimiter).finditer(text)
    )


def _shape(cell: str) -> str:
    return "0" if readings(cell) else cell.strip().casefold()


class Records:
    """Keeps the lines of an unfinished quoted cell from one block to the next."""

    def __init__(self, delimiter: str, width: int) -> None:
        self._delimiter, self._width = delimiter, width
        self._typical: list[set[str]] = [set() for _ in range(width)]
        self._lines_to_note = min(_TYPICAL_LINES, 5 + _TYPICAL_CELLS // width)
        self.held: list[str] = []

    def read(self, lines: list[str], first_line: int, *, final: bool = False) -> Iterator[Record]:
        first_line -= len(self.held)
        lines, self.held, at = self.held + lines, [], 0
        while at < len(lines):
            line = lines[at]
            if '"' not in line and line.count(self._delimiter) == self._width - 1:
                yield Record(first_line + at, line)
                at += 1
                continue
            end = self._end_of_record(lines, at, final) if '"' in line else at + 1
            if end is None:
                self.held = lines[at:]
                return
            if line.strip():
                yield self._record(first_line + at, "\n".join(lines[at:end]))
            at = end

    def note_typical(self, lines: Sequence[str]) -> None:
        """Learn what rows look like, to tell a stray quote from a cell of several lines."""
        for line in lines[: self._lines_to_note]:
            self._lines_to_note -= 1
            cells = self._fitted(split_cells(line, self._delimiter))
            if len(cells) == self._width and line.count('"') % 2 == 0:
                for seen, cell in zip(self._typical, cells, strict=True):
                    seen.add(_shape(cell))

    @property
    def knows_typical(self) -> bool:
        return not self._lines_to_note

    def _record(self, line: int, text: str) -> Record:
        cells = self._fitted(split_cells(text, self._delimiter))
        if len(cells) == self._width:
            return Record(line, self._delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells))
        is_blank = not any(cell.strip() for cell in cells)
        fault = f"the row has {len(cells)} cells where the table has {self._width} columns: {text[:60]!r}"
        return Record(line, self._delimiter.join(['""'] * self._width), None if is_blank else fault)

    def _fitted(self, cells: list[str]) -> list[str]:
        return cells if any(cell.strip() for cell in cells[self._width :]) else cells[: self._width]

    def _end_of_record(self, lines: list[str], start: int, final: bool) -> int | None:
        """None if the lines so far don't tell."""
        if not _is_open(lines[start], self._delimiter):
            return start + 1
        size = rows_inside = 0
        for at in range(start + 1, len(lines)):
            if '"' in lines[at] and not _is_open('"' + lines[at], self._delimiter):
                return at + 1 if self._is_one_record(lines[start : at + 1], rows_inside) else start + 1
            size += len(lines[at]) + 1
            rows_inside += self._is_row(lines[at])
            if size > MAX_STRING_BYTES or (rows_inside >= 3 and 2 * rows_inside > at - start):
                return start + 1
        return start + 1 if final else None

    def _is_one_record(self, lines: list[str], rows_inside: int) -> bool:
        cells = self._fitted(split_cells("\n".join(lines), self._delimiter))
        found = _cell_pattern(self._delimiter).findall(self._delimiter + "\n".join(lines))
        if len(cells) != self._width or any("\n" in bare for _, bare in found):
            return False
        inner = sum(1 for line in lines[1:-1] if line.strip())
        return not (2 * rows_inside > inner or (self._is_row(lines[0]) and self._is_row(lines[-1])))

    def _is_row(self, line: str) -> bool:
        cells = self._fitted(split_cells(line, self._delimiter))
        if len(cells) != self._width or not line.strip():
            return False
        familiar = sum(_shape(cell) in seen for cell, seen in zip(cells, self._typical, strict=True))
        return familiar >= max(1, (self._width - 1) // 2)
