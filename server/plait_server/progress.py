"""What goes to standard error: the log, and signs of life while a slow step runs."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Silent for the first second. A terminal gets one line that ticks, a log a line at times."""
    finished, began = threading.Event(), time.monotonic()
    on_terminal = sys.stderr.isatty()
    end, interval = ("\r", 1) if on_terminal else ("\n", 10)

    def tick() -> None:
        delay = 1
        while not finished.wait(delay):
            elapsed = time.monotonic() - began
            print(f"{activity} ... {elapsed:.0f} s", end=end, file=sys.stderr, flush=True)
            delay = interval
        if on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
