"""Files as people save them give `plait run` the clean feeds, and wrong ones a named error."""

import random
import zipfile

import numpy as np
import pytest

import plait
from plait_server.feed_files import read_feeds
from tests.formats.test_damage import damaged
from tests.helpers import program

CLEAN = '{"ids": [[1, 2, 3]], "by": 0.5}'
REQUEST = """{"inputs": [{"data": [0.5], "name": "by", "shape": [], "datatype": "FP32"},
    {"name": "ids", "shape": [1.0, 3], "datatype": "INT32", "data": [1, 2.0, 3]}]}"""


@pytest.fixture(scope="module")
def model():
    body = "{ f = Cast <to = 1> (ids)  y = Mul(f, by) }"
    return program(f"(int32[b, n] ids, float by) => (float[b, n] y) {body}")


def read(path, model):
    feeds, _ = read_feeds([str(path)], model)
    return {name: (array.dtype.name, array.tolist()) for name, array in feeds.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [CLEAN, '{\r\n\t"by": 5E-1,"ids":[[1.0,2e0,3]]}\r\n', REQUEST])
def test_any_spelling_gives_the_same_feeds(tmp_path, model, text, encoding):
    (path := tmp_path / "my feeds.JSON").write_bytes(text.encode(encoding))
    assert read(path, model) == {"ids": ("int32", [[1, 2, 3]]), "by": ("float32", 0.5)}


def test_arrays_of_any_order_and_width_give_the_same_feeds(tmp_path, model):
    ids = np.array([[1, 2], [3, 4]], ">f8", order="F")
    np.savez_compressed(path := tmp_path / "feeds.npz", by=1, ids=ids)
    assert read(path, model) == {"ids": ("int32", [[1, 2], [3, 4]]), "by": ("float32", 1)}


@pytest.mark.parametrize("text", [CLEAN, REQUEST.replace("2.0", "2")], ids=["plain", "request"])
@pytest.mark.parametrize(
    ("element", "cause"),
    [("2.5", "whole"), ("null", "null"), ('"2"', "not a number"), ("3000000000", "overflows")],
)
def test_a_bad_element_is_named(tmp_path, model, text, element, cause):
    (path := tmp_path / "feeds.json").write_text(text.replace(" 2,", f" {element},"))
    with pytest.raises(plait.InputError, match=f"feeds.json: input 'ids': element 1 .*{cause}"):
        read(path, model)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_tensor_given_twice_is_named(tmp_path, model):
    (tmp_path / "twice.json").write_text(CLEAN.replace("}", ', "by": 1}'))
    with zipfile.ZipFile(tmp_path / "twice.npz", "w") as archive:
        for name in ("ids", "by", "by"):
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, 1)
    for name in ("twice.json", "twice.npz"):
        with pytest.raises(plait.InputError, match="'by' is given twice"):
            read(tmp_path / name, model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "save"), [("ids.npy", np.save), ("ids.npz", np.savez_compressed)])
def test_a_damaged_numpy_file_is_read_or_refused(tmp_path, model, name, save):
    array = np.ones((2, 3), np.int32)
    save(path := tmp_path / name, **{"arr" if save is np.save else "ids": array})
    whole, refused = path.read_bytes(), 0
    for seed in range(300):
        path.write_bytes(damaged(whole, random.Random(seed)))
        try:
            read(path, model)
        except plait.InputError:
            refused += 1
    assert refused > 100
