"""The dashboard: plain files that the browser runs as they are, on top of the HTTP API."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
