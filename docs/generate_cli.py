"""Write cli.md from the commands' own help: `make docs`."""

from pathlib import Path

import typer.main

from streamfit.cli import load_app

PAGE = Path(__file__).with_name("cli.md")
INTRODUCTION = """\
# Command line

This page is the output of `--help`; `make docs` writes it.

Results go to standard output, and messages and progress to standard error. An option on the command line
wins over its environment variable. `streamfit --install-completion` sets up shell completion.
"""


def render() -> str:
    root = typer.main.get_command(load_app())
    context = root.context_class(root, info_name="streamfit", terminal_width=110, **root.context_settings)
    parts = [INTRODUCTION, _block(root.get_help(context))]
    for section, commands in root.by_section().items():
        parts.append(f"## {section}\n")
        for name, command in commands.items():
            help_text = command.get_help(command.context_class(command, info_name=name, parent=context))
            parts += [f"### streamfit {name}\n", _block(help_text)]
    return "\n".join(parts)


def _block(text: str) -> str:
    return f"```text\n{text}\n```\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
