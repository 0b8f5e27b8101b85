"""What infer requests and replies hold. These classes check requests and describe both."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from plait_server.protocol.datatypes import DTYPES
from plait_server.protocol.limits import MAX_ID_LENGTH, MAX_RANK

Datatype = Annotated[str, Field(json_schema_extra={"enum": list(DTYPES)})]
Dim = Annotated[int, Field(ge=0, lt=2**63)]
Shape = Annotated[list[Dim], Field(max_length=MAX_RANK, fail_fast=True)]


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = Field(
        default=None,
        description="How many of the bytes after the JSON are this tensor's; replaces `data`.",
    )


class RequestInput(BaseModel):
    name: str
    shape: Shape
    datatype: Datatype
    data: Any = Field(
        default=None,
        description="The elements in row-major order, flat or nested.",
        json_schema_extra={"type": "array", "items": {}},
    )
    parameters: InputParameters | None = None


class OutputParameters(BaseModel):
    # Triton's other options change what an output means, so they must not be passed over.
    model_config = ConfigDict(extra="allow")

    binary_data: bool | None = Field(
        default=None, description="Send this output as bytes after the JSON."
    )
    classification: int = Field(
        default=0,
        ge=0,
        lt=2**64,
        description="Give this many of the highest scores instead, as `score:index[:label]`.",
    )


class RequestOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(BaseModel):
    binary_data_output: bool = Field(default=False, description="The default for `binary_data`.")
    timeout: int = Field(
        default=0,
        ge=0,
        lt=2**64,
        description="Microseconds allowed for waiting and running; 0: no limit.",
    )
    priority: int = Field(
        default=0, ge=0, lt=2**64, description="1 starts soonest, then 2, and so on; 0 comes last."
    )


class InferRequest(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = Field(
        default=None, max_length=MAX_ID_LENGTH, description="Echoed in the reply."
    )
    inputs: list[RequestInput] = Field(fail_fast=True)
    outputs: Annotated[list[RequestOutput], Field(fail_fast=True)] | None = Field(
        default=None, description="By default, all of them."
    )
    parameters: RequestParameters | None = None


class ResponseOutput(BaseModel):
    name: str
    datatype: Datatype
    shape: Shape
    data: list[Any] | None = Field(
        default=None, description="The elements, flat, in row-major order."
    )
    parameters: InputParameters | None = None


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[ResponseOutput]
