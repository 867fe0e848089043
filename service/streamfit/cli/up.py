"""The commands that run the service."""

import contextlib
import threading
import time
from pathlib import Path
from typing import Annotated

import typer

from streamfit import settings
from streamfit.cli.app import Section, command
from streamfit.cli.common import Data, ExitCode, RedisUrl, Token, fail, say, show
from streamfit.cli.lifecycle import load_kernels, loading, set_on_stop_signals, start_logging, wait_for_go
from streamfit.cli.supervisor import Supervisor, http_url, require_free_port, require_redis
from streamfit.store.embedded import EmbeddedRedis
from streamfit_client.errors import StreamfitError

HEALTH_SECONDS = 5

Host = Annotated[
    str, typer.Option("--host", metavar="HOST", help="Where to listen. Beyond loopback, a token is required.")
]
Port = Annotated[int, typer.Option("--port", min=1, max=65535, metavar="N", help="The HTTP port.")]
Processes = Annotated[int, typer.Option(min=1, max=256, metavar="N", help="How many processes answer HTTP.")]
ReadToken = Annotated[
    str | None,
    typer.Option(
        envvar=settings.READ_TOKEN_VARIABLE, metavar="TOKEN", help="A second token, which can change nothing."
    ),
]
SupervisorLink = Annotated[int | None, typer.Option("--supervisor", hidden=True)]


@command(Section.SERVICE, "streamfit up", "streamfit up --data ~/models --port 8800")
def up(
    data: Data = settings.DEFAULT_DATA,
    redis_url: RedisUrl = None,
    host: Host = settings.DEFAULT_HOST,
    port: Port = settings.DEFAULT_PORT,
    processes: Processes = 1,
    token: Token = None,
    read_token: ReadToken = None,
) -> None:
    """Run everything on this machine: Redis, a worker and the HTTP server.

    Without --redis, a durable Redis that only you can reach is started in the data folder, and installed
    first if there is none. A process that dies is started again. Ctrl-C stops them all.
    """
    variables = {settings.TOKEN_VARIABLE: token or "", settings.READ_TOKEN_VARIABLE: read_token or ""}
    with Supervisor(
        data=data, redis_url=redis_url, host=host, port=port, processes=processes, variables=variables
    ) as service:
        if service.embedded:
            say(f"Data is kept in {service.embedded.data}")
            say(f"Producers connect to {service.redis_url}")
        say(f"streamfit is ready at {service.url} (Ctrl-C stops it)")
        service.supervise()


@command(Section.SERVICE, "streamfit worker --redis redis://127.0.0.1:6379")
def worker(
    redis_url: RedisUrl = None,
    lease_seconds: Annotated[
        float,
        typer.Option(min=0.5, max=3600, metavar="S", help="How long a silent worker keeps its models."),
    ] = 4.0,
    health_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Touch this file every few seconds, while Redis answers."),
    ] = None,
    supervisor: SupervisorLink = None,
) -> None:
    """Learn from the models' streams.

    Run as many as you like. Each model is learned by one worker at a time, and another takes over if it dies.
    """
    start_logging("worker")
    redis_url = _required(redis_url)
    if supervisor is None:
        require_redis(redis_url)
    with loading():
        from streamfit.worker import run_worker

    load_kernels()
    announce = wait_for_go(supervisor, "The worker is ready")
    set_on_stop_signals(stopping := threading.Event())
    if health_file:
        health_file.touch()
        threading.Thread(target=_report_health, args=(health_file, redis_url), daemon=True).start()
    run_worker(redis_url, stopping, lease_seconds=lease_seconds, on_ready=announce)


def _report_health(file: Path, redis_url: str) -> None:
    while True:
        time.sleep(HEALTH_SECONDS)
        with contextlib.suppress(StreamfitError, OSError):
            require_redis(redis_url)
            file.touch()


@command(Section.SERVICE, "streamfit serve --redis redis://127.0.0.1:6379 --processes 4")
def serve(
    redis_url: RedisUrl = None,
    replicas: Annotated[
        int, typer.Option(min=0, metavar="N", help="Acknowledge a write only once N Redis replicas have it.")
    ] = 0,
    host: Host = settings.DEFAULT_HOST,
    port: Port = settings.DEFAULT_PORT,
    processes: Processes = 1,
    token: Token = None,
    read_token: ReadToken = None,
    supervisor: SupervisorLink = None,
) -> None:
    """Answer HTTP: the API, the dashboard and the metrics.

    Run as many as you like. Nothing is learned unless a worker runs too.
    """
    start_logging("serve")
    redis_url = _required(redis_url)
    if supervisor is None:
        require_free_port(host, port)
        require_redis(redis_url)
    with loading():
        from streamfit import web
        from streamfit.web.access import Access

    Access(token, read_token).require_safe_on(host)  # now, rather than after a minute of compiling
    load_kernels()
    announce = wait_for_go(supervisor, f"The server is ready at {http_url(host, port)}")
    web.serve(
        redis_url,
        host=host,
        port=port,
        token=token,
        read_token=read_token,
        processes=processes,
        replicas=replicas,
        on_ready=announce,
    )


@command(
    Section.SERVICE,
    "export STREAMFIT_REDIS_URL=$(streamfit redis-url)",
    'redis-cli -s "$(streamfit redis-url --socket)" PING',
    name="redis-url",
)
def print_redis_url(
    data: Data = settings.DEFAULT_DATA,
    socket: Annotated[bool, typer.Option("--socket", help="Print the socket's path instead.")] = False,
) -> None:
    """Print the URL of the embedded Redis, for producers and replicas.

    It depends only on the data folder, and holds no password.
    """
    embedded = EmbeddedRedis(data)
    if not embedded.folder.is_dir():
        fail(
            f"`streamfit up` has never run with the data folder {embedded.data}; pass the --data that it uses"
        )
    show(embedded.socket if socket else embedded.url)


def _required(redis_url: str | None) -> str:
    return redis_url or fail(f"pass --redis URL, or set {settings.REDIS_URL_VARIABLE}", ExitCode.USAGE)
