"""A line now and then, so that a long dry run is not silent."""

import sys
import time

_SECONDS = 5
_due = _last_called = 0.0


def show(doing: str) -> None:
    global _due, _last_called
    now = time.monotonic()
    if now - _last_called > 2 * _SECONDS:  # it was the user's own code that took the time
        _due = now + _SECONDS
    elif now > _due:
        _due = now + _SECONDS
        print(f"trainfit: following {doing}", file=sys.stderr)
    _last_called = now
