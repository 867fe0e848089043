"""Running and windowed metrics, their history, and the alerts that follow from them."""

from streamfit.metrics.monitor import Monitor
from streamfit.metrics.outcomes import Outcomes

__all__ = ["Monitor", "Outcomes"]
