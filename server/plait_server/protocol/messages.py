"""An infer request once it is decoded, and a reply once it is encoded."""

import msgspec

from plait_server.protocol.datatypes import Array


class Request(msgspec.Struct, gc=False):
    """`outputs` says, for each one asked for, whether it goes back as bytes. Empty means all.

    `classes` holds, for the outputs that are to be ranked, how many scores to give.
    """

    tensors: dict[str, Array]
    outputs: dict[str, bool] = msgspec.field(default_factory=dict)
    binary_by_default: bool = False
    id: str | None = None
    timeout: float | None = None
    priority: int = 0
    classes: dict[str, int] | None = None


class Reply(msgspec.Struct, gc=False):
    """The JSON, and the binary tensors that follow it as views of the results."""

    json: bytes
    blobs: list[bytes | memoryview]
