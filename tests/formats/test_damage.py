"""A damaged model file either loads or is refused with a ModelError that names it."""

import random
import re
import resource

import onnx
import psutil
import pytest

import plait
from tests.helpers import encoder, model_bytes, normal
from tests.paddle.fixtures import unpack
from tests.runtime.models import BRANCHES, RECURRENCE
from tests.server.samples import save_model

TRIALS = 120
NUMBERS = [b"-1", b"0", b"3", b"1e99", b"4000000000", b"9" * 20, b"null", b"[]", b'"x"', b"{}"]


def damaged(content, dice):
    """Random bytes seldom leave JSON valid, so its numbers are also swapped for other values."""
    content = bytearray(content)
    for _ in range(dice.choice([1, 1, 2, 4])):
        place, kind = dice.randrange(len(content) or 1), dice.randrange(12)
        if content[:1] == b"{" and kind > 2 and (found := re.search(rb"-?\d+", content[place:])):
            content[place + found.start() : place + found.end()] = dice.choice(NUMBERS)
        elif kind == 0:
            del content[place:]
        elif kind == 1:
            content[place : place + dice.randrange(4)] = dice.randbytes(dice.randrange(4))
        elif content:
            content[place] = dice.choice([0, 1, 2, 127, 255, content[place] ^ 1 << kind % 8])
    return bytes(content)


def refusals(model, victim, seeds):
    whole, count = victim.read_bytes(), 0
    for seed in seeds:
        victim.write_bytes(damaged(whole, random.Random(seed)))
        try:
            plait.load(model)
        except plait.ModelError as error:
            count += str(model) in str(error)
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    return count


@pytest.fixture(autouse=True)
def capped(empty_cache):
    """A size in a damaged file must not be believed, and then allocated."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30, -1))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


ONNX = {
    "encoder": encoder(width=4, heads=2, vocabulary=2, positions=2),
    "branches": BRANCHES,
    "loop": RECURRENCE,
}


@pytest.mark.parametrize("name", [*ONNX, "classify", "append"])
def test_damaged_onnx(tmp_path, name):
    path = tmp_path / "model.onnx"
    path.write_bytes(ONNX[name]) if name in ONNX else save_model(name, path)
    assert refusals(path, path, range(TRIALS)) > TRIALS // 4


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("legacy/control", "*.pdmodel"),
        ("legacy/viterbi", "*.pdmodel"),
        ("legacy/norms", "*.pdiparams"),
        ("pir/control", "*.json"),
        ("pir/norms", "*.json"),
    ],
)
def test_damaged_paddle(tmp_path, name, pattern):
    folder = unpack(name, tmp_path / "model").folder
    assert refusals(folder, next(folder.glob(pattern)), range(TRIALS // 2)) > 0


def test_names_that_are_not_utf8_still_connect():
    content = model_bytes("(float[QQ] x) => (float[QQ] y) { QQ = Neg(x)  y = Abs(QQ) }")
    program = plait.load(content.replace(b"QQ", "值".encode("gbk")))
    assert plait.Interpreter(program).run({"x": [-2]})["y"] == 2


def test_a_function_that_calls_itself_is_refused():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "own": 1]>
        model (float x) => (float y) { y = own.Again(x) }
        <domain: "own", opset_import: ["own": 1]> Again (a) => (b) { b = own.Again(a) }""")
    with pytest.raises(plait.ModelError):
        plait.load(model.SerializeToString())


def test_a_vast_sparse_tensor_is_refused():
    model = onnx.ModelProto.FromString(model_bytes("(float x) => (float y) { y = Add(x, w) }"))
    parts = onnx.numpy_helper.from_array(normal(1), "w"), onnx.helper.make_tensor("", 7, [1], [0])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2**40]))
    with pytest.raises(plait.ModelError, match="memory"):
        plait.load(model.SerializeToString())
