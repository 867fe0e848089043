import itertools
import re
import signal
import subprocess

import psutil
import pytest

from streamfit.cli.demo import two_gaussians
from streamfit.cli.watch import sparkline
from streamfit_client import Client
from tests.support import STREAMFIT, free_port, invoke_cli, run_cli


@pytest.fixture(scope="module")
def flipped(service):
    with Client(service.url) as client:
        client.create("watched")
        client.learn_many("watched", *map(list, zip(*itertools.islice(two_gaussians(), 10_200), strict=True)))
        return client.status("watched", wait=True)


def test_watch_shows_the_error_its_baselines_the_curve_and_the_alert(service, flipped):
    shown = service.invoke("watch", flipped.name, "--count", 2, "--interval", 0.05).stdout
    window = flipped.window
    errors = [f"{each.error:.2%}" for each in (window, window.baselines.mean, window.baselines.previous)]
    rows = [line.split() for line in shown.splitlines() if line.startswith("watched ")]
    assert [[row[1], *row[-3:]] for row in rows] == [["10,200", *errors]] * 2
    assert "watched: The log loss rose from" in shown
    assert re.search("latest +▁+[▂-█]", shown)


def test_watch_without_a_name_lists_every_model(service, flipped):
    assert re.search("^watched +10,200", service.invoke("watch", "--count", 1).stdout, re.MULTILINE)


def test_watch_fails_at_once_on_an_unknown_model(service):
    result = service.invoke("watch", "mistyped")
    assert result.returncode == 1 and "mistyped" in result.stderr


def test_watch_fails_on_a_server_that_is_not_there(monkeypatch):
    monkeypatch.setattr("streamfit.cli.watch.PATIENCE_SECONDS", 0.1)
    url = f"http://127.0.0.1:{free_port()}"
    result = invoke_cli("watch", "--url", url)
    assert result.returncode == 1 and url in result.stderr


def test_a_long_sparkline_keeps_a_short_spike():
    assert sparkline([0.0] * 101 + [0.5] + [0.0] * 18) == "▁" * 33 + "█" + "▁" * 6


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    result = run_cli(
        "demo", "--once", "--rate", 10**6, "--port", free_port(), env={"TMPDIR": str(tmp_path)}, timeout=400
    )
    assert result.returncode == 0, result.stderr
    acts = re.split("The concept changes|Alert: The log loss rose|the alert has cleared", result.stdout)
    learning, jump, _, recovered = ([float(found) for found in re.findall(r"([\d.]+)%", act)] for act in acts)
    assert learning[0] > 10 > 1 > learning[-1] and jump[0] > 50 > 1 > recovered[-1]
    assert "20,000" in result.stdout
    assert list(tmp_path.glob("streamfit-demo-*")) == []


def test_ctrl_c_ends_the_demo_cleanly():
    command = [*STREAMFIT, "demo", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            assert "Each point is predicted" in demo.stdout.readline()
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(signal.SIGINT)
        messages = demo.communicate(timeout=60)[1]
    assert demo.returncode == 0 and "Traceback" not in messages
    assert psutil.wait_procs(children, 10)[1] == []
