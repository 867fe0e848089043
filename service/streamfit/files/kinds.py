"""What a column of text cells holds, judged from its first cells."""

import re
from collections import Counter
from collections.abc import Sequence

from streamfit.files.dates import date_parts
from streamfit.files.numbers import is_code, is_missing, readings
from streamfit.files.options import FileError

_DIRTY_SHARE = 0.1
_FEW_VALUES = 20
_WITH_UNIT = re.compile(r"[-+]?\d+(?:[.,]\d+)*( [^\d\s]{1,8}|[^\d\s.,]{1,4})")


def kind_of(name: str, cells: Sequence[str]) -> str:
    """A role of the spec, "boolean", or "string" where the model chooses between category and text."""
    counts = Counter(cells)
    if {cell.casefold() for cell in counts} <= {"true", "false"}:
        return "boolean"
    numbers = Counter({cell: count for cell, count in counts.items() if readings(cell)})
    others = counts - numbers
    if numbers.total() >= others.total():
        return _kind_of_digits(name, numbers, others)
    dates = sum(count for cell, count in others.items() if date_parts(cell))
    return "datetime" if 2 * dates > len(cells) else "string"


def _kind_of_digits(name: str, numbers: Counter[str], others: Counter[str]) -> str:
    are_whole = all(cell.isdigit() or is_code(cell) for cell in numbers)
    if are_whole and _are_codes(numbers):
        return "categorical"
    if others.total() <= max(1, _DIRTY_SHARE * (numbers.total() + others.total())):
        return "numeric"
    if are_whole and (len(numbers) <= _FEW_VALUES or len(others) > _FEW_VALUES):
        return "categorical"  # such as 1, 2, 3+, or ticket numbers of which some have letters
    if len(others) == others.total() <= 3:
        return "numeric"
    raise FileError(
        f"column {name!r} mixes numbers such as {next(iter(numbers))!r} with many values such as "
        f"{others.most_common(1)[0][0][:40]!r}; pass --numeric or --categorical with its name"
    )


def _are_codes(numbers: Counter[str]) -> bool:
    """One padded cell among many numbers of all lengths is a dirty cell, and not a sign of codes."""
    codes = [cell for cell in numbers if is_code(cell)]
    if len(codes) != 1 or numbers[codes[0]] > 2 or numbers.total() < 50:
        return bool(codes)
    as_long = sum(count for cell, count in numbers.items() if len(cell) == len(codes[0]))
    return as_long >= (1 - _DIRTY_SHARE) * numbers.total()


def shared_unit(cells: Sequence[str]) -> str:
    """The unit typed after each measurement, as in `12.5 kg`, or ""."""
    units = Counter(match[1] for match in map(_WITH_UNIT.fullmatch, cells) if match)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    are_measurements = len(set(cells)) > _FEW_VALUES or any("." in cell or "," in cell for cell in cells)
    return unit if are_measurements and count >= (1 - _DIRTY_SHARE) * len(cells) else ""


def role_to_pin(cells: Sequence[str]) -> str | None:
    """A model fixes a kind at first sight, so it must be told of strings that start as something else."""
    first = next(cell for cell in cells if not is_missing(cell))
    if not (readings(first) or date_parts(first)):
        return None
    return "text" if sum(cell.count(" ") for cell in cells) > 2 * len(cells) else "categorical"
