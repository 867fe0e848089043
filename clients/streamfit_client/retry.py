"""Pauses between attempts."""

import random
import time


class Backoff:
    """Pauses that double, with jitter, until `timeout` seconds have passed."""

    def __init__(self, timeout: float, first: float = 0.005, longest: float = 0.5) -> None:
        self._deadline = time.monotonic() + timeout
        self._pause = first
        self._longest = longest

    def next_pause(self, at_least: float = 0.0) -> float | None:
        """None once the time is up."""
        left = self._deadline - time.monotonic()
        pause, self._pause = self._pause, min(2 * self._pause, self._longest)
        return min(max(pause * random.uniform(0.7, 1.0), at_least), left) if left > 0 else None

    def sleep(self) -> bool:
        """Take the next pause, or return False if the time is up."""
        if (pause := self.next_pause()) is None:
            return False
        time.sleep(pause)
        return True
