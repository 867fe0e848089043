"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from streamfit.files.options import DecimalMark

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "?", "-", "\\n"})
COMMA_DOUBT = "has a comma that may mark decimals or thousands; pass --decimal comma or point"

_PLAIN = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")  # three decimals could be thousands
_CODE = re.compile(r"0[0-9]+|-?[0-9]{16,}")  # A 64-bit hash may have a sign.
_SYMBOLS = "$€£¥₹% "
_GROUPING = {"point": ",' ", "comma": ".' "}
_SIGNS: dict[DecimalMark, str] = {"point": r"\.", "comma": ","}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{_GROUPING[mark]}]\d{{3}})+)(?:{sign}\d*)?|{sign}\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, sign in _SIGNS.items()
}
_TO_PLAIN = {
    "point": str.maketrans("", "", _GROUPING["point"]),
    "comma": str.maketrans(",", ".", _GROUPING["comma"]),
}


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def readings(cell: str) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark that makes sense of it."""
    if _PLAIN.fullmatch(cell):
        return {"point": float(cell)} if "." in cell else dict.fromkeys(_SPELLINGS, float(cell))
    text = _signed(unicodedata.normalize("NFKC", cell).replace("−", "-").strip(_SYMBOLS))
    return {
        mark: float(text.translate(_TO_PLAIN[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def _signed(text: str) -> str:
    """Accountants write -5 as (5) or 5-."""
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip(_SYMBOLS)
    if text.startswith("-") or text.endswith("-"):
        return "-" + (text[1:] if text.startswith("-") else text[:-1]).strip(_SYMBOLS)
    return text


def read_number(cell: str, mark: DecimalMark | None) -> float | None:
    """None for a missing value. The ValueError for anything else completes "<cell> ..."."""
    if is_missing(cell):
        return None
    values = readings(cell)
    if not values:
        raise ValueError("is not a number")
    if mark is None and "," in cell and len(set(values.values())) > 1:
        raise ValueError(COMMA_DOUBT)
    if mark is not None and mark not in values:
        raise ValueError(f"is not a number with a decimal {mark}, as the others are")
    value = values[mark] if mark else next(iter(values.values()))
    if not math.isfinite(value):
        raise ValueError("is too large a number")
    return value


def evident_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark of most of the cells that only one mark makes sense of."""
    votes = [next(iter(values)) for values in map(readings, cells) if len(values) == 1]
    if not votes:
        return None
    return "comma" if 2 * votes.count("comma") > len(votes) else "point"


def is_code(cell: str) -> bool:
    """Digits that a number would not keep: leading zeros, or more of them than a float holds."""
    return bool(_CODE.fullmatch(cell))
