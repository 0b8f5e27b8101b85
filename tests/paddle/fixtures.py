"""Programs that real Paddle wrote, with its answers. `making/make.py` makes them."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.paddle.making.runs import load_runs

_ARCHIVES = Path(__file__).with_name("fixtures")
NAMES = sorted(f"{p.parent.name}/{p.name.split('.')[0]}" for p in _ARCHIVES.glob("*/*.tar.xz"))


@dataclass(frozen=True)
class Fixture:
    """`labels` says what each output shows."""

    folder: Path
    feeds: list[dict]
    answers: list[dict]
    labels: dict[str, str]

    def output(self, label):
        return next(name for name, own in self.labels.items() if own == label)


def unpack(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(_ARCHIVES / f"{name}.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    labels = dict(line.split("\t") for line in (folder / "labels.txt").read_text().splitlines())
    runs = (load_runs(folder / file) for file in ("feeds.npz", "outputs.npz"))
    return Fixture(folder, *runs, labels)


def differences(actual, expected):
    """For each output that is not Paddle's, why."""
    found = dict.fromkeys(actual.keys() ^ expected.keys(), "only one engine gives it")
    for name in actual.keys() & expected.keys():
        got, wanted = actual[name], expected[name]
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            found[name] = f"{got.dtype}{got.shape} is not {wanted.dtype}{wanted.shape}"
        elif not (
            np.allclose(got, wanted, 2e-5, 1e-5, equal_nan=True)
            if wanted.dtype.kind == "f"
            else np.array_equal(got, wanted)
        ):
            found[name] = f"{got.ravel()[:8]} is not {wanted.ravel()[:8]}"
    return found
