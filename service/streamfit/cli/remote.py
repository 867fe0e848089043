"""What the commands that manage models share: the client, waiting, and files as results."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from streamfit.cli.common import show

if TYPE_CHECKING:
    from streamfit_client import Client

Wait = Annotated[bool, typer.Option("--wait", help="First wait until everything sent so far is learned.")]
Timeout = Annotated[float, typer.Option(min=0, max=3600, metavar="SECONDS", help="The longest to wait.")]

_RETRY_SECONDS = 5.0


def open_client(url: str, token: str | None) -> "Client":
    from streamfit_client import Client

    return Client(url, token=token, retry_for=_RETRY_SECONDS)


def show_file(content: bytes) -> None:
    """Byte for byte into a file or pipe, but harmless on a terminal."""
    if sys.stdout.isatty():
        for line in content.splitlines():
            show(line.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(content)
