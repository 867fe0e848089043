"""Defaults, and the environment variables that replace them."""

from pathlib import Path

from streamfit_client.settings import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    DEFAULT_URL,
    REDIS_URL_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
)

__all__ = [
    "DATA_VARIABLE",
    "DEFAULT_DATA",
    "DEFAULT_HOST",
    "DEFAULT_PORT",
    "DEFAULT_URL",
    "READ_TOKEN_VARIABLE",
    "REDIS_URL_VARIABLE",
    "TOKEN_VARIABLE",
    "URL_VARIABLE",
]

DEFAULT_DATA = Path("streamfit-data")

DATA_VARIABLE = "STREAMFIT_DATA"
READ_TOKEN_VARIABLE = "STREAMFIT_READ_TOKEN"
