"""Tells Paddle's files apart by their names, without parsing them."""

from collections.abc import Iterable
from pathlib import Path

WEIGHTS_SUFFIX = ".pdiparams"
HOW_TO_EXPORT = "export the model with paddle.jit.save or paddle.static.save_inference_model"
IS_CHECKPOINT = f"is a training checkpoint, a pickle that Plait never opens; {HOW_TO_EXPORT}"

_GRAPH_SUFFIXES = (".json", ".pdmodel")
_CHECKPOINT_SUFFIXES = (".pdparams", ".pdopt")
_JSON_HEAD_BYTES = 256


def is_graph_file(path: Path) -> bool:
    """A model's folder holds other JSON files too."""
    if not path.is_file():
        return False
    if path.suffix.lower() != ".json":
        is_named = path.suffix.lower() == ".pdmodel" or path.name == "__model__"
        return is_named or (path.name == "model" and path.with_name("params").is_file())
    if path.with_suffix(WEIGHTS_SUFFIX).is_file():
        return True
    with path.open("rb") as file:
        return b'"base_code"' in file.read(_JSON_HEAD_BYTES)


def without_twins(paths: Iterable[Path]) -> list[Path]:
    """One export may be there in both dialects. The newer stands for it."""
    paths = list(paths)
    return [p for p in paths if p.suffix != ".pdmodel" or p.with_suffix(".json") not in paths]


def graph_file_for(path: Path) -> Path:
    """The graph file that a prefix or a weights file stands for. Any other path is kept."""
    if path.exists() and path.suffix != WEIGHTS_SUFFIX:
        return path
    prefix = str(path).removesuffix(WEIGHTS_SUFFIX)
    return next(filter(is_graph_file, (Path(prefix + end) for end in _GRAPH_SUFFIXES)), path)


def combined_weights_file(graph: Path) -> Path | None:
    """None for a 1.x folder that has a file for each weight."""
    if graph.suffix:
        return graph.with_suffix(WEIGHTS_SUFFIX)
    return next(filter(Path.is_file, map(graph.with_name, ("__params__", "params"))), None)


def refuse_weights_alone(path: Path) -> None:
    """Raise if a file, folder or prefix with no graph is one that a Paddle user may well give."""
    suffixes = (WEIGHTS_SUFFIX, *_CHECKPOINT_SUFFIXES)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    if not path.exists():
        files = [Path(f"{path}{suffix}") for suffix in suffixes]
    for file in filter(Path.is_file, files):
        if file.suffix in _CHECKPOINT_SUFFIXES:
            raise ValueError(f"{file.name} {IS_CHECKPOINT}")
        if file.suffix == WEIGHTS_SUFFIX:
            raise ValueError(
                f"{file.name} holds only weights; put {file.stem}.json or {file.stem}.pdmodel "
                "from the same export beside it"
            )
