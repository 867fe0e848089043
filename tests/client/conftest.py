import fakeredis
import pytest

from streamfit_client.testing import fake_model


@pytest.fixture
def clicks(redis, redis_url):
    """The URL of a real Redis with a model named clicks, which no worker drains."""
    fake_model(redis, "clicks")
    return redis_url


@pytest.fixture
def fake():
    server = fakeredis.FakeRedis()
    fake_model(server, "clicks")
    return server


@pytest.fixture
def model(client, model_name):
    """The name of a new binary model on the running service."""
    client.create(model_name)
    yield model_name
    client.delete(model_name)
