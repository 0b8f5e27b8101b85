"""The options of each command. Each is a flag, and a variable that starts with `PLAIT_`."""

from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


class Settings(BaseSettings):
    """A field's title is the placeholder for its value in `--help`."""

    model_config = SettingsConfigDict(env_prefix="PLAIT_", env_ignore_empty=True, defer_build=True)

    cache_dir: Path | None = Field(
        None, title="DIR", description="where compiled kernels, builds and packed weights are kept"
    )
    threads: PositiveInt | None = Field(
        None, title="N", description="threads that run models (default: the cores allowed)"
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
    allow_inspect: bool = Field(
        False, description="let clients feed and fetch inner values, and so read the weights"
    )
    max_body_size: ByteSize = Field(
        ByteSize(128 * 2**20), title="SIZE", description="the largest request, such as 1GiB"
    )


class RunSettings(Settings):
    fetch: Annotated[list[str], NoDecode] = Field(
        [], title="NAME,...", description="outputs or inner values to give (default: all outputs)"
    )
    output: Path | None = Field(
        None, title="FILE.npz", description="save the results instead of printing them"
    )

    @field_validator("fetch", mode="before")
    @classmethod
    def _split(cls, names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class InspectSettings(Settings):
    dot: Path | None = Field(None, title="FILE", description="also write the steps for Graphviz")
