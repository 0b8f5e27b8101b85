"""Reads the files that a model is made of."""

from pathlib import Path


def read_file(path: Path) -> bytes:
    """The content of a model or data file. Raises `OSError` or `ValueError`."""
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull` to get the real file")
    return content


def read_beside(folder: Path, name: str) -> bytes:
    """The content of a file that a model names, and which must lie in the model's folder."""
    try:
        if not _stays_inside(folder, Path(name)):
            raise ValueError("it is outside the model's folder")
    except RuntimeError as error:  # Links that form a loop.
        raise ValueError(str(error)) from error
    return read_file(folder / name)


def _stays_inside(folder: Path, relative: Path) -> bool:
    if relative.is_absolute() or ".." in relative.parts:
        return False
    folder = folder.resolve()
    allowed = [folder]
    # In the hub's cache, CACHE/models--NAME/snapshots/... holds links to a folder of blobs.
    for parent in folder.parents:
        if parent.name == "snapshots" and parent.parent.name.startswith("models--"):
            allowed += [parent.parent / "blobs", parent.parent.parent / "blobs"]
    return any(map((folder / relative).resolve().is_relative_to, allowed))
