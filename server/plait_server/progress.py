"""Signs of life on standard error while a slow step runs."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from plait_server.logs import is_json, logger, printable


def say(text: str, end: str = "\n") -> None:
    if is_json():
        logger.info("%s", text)
    else:
        print(printable(text), end=end, file=sys.stderr, flush=True)


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Silent for the first second. A terminal gets one line that ticks, a log a line at times."""
    finished, began = threading.Event(), time.monotonic()
    on_terminal = sys.stderr.isatty() and not is_json()
    end, interval = ("\r", 1) if on_terminal else ("\n", 10)

    def tick() -> None:
        delay = 1
        while not finished.wait(delay):
            elapsed = time.monotonic() - began
            say(f"{activity} ... {elapsed:.0f} s", end)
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
