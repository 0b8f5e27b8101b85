import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait.cache.memory import MemoryCache


def test_the_least_recently_used_goes_when_there_are_too_many():
    cache = MemoryCache(2, 100, len)
    for key in "abac":
        cache.get(key, key.upper)
    assert cache.values() == ["A", "C"]
    stats = cache.stats()
    assert (stats.hits, stats.misses, stats.evictions, stats.entries, stats.bytes) == (
        1,
        3,
        1,
        2,
        2,
    )


def test_bytes_are_bounded_too():
    cache = MemoryCache(100, 10, len)
    for key in ("aaaa", "bbbb", "cccc"):
        cache.get(key, key.upper)
    assert cache.values() == ["BBBB", "CCCC"]


@pytest.mark.parametrize("fails", [False, True])
def test_callers_that_miss_together_share_one_attempt(fails):
    cache, attempts, release = MemoryCache(4, 100, len), [], threading.Event()

    def make():
        attempts.append(1)
        release.wait()
        if fails:
            raise KeyError("broken")
        return "made"

    with ThreadPoolExecutor(6) as pool:
        results = [pool.submit(cache.get, "key", make) for _ in range(6)]
        while cache.stats().hits < 5:
            release.wait(0.001)
        release.set()
    assert len(attempts) == 1
    assert {repr(result.exception() or result.result()) for result in results} == {
        "KeyError('broken')" if fails else "'made'"
    }
    assert cache.get("key", lambda: "again") == ("again" if fails else "made")
