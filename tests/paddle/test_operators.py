"""Every translation gives the answers that Paddle Inference gave."""

import pytest

import plait
from plait.formats import open_model
from plait.formats.paddle.model import describe
from plait.formats.paddle.translation import TRANSLATIONS
from tests.paddle import fixtures


@pytest.mark.parametrize("name", fixtures.NAMES)
def test_program_gives_paddles_answers(name, tmp_path):
    fixture = fixtures.unpack(name, tmp_path)
    program = plait.load(fixture.folder)
    interpreter, labels = plait.Interpreter(program), fixture.labels
    for feeds, expected in zip(fixture.feeds, fixture.answers, strict=True):
        actual = interpreter.run(feeds)
        wrong = fixtures.differences(actual, expected).items()
        assert not wrong, "\n".join(f"{labels.get(y.split('.lod')[0])}: {why}" for y, why in wrong)
        for spec in program.outputs:
            result = actual[spec.name]
            assert spec.dtype == result.dtype, labels[spec.name]
            assert all(d in (None, n) for d, n in zip(spec.shape, result.shape, strict=True))


def test_every_translation_is_in_a_fixture(tmp_path):
    folders = (fixtures.unpack(name, tmp_path / name).folder for name in fixtures.NAMES)
    contents = [open_model(folder).content for folder in folders]
    assert not [content for content in contents if b"site-packages" in content]
    used = {
        (description.dialect, operation.type)
        for description in map(describe, contents)
        for block in description.main.walk()
        for operation in block.operations
    }
    # This is batch_norm by another name, which Paddle itself runs only on a GPU.
    assert {op for _, op in TRANSLATIONS.keys() - used} == {"sync_batch_norm"}
