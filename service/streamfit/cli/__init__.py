"""The `streamfit` command. Each module here adds its commands with `app.command`.

All of them are imported at every start, so each imports heavy libraries inside its commands.
"""

import importlib
import pkgutil
import sys

import typer

from streamfit.cli.app import app


class _WithoutPandas:
    """Where pandas is installed, pyarrow would import it just to ask whether a list is a Series."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not load pandas", name=name)


def load_app() -> typer.Typer:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return app


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    load_app()(prog_name="streamfit")
