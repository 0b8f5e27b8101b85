"""An encoder of MiniLM's size with random weights, as an ONNX file and as PyTorch code."""

import numpy as np
import onnx

VOCABULARY, POSITIONS, WIDTH, HEADS, LAYERS = 30522, 512, 384, 12, 6
_EPSILON = 1e-12
_PRODUCTS = {
    **dict.fromkeys(("query", "key", "value", "mixed"), (WIDTH, WIDTH)),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
}

Weights = dict[str, np.ndarray]


def make_weights() -> Weights:
    random = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, WIDTH), "places": (POSITIONS, WIDTH)}
    for layer in range(LAYERS):
        for name, shape in _PRODUCTS.items():
            shapes |= {f"{name}{layer}_w": shape, f"{name}{layer}_b": shape[1:]}
    for norm in ("start", *(f"{part}{n}" for n in range(LAYERS) for part in ("middle", "end"))):
        shapes |= {f"{norm}_gain": (WIDTH,), f"{norm}_shift": (WIDTH,)}
    return {
        name: 0.05 * random.standard_normal(shape, np.float32) + name.endswith("gain")
        for name, shape in shapes.items()
    }


def as_onnx(weights: Weights) -> bytes:
    def linear(name: str, x: str) -> str:
        return f"{name}_p = MatMul({x}, {name}_w)  {name} = Add({name}_p, {name}_b)"

    def norm(name: str, a: str, b: str) -> str:
        return f"""{name}_s = Add({a}, {b})
            {name} = LayerNormalization <epsilon = {_EPSILON}>
                ({name}_s, {name}_gain, {name}_shift)"""

    def heads(name: str, x: str, order: list[int]) -> str:
        return f"""{linear(name, x)}  {name}_r = Reshape({name}, split)
            {name}_t = Transpose <perm = {order}> ({name}_r)"""

    def layer(n: int, x: str) -> str:
        return f"""
            {heads(f"query{n}", x, [0, 2, 1, 3])}
            {heads(f"key{n}", x, [0, 2, 3, 1])}
            {heads(f"value{n}", x, [0, 2, 1, 3])}
            dots{n} = MatMul(query{n}_t, key{n}_t)  scaled{n} = Mul(dots{n}, scale)
            scores{n} = Add(scaled{n}, bias)  shares{n} = Softmax(scores{n})
            sums{n} = MatMul(shares{n}, value{n}_t)
            turned{n} = Transpose <perm = [0, 2, 1, 3]> (sums{n})
            joined{n} = Reshape(turned{n}, merged)
            {linear(f"mixed{n}", f"joined{n}")}  {norm(f"middle{n}", f"mixed{n}", x)}
            {linear(f"up{n}", f"middle{n}")}  active{n} = Gelu(up{n})
            {linear(f"down{n}", f"active{n}")}  {norm(f"end{n}", f"down{n}", f"middle{n}")}"""

    layers = "".join(layer(n, f"end{n - 1}" if n else "start") for n in range(LAYERS))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]>
        encoder (int64[batch, tokens] ids, int64[batch, tokens] mask)
            => (float[batch, {WIDTH}] embedding) {{
            count = Shape <start = 1> (ids)  seen = Slice(places, zero, count)
            embedded = Gather(words, ids)  {norm("start", "embedded", "seen")}
            closed = Equal(mask, zero)  flat = Where(closed, far, near)
            bias = Unsqueeze(flat, inner)
            {layers}
            embedding = Gather <axis = 1> (end{LAYERS - 1}, first)
        }}"""
    )
    integers = {"first": 0, "zero": [0], "inner": [1, 2], "merged": [0, 0, WIDTH]}
    integers["split"] = [0, 0, HEADS, WIDTH // HEADS]
    floats = {"far": -1e4, "near": 0, "scale": (WIDTH // HEADS) ** -0.5}
    constants = weights | {name: np.array(numbers, np.int64) for name, numbers in integers.items()}
    constants |= {name: np.array(number, np.float32) for name, number in floats.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in constants.items())
    return model.SerializeToString()


def as_torch(weights: Weights, device: str):
    """A function of `ids` and `mask`, with PyTorch's own fused attention, norms and products."""
    import torch
    from torch.nn import functional

    own = {
        name: torch.tensor(array.T.copy() if name.endswith("_w") else array, device=device)
        for name, array in weights.items()
    }

    def linear(name, x):
        return functional.linear(x, own[f"{name}_w"], own[f"{name}_b"])

    def norm(name, x):
        return functional.layer_norm(
            x, (WIDTH,), own[f"{name}_gain"], own[f"{name}_shift"], _EPSILON
        )

    def encode(ids, mask):
        x = norm("start", functional.embedding(ids, own["words"]) + own["places"][: ids.shape[1]])
        is_open = (mask != 0)[:, None, None]
        for n in range(LAYERS):
            parts = (
                linear(f"{name}{n}", x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
                for name in ("query", "key", "value")
            )
            sums = functional.scaled_dot_product_attention(*parts, attn_mask=is_open)
            x = norm(f"middle{n}", x + linear(f"mixed{n}", sums.transpose(1, 2).flatten(2)))
            x = norm(f"end{n}", x + linear(f"down{n}", functional.gelu(linear(f"up{n}", x))))
        return x[:, 0]

    return encode
