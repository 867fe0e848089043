import time


def wait_until(condition, timeout=30.0, *, ignoring=(), interval=0.01):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except ignoring as error:
            last = error
        assert time.monotonic() < deadline, f"still {last!r} after {timeout} s"
        time.sleep(interval)
