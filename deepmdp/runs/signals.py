"""Stop requests that wait for a safe moment."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def deferred(*others: signal.Signals) -> Iterator[list[int]]:
    """Collect requests to stop, and `others`, in a list instead of acting on them. A second Ctrl-C acts at once."""
    numbers = [signal.SIGINT, signal.SIGTERM, *others]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, a closed terminal means nothing.
        numbers.append(signal.SIGHUP)
    received: list[int] = []

    def record(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, record))
        yield received
