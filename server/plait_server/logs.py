"""The server's log: one record to a line, as text or JSON. Users' text cannot start a line."""

import json
import logging
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

REQUEST_ID = "plait.request_id"
"""In an ASGI scope: the `id` of an infer request, once its body has been read."""

_LONGEST_FIELD = 1024

logger = logging.getLogger("plait.server")


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)


def is_json() -> bool:
    return any(isinstance(each.formatter, _JsonFormatter) for each in logging.root.handlers)


def fields(**values: object) -> dict[str, object]:
    """The `extra` of a record that has these fields."""
    return {"fields": values}


def about(scope: Mapping[str, Any], **more: object) -> dict[str, object]:
    """The `extra` of a record about a request. Its `id` outranks its X-Request-ID header."""
    header = dict(scope["headers"]).get(b"x-request-id", b"").decode("latin-1")
    identity = {
        "request_id": scope.get(REQUEST_ID) or header,
        "method": scope["method"],
        "path": scope["path"],
    }
    return fields(**{key: text[:_LONGEST_FIELD] for key, text in identity.items() if text}, **more)


def printable(text: str) -> str:
    """With line breaks, terminal controls and the like written as escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = f"{self.formatTime(record)} {record.levelname} {record.name}: {record.getMessage()}"
        pairs = (f" {key}={json.dumps(value)}" for key, value in _fields_of(record).items())
        lines = [head + "".join(pairs), *_traceback_of(record).splitlines()]
        return "\n    ".join(map(printable, lines))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **_fields_of(record),
        }
        if trace := _traceback_of(record):
            entry["traceback"] = trace
        return json.dumps(entry)


def _fields_of(record: logging.LogRecord) -> dict[str, object]:
    return getattr(record, "fields", {})


def _traceback_of(record: logging.LogRecord) -> str:
    return "".join(traceback.format_exception(*record.exc_info)) if record.exc_info else ""
