"""One spell of load from wrk, and what else happens to the server meanwhile."""

import contextlib
import itertools
import json
import random
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from benchmarks.serving.servers import HOST, Running
from benchmarks.soak.exchanges import Exchange, call

_DISCONNECT_SECONDS = 0.1
_PROBE_SECONDS = 1
_RELOAD_SECONDS = 15


@dataclass
class Spell:
    """`counts` has the replies by label. `events` has what was done beside them."""

    seconds: float = 0
    cpu_seconds: float = 0
    counts: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    resident_bytes: list[int] = field(default_factory=list)
    probe_seconds: list[float] = field(default_factory=list)

    def rate(self, *labels: str) -> float:
        return sum(self.counts[label] for label in labels or self.counts) / self.seconds


def drive(
    server: Running, exchanges: Sequence[Exchange], clients: int, seconds: int, rate: float = 0
) -> Spell:
    """With no `rate`, each client sends its next request as soon as it has a reply."""
    with NamedTemporaryFile() as file:
        for each in exchanges:
            for part in (each.label.encode(), each.request, each.reply):
                file.write(b"%d\n%b" % (len(part), part))
        file.flush()
        options = ["-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=60s"]
        script = ["-s", str(Path(__file__).with_name("check.lua")), f"http://{HOST}:{server.port}"]
        command = ["wrk", *options, *script, "--", file.name, *([str(rate)] if rate else [])]
        before = server.cpu_seconds()
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    elapsed, counts = json.loads(output.splitlines()[-1])
    return Spell(elapsed, server.cpu_seconds() - before, +Counter(counts))


def overload(
    server: Running,
    exchanges: Sequence[Exchange],
    models: Sequence[str],
    clients: int,
    seconds: int,
    rate: float,
) -> Spell:
    """`drive`, while models are reloaded, clients leave, and health and memory are watched."""
    beside, dice, turns = Spell(), random.Random(0), itertools.cycle(models)

    def disconnect() -> None:
        request = dice.choice(exchanges).request
        with socket.create_connection((HOST, server.port), timeout=60) as connection:
            connection.sendall(request[: dice.choice([len(request), len(request) // 2])])
        beside.events["disconnects"] += 1

    def reload() -> None:
        status = call(server.port, "POST", f"/v2/repository/models/{next(turns)}/load")
        beside.events["reloads"] += 1
        beside.counts["failed reload"] += status != 200

    def probe() -> None:
        for route in ("/v2/health/ready", "/metrics"):
            started = time.perf_counter()
            beside.counts["failed probe"] += call(server.port, "GET", route) != 200
            beside.probe_seconds.append(time.perf_counter() - started)
        beside.resident_bytes.append(server.resident_bytes())

    def repeat(action: Callable[[], None], interval: float) -> None:
        while True:
            try:
                action()
            except OSError:
                beside.counts[f"failed {action.__name__}"] += 1
            with contextlib.suppress(TimeoutError):
                load.exception(interval)
                return

    with ThreadPoolExecutor(4) as pool:
        load = pool.submit(drive, server, exchanges, clients, seconds, rate)
        intervals = _DISCONNECT_SECONDS, _RELOAD_SECONDS, _PROBE_SECONDS
        list(pool.map(repeat, (disconnect, reload, probe), intervals))
    spell = load.result()
    counts = spell.counts + beside.counts
    return replace(beside, seconds=spell.seconds, cpu_seconds=spell.cpu_seconds, counts=counts)
