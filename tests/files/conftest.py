import pytest

from tests.files.reading import read_path


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_path(tmp_path / name, **options)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("streamfit.files.source.BLOCK_BYTES", 1000)
