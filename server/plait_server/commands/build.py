"""`plait build`."""

import time
from collections.abc import Sequence

import plait
from plait_server.progress import progress
from plait_server.settings import Settings
from plait_server.sources import find_sources


def main(settings: Settings, sources: Sequence[str]) -> None:
    for source in find_sources(sources):
        program = source.load(settings.refresh)
        if open_ranks := [spec.name for spec in program.inputs if spec.shape is None]:
            print(
                f"Skipped {source.name}: {open_ranks[0]!r} declares no rank. "
                "`plait run` on real feeds fills the cache for it."
            )
            continue
        began, before = time.perf_counter(), plait.cache_stats()["kernel"].created
        with progress(f"Building {source.name}"):
            plait.Interpreter(program, threads=settings.threads).prepare()
        compiled = plait.cache_stats()["kernel"].created - before
        seconds = time.perf_counter() - began
        print(f"Built {source.name} in {seconds:.1f} s; kernels compiled: {compiled}")
