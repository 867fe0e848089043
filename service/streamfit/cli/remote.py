"""What the commands that manage models share: the client, spec keys as typed, and files as results."""

import json
import sys
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamfit.cli.common import ExitCode, fail, show, show_json

if TYPE_CHECKING:
    from streamfit_client import Client

Wait = Annotated[bool, typer.Option("--wait", help="First wait until everything sent so far is learned.")]
Timeout = Annotated[float, typer.Option(min=0, max=3600, metavar="SECONDS", help="The longest to wait.")]

_RETRY_SECONDS = 5.0
_NAME_LISTS = ("numeric", "categorical", "text", "datetime", "ignore")


def open_client(url: str, token: str | None) -> "Client":
    from streamfit_client import Client

    return Client(url, token=token, retry_for=_RETRY_SECONDS)


def read_keys(pairs: list[str]) -> dict[str, Any]:
    """Spec keys typed as KEY=VALUE. A value is JSON, a bare word, or for a list, words between commas."""
    keys: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not equals or key in keys:
            fail(f"{key} is given twice" if equals else f"{pair!r} is not KEY=VALUE", ExitCode.USAGE)
        keys[key] = _read_key(key, text.strip())
    return keys


def _read_key(key: str, text: str) -> Any:
    if text.startswith("[") or key not in (*_NAME_LISTS, "classes"):
        return read_value(text)
    words = [word.strip() for word in text.split(",") if word.strip()]
    return [read_value(word) for word in words] if key == "classes" else words


def read_value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def show_result(result: Any) -> None:
    """One of the client's results, as JSON."""
    show_json(json.loads(json.dumps(result, default=_fields)))


def _fields(result: Any) -> Any:
    return asdict(result) if is_dataclass(result) and not isinstance(result, type) else result.model_dump()


def show_file(content: bytes) -> None:
    """Byte for byte into a file or pipe, but harmless on a terminal."""
    if sys.stdout.isatty():
        for line in content.splitlines():
            show(line.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(content)
