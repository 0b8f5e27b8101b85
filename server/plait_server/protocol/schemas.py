"""What requests and replies hold. These classes check requests and describe both in OpenAPI."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from plait_server.protocol.datatypes import DTYPES

MAX_RANK = 32
MAX_ID_LENGTH = 1024

Datatype = Annotated[str, Field(json_schema_extra={"enum": list(DTYPES)})]
Dim = Annotated[int, Field(ge=0, lt=2**63)]
Shape = Annotated[list[Dim], Field(max_length=MAX_RANK)]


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


class InferRequest(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = Field(
        default=None, max_length=MAX_ID_LENGTH, description="Echoed in the reply."
    )
    inputs: list[RequestInput]
    outputs: list[RequestOutput] | None = Field(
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
    version: str
    state: Literal["READY"]


class Error(BaseModel):
    error: str
