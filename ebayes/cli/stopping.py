"""Ctrl-C and SIGTERM, put off until the rows in hand are written and learnt."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

SIGNALS = [signal.SIGINT, signal.SIGTERM]
SIGNALS += [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


def stop(number: int, frame: Any = None) -> None:
    raise Stopped(number)


@contextmanager
def handling(handler: Callable[[int, Any], None]) -> Iterator[None]:
    heeded = [number for number in SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Gives the signals received so far. A second one does not wait."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received:
            stop(number)
        received.append(number)

    with handling(note):
        yield received
