"""What the replies about a server and its models hold."""

from typing import Any, Literal

from pydantic import BaseModel, Field

State = Literal["READY", "LOADING", "UNAVAILABLE"]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int] = Field(description="-1 stands for a dynamic dim.")
    parameters: dict[str, Any] | None = Field(
        default=None, description="`labels` of the last axis; `kind`, if a sequence or an optional."
    )


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class IndexEntry(BaseModel):
    name: str
    version: str | None = None
    state: State
    reason: str | None = Field(
        default=None, description="Why it is unavailable, or why its last reload failed."
    )


class Error(BaseModel):
    error: str
