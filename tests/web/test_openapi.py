import subprocess
import sys

# A schema can't say which labels suit a model's task, or which keys of a spec go together. And bodies are
# read as the stream's entries are, so a list with one bad sample, or a number for a list, is no 4xx.
NOT_EXPRESSIBLE = "positive_data_acceptance,negative_data_rejection"


def test_every_operation_is_described(http):
    document = http.get("/openapi.json").json()
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    assert len(operations) == 21
    assert all(
        operation["description"] and "content" in operation["responses"]["200"] for operation in operations
    )
    assert "HTTPValidationError" not in document["components"]["schemas"]


def test_schemathesis_finds_nothing(http, tmp_path):
    http.put("/v1/models/clicks")
    options = ["--exclude-checks", NOT_EXPRESSIBLE, "--max-examples", "10", "--seed", "1", "--no-color"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{http.base_url}/openapi.json", *options]
    run = subprocess.run(
        [*command, "--phases", "examples,fuzzing"], cwd=tmp_path, capture_output=True, timeout=240
    )
    assert run.returncode == 0, run.stdout.decode()[-6000:]
