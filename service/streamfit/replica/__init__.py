"""Models in this process that follow their checkpoints."""

from streamfit.replica.follower import Follower
from streamfit.replica.pool import ReplicaPool
from streamfit.replica.replica import Replica

__all__ = ["Follower", "Replica", "ReplicaPool"]
