"""Test your own producing code with no service: `pip install fakeredis pytest`, then `pytest` this file."""

import fakeredis
import pytest

from streamfit_client import InvalidSampleError, Producer
from streamfit_client.testing import fake_model, sent_samples


def report_orders(redis, orders):
    """The code under test. In production, `redis` is a URL."""
    with Producer(redis, "fraud") as producer:
        for order in orders:
            producer.send({"euros": order["cents"] / 100, "country": order["country"]}, order["outcome"])


@pytest.fixture
def redis():
    server = fakeredis.FakeRedis()
    fake_model(server, "fraud", classes=["paid", "chargeback"])
    return server


def test_an_order_becomes_a_sample(redis):
    report_orders(redis, [{"cents": 1250, "country": "NO", "outcome": "paid"}])
    assert sent_samples(redis, "fraud") == [{"features": {"euros": 12.5, "country": "NO"}, "label": "paid"}]


def test_an_unknown_outcome_is_refused(redis):
    with pytest.raises(InvalidSampleError, match="refunded"):
        report_orders(redis, [{"cents": 1, "country": "NO", "outcome": "refunded"}])
    assert sent_samples(redis, "fraud") == []
