"""How a long-running command starts and stops: logging, signals, compiling, and word to its supervisor."""

import contextlib
import fcntl
import gc
import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

from streamfit.cli.common import safe

log = logging.getLogger(__name__)

GO = READY = b"."


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return safe(super().formatMessage(record))


def start_logging(role: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(f"%(asctime)s {role} %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("streamfit").setLevel(logging.INFO)


def on_stop_signals(handler: Callable[..., Any]) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, handler)


def set_on_stop_signals(event: threading.Event) -> None:
    # From a thread, since the interrupted code may hold the event's lock.
    on_stop_signals(lambda *_: threading.Thread(target=event.set).start())


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For the imports of a worker or a server."""
    gc.disable()  # what imports create lives for good
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_kernels() -> None:
    """Of several processes that start together, one compiles and the others load its work."""
    from streamfit.model import is_compiled, warm_up

    if is_compiled():
        warm_up()
        return
    with _compile_lock():
        if not is_compiled():
            log.info("Compiling the learner for this machine. This happens once, and takes a minute or two")
        warm_up()


@contextlib.contextmanager
def _compile_lock() -> Iterator[None]:
    import platformdirs

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # without a cache to write in, there is no work to share
            path = platformdirs.user_cache_path("streamfit", ensure_exists=True) / "compile.lock"
            fcntl.flock(held.enter_context(path.open("ab")), fcntl.LOCK_EX)
        yield


def wait_for_go(descriptor: int | None, ready_message: str) -> Callable[[], None]:
    """Under `up`, wait until its Redis answers. Returns the function that announces readiness."""
    if descriptor is None:
        return lambda: log.info("%s", ready_message)
    supervisor = socket.socket(fileno=descriptor)
    supervisor.recv(len(GO))
    return lambda: supervisor.sendall(READY)
