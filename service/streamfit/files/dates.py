"""Dates and times in their usual spellings, rewritten in ISO 8601."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from streamfit.files.numbers import is_missing
from streamfit.files.options import DateOrder, FileError

_ORDER_DOUBT = "may have the day or the month first; pass --dates day-first or month-first"
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<left>\d\d?)(?P<gap>[-/])(?P<right>\d\d?)(?P=gap)(?P<year>\d{4}|(?<=/)\d\d)",
        r"(?:[a-z]{3,9},? )?(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{3,9})\.?,?[- ](?P<year>\d{4}|\d\d)",
        r"(?:[a-z]{3,9},? )?(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
    )
]


def date_parts(cell: str) -> dict[str, str] | None:
    match = next(filter(None, (spelling.fullmatch(cell) for spelling in _SPELLINGS)), None)
    parts = {name: part.lower() for name, part in match.groupdict().items() if part} if match else None
    return None if parts and parts.get("month", "").isalpha() and parts["month"] not in _MONTHS else parts


def order_of(name: str, cells: Sequence[str], given: DateOrder | None) -> DateOrder | None:
    """None if the column's spelling needs none."""
    order = given or evident_order(cells)
    unclear = next((cell for cell in cells if "left" in (date_parts(cell) or ())), None)
    if unclear and order is None:
        raise FileError(f"column {name!r}: {unclear!r} {_ORDER_DOUBT}")
    return order


def read_cell(cell: str, order: DateOrder | None) -> str | None:
    """A long number passes, as a Unix time."""
    if re.fullmatch(r"[0-9]{8,}(\.[0-9]*)?", cell):
        return cell
    return None if is_missing(cell) else read_date(cell, order)


def evident_order(cells: Iterable[str]) -> DateOrder | None:
    """A day past the 12th shows which of 01/02 is the month."""
    pairs = [(int(p["left"]), int(p["right"])) for p in map(date_parts, cells) if p and "left" in p]
    day_first, month_first = (sum(pair[side] > 12 for pair in pairs) for side in (0, 1))
    return None if day_first == month_first else "day-first" if day_first > month_first else "month-first"


def read_date(cell: str, order: DateOrder | None) -> str:
    """The ValueError for anything but a date completes "<cell> ..."."""
    parts = date_parts(cell)
    if parts is None:
        raise ValueError("is not a date")
    if "left" in parts:
        order = order or evident_order([cell])
        if order is None and int(parts["left"]) != int(parts["right"]):
            raise ValueError(_ORDER_DOUBT)
        sides = ("left", "right") if order == "day-first" else ("right", "left")
        parts["day"], parts["month"] = (parts[side] for side in sides)
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    month = _MONTHS.get(parts["month"]) or int(parts["month"])
    text = f"{year:04}-{month:02}-{int(parts['day']):02}{_time(parts)}"
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("is not a date that exists") from None
    return text


def _time(parts: dict[str, str]) -> str:
    if "hour" not in parts:
        return ""
    hour = int(parts["hour"])
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = parts.get("zone", "").replace(":", "")
    zone = "+00:00" if zone.isalpha() else zone and f"{zone[:3]}:{zone[3:] or '00'}"
    return f"T{hour:02}:{parts['minute']}:{parts.get('second', '00').replace(',', '.')}{zone}"
