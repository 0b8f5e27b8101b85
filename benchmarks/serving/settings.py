"""Each server, and the settings among which its best is found."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx

from benchmarks.serving import environments
from benchmarks.serving.servers import HOST, Launch, Setting
from benchmarks.serving.workloads import Workload
from plait import usable_cores

CORES = usable_cores()

_PEERS = Path(__file__).with_name("peers")
_TRITON_TYPES = {onnx.TensorProto.FLOAT: "TYPE_FP32", onnx.TensorProto.INT64: "TYPE_INT64"}


@dataclass(frozen=True)
class Server:
    """A server with no settings for a workload sits it out."""

    title: str
    settings: Callable[[Workload], list[Setting]]
    is_peer: bool = True


def _plait(model: Path, port: int, _: Path, *, options: tuple[object, ...] = ()) -> Launch:
    serve = [sys.executable, "-m", "plait_server", "serve", f"model={model}"]
    return [*serve, "--host", HOST, "--port", port, *options], {}


def _peer_variables(model: Path, threads: int) -> dict[str, object]:
    return {"PEER_MODEL": model, "PEER_THREADS": threads, "ORT_DISABLE_TELEMETRY": 1}


def _triton(
    model: Path, port: int, folder: Path, *, instances: int, threads: int, batching: bool
) -> Launch:
    environment = environments.triton()
    home, repository = environment / environments.TRITON, folder / "models"
    (repository / "model" / "1").mkdir(parents=True)
    shutil.copy(_PEERS / "triton_model.py", repository / "model" / "1" / "model.py")
    (repository / "model" / "config.pbtxt").write_text(_triton_config(model, instances, batching))
    command = [
        home / "bin" / "tritonserver",
        f"--model-repository={repository}",
        f"--backend-directory={home / 'backends'}",
        f"--http-address={HOST}",
        f"--http-port={port}",
        f"--http-thread-count={CORES}",
        "--allow-grpc=false",
        "--allow-metrics=false",
        "--disable-auto-complete-config",
        "--exit-timeout-secs=0",
        "--log-info=false",
    ]
    return command, _peer_variables(model, threads) | {
        "PEER_PATH": f"{_PEERS}:{environment / environments.SITE_PACKAGES}",
        **environments.embedding_variables(),
    }


def _triton_config(model: Path, instances: int, batching: bool) -> str:
    graph = onnx.load(model, load_external_data=False).graph
    lines = ['backend: "python"', f"instance_group {{ count: {instances} kind: KIND_CPU }}"]
    if batching:
        lines += ["max_batch_size: 64", "dynamic_batching {}"]
    for role, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            dims = [dim.dim_value or -1 for dim in tensor.shape.dim][batching:]
            kind = _TRITON_TYPES[tensor.elem_type]
            lines.append(f'{role} {{ name: "{value.name}" data_type: {kind} dims: {dims} }}')
    return "\n".join(lines)


def _uvicorn(
    model: Path, port: int, _: Path, *, peer: str, workers: int, threads: int, pool: int
) -> Launch:
    python = getattr(environments, peer)() / "bin" / "python"
    command = [python, "-m", "uvicorn", f"{peer}_app:app", "--app-dir", _PEERS]
    command += ["--host", HOST, "--port", port, "--workers", workers, "--log-level", "warning"]
    command += ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]
    # A worker that is busy with a model answers its supervisor's ping late.
    command += ["--timeout-worker-healthcheck", 60]
    return command, _peer_variables(model, threads) | {"PEER_POOL": pool}


def _triton_settings(workload: Workload) -> list[Setting]:
    if workload.is_light:
        choices = [(1, 1, True), (CORES, 1, True), (1, 1, False)]
    else:
        choices = [(CORES, 1, False), (CORES, 1, True)]
        choices += [(1, CORES, False)] if 1 in workload.clients else []
    return [
        Setting(
            f"instances {instances}, threads {threads}{', batching' * batching}",
            partial(_triton, instances=instances, threads=threads, batching=batching),
        )
        for instances, threads, batching in dict.fromkeys(choices)
    ]


def _uvicorn_setting(peer: str, workers: int, threads: int, pool: int = 0) -> Setting:
    label = f"workers {workers}, threads {threads}{f', pool {pool}' * bool(pool)}"
    return Setting(label, partial(_uvicorn, peer=peer, workers=workers, threads=threads, pool=pool))


def _fastapi_settings(workload: Workload) -> list[Setting]:
    setting = partial(_uvicorn_setting, "fastapi")
    if workload.is_light:
        return [setting(CORES, 1), setting(1, 1)]
    alone = [setting(1, CORES)] if 1 in workload.clients else []
    return [setting(CORES, 1), setting(1, 1, pool=CORES), *alone]


def _kserve_settings(workload: Workload) -> list[Setting]:
    setting = partial(_uvicorn_setting, "kserve")
    alone = [setting(1, 1 if workload.is_light else CORES)] if 1 in workload.clients else []
    return [setting(CORES, 1), *alone]


def _plait_workers_settings(workload: Workload) -> list[Setting]:
    setting = Setting(f"--workers {CORES}", partial(_plait, options=("--workers", CORES)))
    return [setting] if workload.is_light else []


SERVERS = {
    "plait": Server("Plait", lambda _: [Setting("defaults", _plait)], is_peer=False),
    "plait-workers": Server("Plait, several workers", _plait_workers_settings, is_peer=False),
    "triton": Server("Triton, Python backend", _triton_settings),
    "fastapi": Server("FastAPI + onnxruntime", _fastapi_settings),
    "kserve": Server("KServe + onnxruntime", _kserve_settings),
}
