"""What the tests share: polling, free ports, real Redis servers, the command line, a whole service."""

from tests.support.commands import STREAMFIT, Service, clean_environment, invoke_cli, run_cli
from tests.support.servers import RedisServer, free_port, require_program
from tests.support.waiting import wait_until

__all__ = [
    "STREAMFIT",
    "RedisServer",
    "Service",
    "clean_environment",
    "free_port",
    "invoke_cli",
    "require_program",
    "run_cli",
    "wait_until",
]
