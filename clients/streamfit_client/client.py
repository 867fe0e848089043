"""The HTTP clients. Each route is written once, as a flow of requests; the two differ in how they run it."""

from streamfit_client.model_routes import ModelRoutes
from streamfit_client.sample_routes import SampleRoutes
from streamfit_client.session import Awaiting, Blocking


class Client(Blocking, SampleRoutes, ModelRoutes):
    """Calls a streamfit server. Safe across threads and fork; a retried write takes effect once."""


class AsyncClient(Awaiting, SampleRoutes, ModelRoutes):
    """A Client whose methods are awaited."""
