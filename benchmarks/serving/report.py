"""The results as Markdown tables and as a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.serving.measure import Result
from benchmarks.serving.settings import SERVERS

_COLUMNS = (
    "clients",
    "server",
    "setting",
    "requests/s",
    "to the best peer",
    "p50 ms",
    "p99 ms",
    "CPU ms per request",
    "PSS MB",
)


def table(results: Sequence[Result]) -> Iterator[str]:
    yield _row(_COLUMNS)
    yield _row(["--:", "---", "---", *["--:"] * (len(_COLUMNS) - 3)])
    for result in sorted(results, key=lambda result: -result.clients):
        peers = [r.per_second for r in results if r.is_peer and r.clients == result.clients]
        yield _row(
            [
                str(result.clients),
                result.server,
                result.setting,
                f"{result.per_second:,.0f}",
                f"{result.per_second / max(peers):.2f}x" if any(peers) else "",
                *map(_figure, (result.p50_ms, result.p99_ms, result.cpu_ms)),
                f"{result.resident_mb:,.0f}",
            ]
        )


def plot(workloads: dict[str, list[Result]], path: Path) -> None:
    """A line for each server, through its loads. Each point is labelled with its clients."""
    figure = Figure(figsize=(max(4.5 * len(workloads), 8), 4.4), layout="constrained")
    panels = figure.subplots(1, len(workloads), squeeze=False)[0]
    lines = {}
    for axes, (name, results) in zip(panels, workloads.items(), strict=True):
        for index, server in enumerate(SERVERS.values()):
            own = sorted((r for r in results if r.server == server.title), key=lambda r: r.clients)
            if points := [(result.per_second, result.p50_ms) for result in own]:
                style = f"C{index}o{'--' if server.is_peer else '-'}"
                [lines[server.title]] = axes.plot(*zip(*points, strict=True), style)
            for result, point in zip(own, points, strict=True):
                axes.annotate(
                    str(result.clients), point, (5, -8), textcoords="offset points", size=7
                )
        axes.set(title=name, xlabel="requests per second", ylabel="median latency, ms")
        axes.set(yscale="log", xlim=(0, axes.get_xlim()[1] * 1.05))
        axes.locator_params("x", nbins=5)
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=120)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
