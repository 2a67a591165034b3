"""Turn Ctrl-C and SIGTERM into a request that the loop answers at a safe point."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

ECHO_SECONDS = 0.5  # `timeout` and shells deliver one signal twice: to us, and to our group


@contextmanager
def deferred(request: Callable[[int], None]) -> Iterator[None]:
    """The first signal calls `request`. A second one interrupts at once, in case of a hang."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first: list[float] = []

    def handle(number: int, frame: Any) -> None:
        if not first:
            first.append(time.monotonic())
            request(number)
        elif time.monotonic() - first[0] > ECHO_SECONDS:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def orderly_exit() -> Iterator[None]:
    """Unless the program handles SIGTERM itself, let it end through `with` blocks and `atexit`."""

    def leave(number: int, frame: Any) -> None:
        raise SystemExit(128 + number)

    def replace(old: Any, new: Any) -> None:
        main = threading.current_thread() is threading.main_thread()
        if main and signal.getsignal(signal.SIGTERM) is old:
            signal.signal(signal.SIGTERM, new)

    replace(signal.SIG_DFL, leave)
    try:
        yield
    finally:
        replace(leave, signal.SIG_DFL)


@contextmanager
def held() -> Iterator[None]:
    """A signal that comes inside the block reaches the program's own handler after it."""
    numbers: list[int] = []
    try:
        with deferred(numbers.append):
            yield
    finally:
        for number in numbers:
            signal.raise_signal(number)
