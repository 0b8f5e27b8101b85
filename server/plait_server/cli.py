"""The `plait` command: arguments in, one line out for each failure that a user can mend."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module, metadata
from typing import Any

from pydantic import ByteSize, ValidationError

from plait_server.settings import InspectSettings, RunSettings, ServeSettings, Settings

_SOURCE = "a model file or folder, or hf:OWNER/REPO[/FILE][@REVISION]"
_SOURCES = f"{_SOURCE}; a folder of models; or NAME=SOURCE (default: the examples)"
_FEEDS = "a .npy, .npz or .json file; NAME=FILE says which input a lone array is for"

_COMMANDS: dict[str, tuple[type[Settings], str]] = {
    "serve": (ServeSettings, "serve models over HTTP"),
    "run": (RunSettings, "run a model once, on feeds from files"),
    "inspect": (InspectSettings, "show what a model is and how it will run"),
    "build": (Settings, "fill the cache ahead of time"),
}


def main(argv: Sequence[str] | None = None) -> int:
    if os.getpid() == 1:  # as in a container, where a signal without a handler is ignored
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    name, arguments = _parse(sys.argv[1:] if argv is None else argv)
    kind, _ = _COMMANDS[name]
    try:
        settings = kind(**{key: arguments.pop(key) for key in kind.model_fields.keys() & arguments})
    except ValidationError as error:
        fault = error.errors()[0]
        flag, variable = _spellings(str(fault["loc"][0]))
        cause = fault["msg"].removeprefix("Value error, ")
        return _fail(f"{flag} ({variable}) is {fault['input']!r}: {cause}", status=2)

    import plait  # after the arguments, so that --help is instant
    from plait_server.engine import configure_engine

    try:
        configure_engine(settings)
        import_module(f"plait_server.commands.{name}").main(settings, **arguments)
    except plait.PlaitError as error:
        return _fail(str(error))
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    parser = argparse.ArgumentParser(
        prog="plait", description="Build models into native code, and serve them."
    )
    parser.add_argument("--version", action="version", version=f"plait {metadata.version('plait')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (kind, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in ("serve", "build"):
            command.add_argument("sources", nargs="*", metavar="SOURCE", help=_SOURCES)
        else:
            command.add_argument("source", metavar="SOURCE", help=_SOURCE)
            command.add_argument("feeds", nargs="*", default=[], metavar="FEED", help=_FEEDS)
        _add_options(command, kind)
    if not argv or argv[0] not in _COMMANDS:
        parser.parse_args(argv or ["--help"])  # prints the help, the version or an error, and exits
    # Only a parser with no subcommands lets options stand between its arguments.
    return argv[0], vars(commands.choices[argv[0]].parse_intermixed_args(argv[1:]))


def _add_options(command: argparse.ArgumentParser, kind: type[Settings]) -> None:
    for name, field in kind.model_fields.items():
        flag, variable = _spellings(name)
        default = field.default
        shown = default.human_readable() if isinstance(default, ByteSize) else default
        text = f"{field.description}{f' (default: {shown})' if default else ''} [{variable}]"
        form: dict[str, Any] = {"metavar": field.title}
        if field.annotation is bool:
            form = {"action": argparse.BooleanOptionalAction}
        elif isinstance(default, list):
            form |= {"action": "extend", "type": lambda names: names.split(",")}
        command.add_argument(flag, default=argparse.SUPPRESS, help=text, **form)


def _spellings(option: str) -> tuple[str, str]:
    return f"--{option.replace('_', '-')}", f"PLAIT_{option.upper()}"


def _fail(message: str, status: int = 1) -> int:
    print(f"plait: error: {message}", file=sys.stderr)
    return status
