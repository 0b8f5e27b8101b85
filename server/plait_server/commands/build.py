"""`plait build`."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import plait
from plait_server.layout import Layout
from plait_server.loading import make_ready, open_version
from plait_server.protocol.signature import tensors_of
from plait_server.served import ServedModel
from plait_server.settings import Settings
from plait_server.sources import find_sources
from plait_server.warmup import warm_up_feeds


def main(settings: Settings, sources: Sequence[str]) -> None:
    for layout in map(Layout.of, find_sources(sources)):
        for version in layout.versions:
            _build(open_version(layout, version, settings), layout)


def _build(model: ServedModel, layout: Layout) -> None:
    title = model.name if model.version == "1" else f"{model.name} version {model.version}"
    open_ranks = [spec.name for spec in model.program.inputs if spec.shape is None]
    if open_ranks and not model.config.warmup:
        print(
            f"Skipped {title}: {open_ranks[0]!r} declares no rank. "
            "`plait run` on real feeds fills the cache for it."
        )
        return
    began, before = time.perf_counter(), plait.cache_stats()["kernel"].created
    make_ready(model, layout)
    compiled = plait.cache_stats()["kernel"].created - before
    print(f"Built {title} in {time.perf_counter() - began:.1f} s; kernels compiled: {compiled}")
    if model.interpreter.precision != "float32":
        print(*_error_report(model, layout), sep="\n")


def _error_report(model: ServedModel, layout: Layout) -> Iterator[str]:
    coarse = model.interpreter
    exact = plait.Interpreter(model.program, coarse.threads, coarse.place)
    errors: dict[str, list[float]] = {}
    for feeds in warm_up_feeds(model, layout.folder):
        results = _tensors(coarse.run(feeds, model.default_fetch))
        for name, expected in _tensors(exact.run(feeds, model.default_fetch)).items():
            errors.setdefault(name, []).append(_relative_error(results.get(name), expected))
    if not errors:
        yield (
            f"  The error of {coarse.precision} is unknown: "
            "add a request.json or warm-up inputs to the model's folder."
        )
    for name, found in errors.items():
        worst = np.max(found)
        yield f"  {name}: relative L2 error of {coarse.precision} against float32: {worst:.1e}"


def _tensors(results: dict[str, Any]) -> dict[str, Any]:
    return dict(pair for name, value in results.items() for pair in tensors_of(name, value))


def _relative_error(actual: Any, expected: Any) -> float:
    """Infinite if the shapes differ. For text, the share of elements that do."""
    if actual is None or actual.shape != expected.shape:
        return np.inf
    if expected.dtype.hasobject:
        return float(np.mean(actual != expected)) if expected.size else 0.0
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    difference = np.linalg.norm(actual[~is_same] - expected[~is_same])
    scale = np.linalg.norm(expected[np.isfinite(expected)])
    return float(difference / scale) if scale else np.inf if difference else 0.0
