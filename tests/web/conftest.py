import contextlib

import pytest

from tests.store.support import working
from tests.support import RedisServer
from tests.support.web import serving


@pytest.fixture
def start():
    """start.server(url) and start.worker(url), stopped after the test."""
    with contextlib.ExitStack() as running:

        class Starter:
            def server(self, redis_url, **options):
                return running.enter_context(serving(redis_url, **options))

            def worker(self, redis_url):
                running.enter_context(working(redis_url))

        yield Starter()


@pytest.fixture(scope="module")
def worked_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server, working(server.url):
        yield server


@pytest.fixture(scope="module")
def http(worked_redis):
    with serving(worked_redis.url) as client:
        yield client


@pytest.fixture
def create(http, model_name):
    """Creates a model and returns its path."""

    def create_model(**spec):
        path = f"/v1/models/{model_name}"
        assert http.put(path, json=spec).status_code == 201
        return path

    return create_model
