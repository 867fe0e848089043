import contextlib
import socket
import threading

import httpx
import uvicorn

from streamfit.web import create_app
from tests.support.waiting import wait_until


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
