"""The examples, and the code in the manual, run as they are."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import require_program

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "clients/examples"


@pytest.fixture
def environment(service, monkeypatch):
    monkeypatch.setenv("STREAMFIT_URL", service.url)
    monkeypatch.setenv("STREAMFIT_REDIS_URL", service.redis_url)


@pytest.fixture
def redis_cli(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(require_program("redis-cli")).parent), prepend=os.pathsep)


def output(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    assert found
    return "\n".join(found)


def test_redis_cli(environment, redis_cli, client, model_name):
    output("sh", EXAMPLES / "redis-cli.sh", model_name)
    client.create(model_name)
    status = client.status(model_name, wait=True)
    assert (status.learned, status.duplicates, status.rejected) == (3, 1, 0)


def test_curl(environment, client, model_name, monkeypatch):
    require_program("curl")
    monkeypatch.setenv("STREAMFIT_TOKEN", "unused")
    learned, predicted, _ = map(json.loads, output("sh", EXAMPLES / "curl.sh", model_name).splitlines())
    assert (learned["accepted"], predicted["recorded"], client.status(model_name).learned) == (2, True, 3)


def test_node(environment, model_name):
    prediction = json.loads(output(require_program("node"), EXAMPLES / "client.mjs", model_name))
    assert prediction["version"] == 500 and prediction["probability"] > 0.9


def test_fakeredis():
    arguments = ["-q", "-p", "no:cacheprovider", "--disable-plugin-autoload", EXAMPLES]
    assert "2 passed" in output(sys.executable, "-m", "pytest", *arguments)


def test_the_python_page(environment, client, model_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python.md", "python").replace("clicks", model_name), {})
    status = client.status(model_name, wait=True)
    assert status.learned > 1000 and status.rejected == 0


def test_the_protocol_page(environment, redis_cli, service, client, model):
    socket = service.redis_url.removeprefix("unix://")
    script = (
        blocks("protocol.md", "sh")
        .replace("clicks", model)
        .replace("redis-cli ", f"redis-cli -e -s {socket} ")
    )
    output("sh", "-ec", script)
    exec(blocks("protocol.md", "python").replace("clicks", model), {})
    status = client.status(model, wait=True)
    assert (status.learned, status.duplicates, status.rejected) == (7, 1, 0)
