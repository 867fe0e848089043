import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

from streamfit.web import create_app
from streamfit.worker import run_worker
from tests.support import RedisServer, wait_until


@contextlib.contextmanager
def serving(redis_url, **options):
    """A real server on a thread, and a client of it."""
    server = uvicorn.Server(uvicorn.Config(create_app(redis_url, **options), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started, 30)
        try:
            with httpx.Client(base_url=url, timeout=30, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(30)


@contextlib.contextmanager
def working(redis_url):
    stop, ready = threading.Event(), threading.Event()
    thread = threading.Thread(
        target=run_worker, args=(redis_url, stop), kwargs={"on_ready": ready.set}, daemon=True
    )
    thread.start()
    try:
        assert ready.wait(300)
        yield
    finally:
        stop.set()
        thread.join(30)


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
