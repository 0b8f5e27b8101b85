"""The options of each command. Each is a flag, and a variable that starts with `PLAIT_`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


def _spelled_right(place: str) -> str:
    """Whether the device exists is for the process that will use it to find out."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", place):
        raise ValueError("a place is cpu, cuda, cuda:N or auto")
    return place


Place = Annotated[str, AfterValidator(_spelled_right)]
Precision = Literal["float32", "tf32", "bfloat16"]


class Settings(BaseSettings):
    """A field's title is the placeholder for its value in `--help`."""

    model_config = SettingsConfigDict(env_prefix="PLAIT_", env_ignore_empty=True, defer_build=True)

    cache_dir: Path | None = Field(
        None, title="DIR", description="where compiled kernels, builds and packed weights are kept"
    )
    threads: PositiveInt | None = Field(
        None, title="N", description="threads that run models (default: the cores allowed)"
    )
    place: Place | None = Field(
        None, title="PLACE", description="cpu or cuda:N (default: the best there is)"
    )
    precision: Precision = Field(
        "float32", title="NAME", description="float32, or the faster and coarser tf32 or bfloat16"
    )
    max_request_memory: ByteSize | None = Field(
        None, title="SIZE", description="the most memory that one request's run may need"
    )
    refresh: bool = Field(
        False, description="ask the hub for the newest hf: files, even if some are on disk"
    )


class ServeSettings(Settings):
    host: str = Field("127.0.0.1", title="ADDRESS", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, title="N", description="0 picks a free port")
    workers: int = Field(
        1, ge=1, le=256, title="N", description="processes that share the port and the threads"
    )
    worker_timeout: PositiveInt = Field(
        60, title="N", description="seconds of silence after which a worker is replaced"
    )
    allow_inspect: bool = Field(
        False, description="let clients feed and fetch inner values, and so read the weights"
    )
    allow_control: bool = Field(False, description="let clients load and unload the given models")
    watch: bool = Field(False, description="load, reload and unload models as their files change")
    strict_readiness: bool = Field(
        False, description="report the server as not ready while any model has failed to load"
    )
    max_body_size: ByteSize = Field(
        ByteSize(128 * 2**20), title="SIZE", description="the largest request, such as 1GiB"
    )
    max_queue_size: PositiveInt = Field(
        1024, title="N", description="requests for one model that a worker holds at once"
    )
    max_queue_bytes: ByteSize = Field(
        ByteSize(2**30), title="SIZE", description="request bodies that a worker holds at once"
    )
    drain_seconds: int = Field(
        20, ge=0, title="N", description="how long requests in flight get after SIGTERM"
    )
    api_key: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split)] = Field(
        [], title="KEY,...", description="clients must send one of these keys"
    )
    api_key_file: Path | None = Field(None, title="FILE", description="more keys, one on each line")
    tls_cert: Path | None = Field(
        None, title="FILE", description="serve HTTPS with this PEM certificate chain"
    )
    tls_key: Path | None = Field(
        None, title="FILE", description="its private key, if that is in a file of its own"
    )
    log_format: Literal["text", "json"] = Field("text", title="FORMAT", description="text or json")
    access_log: bool = Field(False, description="log every request, and not only failures")

    @property
    def needs_key(self) -> bool:
        return bool(self.api_key or self.api_key_file)

    @property
    def can_change_models(self) -> bool:
        return self.allow_control or self.watch


class RunSettings(Settings):
    fetch: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field(
        [], title="NAME,...", description="outputs or inner values to give (default: all outputs)"
    )
    output: Path | None = Field(
        None, title="FILE.npz", description="save the results instead of printing them"
    )


class InspectSettings(Settings):
    dot: Path | None = Field(None, title="FILE", description="also write the steps for Graphviz")
