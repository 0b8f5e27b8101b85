"""Fetches and makes model files, once, in a cache outside the repository."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import hf_hub_download

CACHE = Path(os.environ.get("PLAIT_ZOO_DIR", "~/.cache/plait-zoo")).expanduser()


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder that `make` writes. It appears in the cache whole or not at all."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, name)
            make(draft)
            if not path.exists():
                draft.rename(path)
    return path


def hub_file(repository: str, file: str) -> Path:
    return Path(hf_hub_download(repository, file))


def _install(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, *arguments]
    subprocess.run(command, check=True)


def package_file(requirement: str, file: str) -> Path:
    """A file that a pinned package ships. The package is never imported."""
    name = requirement.replace("==", "-")
    return cached(name, lambda folder: _install(folder, "--no-deps", requirement)) / file


def run_with(requirements: list[str], script: Path, *arguments: object) -> None:
    """Run a script that sees only these packages, which may conflict with ours."""
    name = "+".join(requirement.replace("==", "-") for requirement in requirements)
    folder = cached(name, lambda folder: _install(folder, *requirements))
    command = [sys.executable, "-S", "-P", script, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)
