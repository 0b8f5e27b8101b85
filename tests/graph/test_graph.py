from dataclasses import replace

import numpy as np
import pytest

import plait
from plait.graph.dims import Symbol
from plait.graph.ir import Value
from plait.graph.text import graph_text
from plait.graph.types import FLOAT32, TensorType
from plait.graph.verify import verify
from plait.passes.specialise import specialise
from tests.helpers import assert_close, encoder, ints, normal, program, tokens

CHAIN = "(float[n] x) => (float[n] z) { y = Relu(x)  z = Add(y, x) }"


def test_the_text_form_shows_types_guards_and_folded_shapes():
    model = program(
        """(float[n, m] x, float[k] b) => (float[?] z) {
            count = Size(x)  flat = Unsqueeze(count, zero)
            y = Reshape <allowzero = 1> (x, flat)  z = Concat <axis = 0> (y, b)
        }""",
        zero=ints(0),
    )
    n, m, k = (Symbol(name).dim for name in "nmk")
    typed = specialise(model.graph, [TensorType(FLOAT32, (n, m)), TensorType(FLOAT32, (k,))])
    assert graph_text(typed).splitlines() == [
        "graph(%x: float32[n, m], %b: float32[k]):",
        "  Bind(%x, axes=((0, n), (1, m)), elements=())",
        "  Bind(%b, axes=((0, k),), elements=())",
        "  %0: int64[1] = Dims(elements=(m*n,))",
        "  %1: float32[m*n] = Reshape(%x, %0, allowzero=1)",
        "  %2: float32[m*n + k] = Concat(%1, %b, axis=0)",
        "  return %2",
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: replace(g, nodes=g.nodes[::-1]), "reads 'y', which nothing before it computes"),
        (lambda g: replace(g, nodes=g.nodes * 2), "'y' is assigned twice"),
        (lambda g: replace(g, outputs=[Value("typo")]), "output reads 'typo'"),
        (
            lambda g: replace(
                g, inputs=[*g.inputs, Value("", TensorType(FLOAT32, (Symbol("n").dim,)))]
            ),
            r"nothing binds the symbols \['n'\]",
        ),
    ],
)
def test_the_verifier_names_the_fault(damage, message):
    graph = program(CHAIN).graph
    verify(graph)
    with pytest.raises(plait.ModelError, match=message):
        verify(damage(graph))


def test_a_value_used_twice_by_one_node_has_one_reader():
    graph = program("(float[n] x) => (float[n] y) { y = Mul(x, x) }").graph
    assert graph.readers()[graph.inputs[0]] == graph.nodes


def test_building_leaves_the_program_as_it_was():
    model = plait.load(encoder(seed=71))
    before = str(model)
    plait.Interpreter(model).run(tokens(1, 3))
    assert str(model) == before


@pytest.mark.parametrize("cut", [3, 17, 30])
def test_partial_programs_chain_to_the_whole(cut):
    model, feeds = plait.load(encoder()), tokens(2, 5)
    known = dict(feeds)
    for part in (model.partial(0, cut), model.partial(cut, len(model.graph.nodes))):
        verify(part.graph)
        known |= plait.Interpreter(part).run({spec.name: known[spec.name] for spec in part.inputs})
    whole = plait.Interpreter(model).run(feeds)
    assert_close({name: known[name] for name in whole}, whole)


def test_a_partial_program_takes_only_what_it_reads():
    part = program(CHAIN).partial(1, 2)
    assert [spec.name for spec in part.inputs] == ["y", "x"]
    x = normal(3)
    np.testing.assert_array_equal(plait.Interpreter(part).run({"x": x, "y": x})["z"], 2 * x)
