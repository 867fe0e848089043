from tests.store.fixtures import catalog, pool, worker  # noqa: F401
