"""Text that stays text when a spreadsheet opens a CSV file."""

import re
from typing import Any

# Where a spreadsheet could start a cell, whichever separator it assumes, and see a formula there.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])|^(?=[\t\r\n])')  # noqa: RUF001


def as_cell(value: Any) -> Any:
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
