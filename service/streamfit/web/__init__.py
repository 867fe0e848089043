"""The HTTP server: the API, the dashboard and the metrics."""

from streamfit.web.app import create_app
from streamfit.web.server import serve

__all__ = ["create_app", "serve"]
