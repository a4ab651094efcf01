"""Waiting on conditions."""

import inspect
import time

# Generous, because it is reached only by a failing test or on a very busy machine.
PATIENCE = 20


def wait_until(condition, what=None, timeout=PATIENCE, ignoring=()):
    """Polls until `condition()` is true, and returns its value. Exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while True:
        try:
            last = condition()
            if last:
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            what = what or inspect.getsource(condition).strip()
            raise AssertionError(f"waited {timeout} s for: {what} (last result: {last!r})")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
