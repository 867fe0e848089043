"""The `streamfit` command. Each module here adds its commands with `app.command`.

All of them are imported at every start, so each imports heavy libraries inside its commands.
"""

import importlib
import pkgutil

import typer

from streamfit.cli.app import app


def load_app() -> typer.Typer:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return app


def main() -> None:
    load_app()(prog_name="streamfit")
