import contextlib

import pytest

from streamfit.replica import ReplicaPool
from streamfit.store.catalog import Catalog
from tests.store.support import working


@pytest.fixture
def catalog(redis_url):
    with contextlib.closing(Catalog(redis_url)) as opened:
        yield opened


@pytest.fixture
def pool(catalog):
    with contextlib.closing(ReplicaPool(catalog)) as opened:
        yield opened


@pytest.fixture
def worker(redis_url):
    with working(redis_url):
        yield
