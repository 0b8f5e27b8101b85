"""Small models written in ONNX's text syntax, and ways to check their answers."""

import numpy as np
import onnx

import plait
from plait.ops.evaluate import evaluate


def model_bytes(text, opset=21, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}]> model '
    model = onnx.parser.parse_model(header + text)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model.SerializeToString()


def program(text, opset=21, **weights):
    return plait.load(model_bytes(text, opset, **weights))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def portable(program, feeds):
    """The answer of the graph as it was read, with no pass, kernel or plan."""
    results = evaluate(program.graph, [feeds[spec.name] for spec in program.inputs])
    return {spec.name: result for spec, result in zip(program.outputs, results, strict=True)}


def assert_close(actual, expected, tolerance=2e-5):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(
                actual[name], wanted, tolerance, tolerance * scale, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(actual[name], wanted, name, strict=True)


def assert_same_bits(actual, expected):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].shape, actual[name].tobytes()) == (wanted.shape, wanted.tobytes()), (
            name
        )


def ops_of(program, feeds=None):
    return [step.op for step in plait.Interpreter(program).describe(feeds).steps]


def encoder(width=48, heads=4, vocabulary=50, positions=128, seed=0):
    """One transformer layer, spelled out as an exporter would."""
    weights = {
        name: normal(*shape, seed=seed + index) / np.float32(np.sqrt(shape[0]))
        for index, (name, shape) in enumerate({
            "words": (vocabulary, width), "places": (positions, width),
            "wq": (width, width), "wk": (width, width), "wv": (width, width),
            "up": (width, 4 * width), "up_bias": (4 * width,), "down": (4 * width, width),
            "gain": (width,), "shift": (width,),
        }.items())
    }  # fmt: skip
    numbers = {"one": 1, "half": 0.5, "two": 2, "root2": 2**0.5, "eps": 1e-5, "far": -1e4, "s": 3}
    return model_bytes(
        f"""(int64[batch, tokens] ids, int64[batch, tokens] mask)
            => (float[batch, tokens, {width}] hidden, float[batch, {width}] pooled) {{
            shape = Shape(ids)
            count = Gather(shape, second)
            seen = Slice(places, first, count)
            embedded = Gather(words, ids)
            x = Add(embedded, seen)
            split = Concat <axis = 0> (shape, by_head)
            q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose <perm = [0, 2, 1, 3]> (q1)
            k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose <perm = [0, 2, 3, 1]> (k1)
            v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose <perm = [0, 2, 1, 3]> (v1)
            m0 = Unsqueeze(mask, middle)  m1 = Cast <to = 1> (m0)
            m2 = Sub(one, m1)  m = Mul(m2, far)
            s0 = MatMul(q, k)  s1 = Div(s0, s)  scores = Add(s1, m)
            p = Softmax(scores)
            c0 = MatMul(p, v)  c1 = Transpose <perm = [0, 2, 1, 3]> (c0)  c = Reshape(c1, merged)
            u0 = MatMul(c, up)  u = Add(up_bias, u0)
            g0 = Div(u, root2)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(u, g2)  g = Mul(g3, half)
            d0 = MatMul(g, down)  d = Add(d0, x)
            mean = ReduceMean(d, last)  centred = Sub(d, mean)  squares = Pow(centred, two)
            variance = ReduceMean(squares, last)  padded = Add(variance, eps)  spread = Sqrt(padded)
            n0 = Div(centred, spread)  n1 = Mul(n0, gain)  hidden = Add(n1, shift)
            pooled = ReduceMean <keepdims = 0> (hidden, second)
        }}""",
        **weights,
        **{name: np.float32(number) for name, number in numbers.items()},
        first=ints(0), second=ints(1), last=ints(-1), middle=ints(1, 2),
        by_head=ints(heads, width // heads), merged=ints(0, 0, width),
    )  # fmt: skip


def tokens(batch, length, seed=0):
    random = np.random.default_rng([seed, batch, length])
    mask = np.arange(length) < random.integers(1, length + 2, (batch, 1))
    return {"ids": random.integers(0, 50, (batch, length)), "mask": mask.astype(np.int64)}
