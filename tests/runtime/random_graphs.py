"""Seeded random models over tensors of rank 3, whose axes have symbolic or static extents."""

import numpy as np

from tests.helpers import ints, model_bytes, normal

EXTENTS = ("n", "m", 6)


class RandomGraph:
    """`_shapes` names each value's axes, so that an op can pick inputs that fit."""

    def __init__(self, seed, size):
        self._random = np.random.default_rng(seed)
        self._shapes = {"a": EXTENTS, "b": EXTENTS, "c": (1, "m", 1)}
        self._lines, self._weights = [], {}
        makers = [getattr(self, name) for name in dir(self) if name.startswith("_make_")]
        while len(self._lines) < size:
            self._pick(makers)(self._pick(list(self._shapes)[-6:]))
        names = list(self._shapes)[3:]
        self.outputs = sorted({names[-1], *(self._pick(names) for _ in range(3))})

    def model(self):
        outputs = ", ".join(f"float[?, ?, ?] {name}" for name in self.outputs)
        inputs = "float[n, m, 6] a, float[n, m, 6] b, float[1, m, 1] c"
        return model_bytes(
            f"({inputs}) => ({outputs}) {{ {' '.join(self._lines)} }}", **self._weights
        )

    @staticmethod
    def feeds(n, m):
        return {"a": normal(n, m, 6), "b": normal(n, m, 6, seed=1), "c": normal(1, m, 1)}

    def _pick(self, options):
        return options[self._random.integers(len(options))]

    def _constant(self, array):
        self._weights[name := f"k{len(self._weights)}"] = array
        return name

    def _add(self, call, shape):
        self._shapes[name := f"v{len(self._lines)}"] = tuple(shape)
        self._lines.append(f"{name} = {call}")
        return name

    def _along_an_axis(self, x, extent):
        axis, shape = self._pick(range(3)), list(self._shapes[x])
        shape[axis] = extent(shape[axis])
        return axis, shape

    def _make_unary(self, x):
        self._add(f"{self._pick(['Tanh', 'Relu', 'Neg', 'Sigmoid', 'Abs'])}({x})", self._shapes[x])

    def _make_host_step(self, x):
        self._add(f"{self._pick(['Atan', 'Asinh'])}({x})", self._shapes[x])

    def _make_binary(self, x):
        shape = self._shapes[x]
        fitting = [
            name
            for name, other in self._shapes.items()
            if all(dim in (1, own) for dim, own in zip(other, shape, strict=True))
        ]
        self._add(f"{self._pick(['Add', 'Sub', 'Mul', 'Max'])}({self._pick(fitting)}, {x})", shape)

    def _make_transpose(self, x):
        order = self._random.permutation(3).tolist()
        self._add(f"Transpose <perm = {order}> ({x})", [self._shapes[x][axis] for axis in order])

    def _make_softmax(self, x):
        self._add(f"Softmax <axis = {self._pick(range(3))}> ({x})", self._shapes[x])

    def _make_reduction(self, x):
        axis, shape = self._along_an_axis(x, lambda _: 1)
        op = self._pick(["ReduceMean", "ReduceMax"])
        self._add(f"{op}({x}, {self._constant(ints(axis))})", shape)

    def _make_slice(self, x):
        step = self._pick([2, -1, -2])
        axis, shape = self._along_an_axis(x, lambda extent: f"{extent}/{abs(step)}")
        ends = (0, 2**63 - 1) if step > 0 else (-1, -(2**63))
        arguments = ", ".join(self._constant(ints(number)) for number in (*ends, axis, step))
        self._add(f"Slice({x}, {arguments})", shape)

    def _make_concat(self, x):
        axis, shape = self._along_an_axis(x, lambda extent: f"({extent})*2")
        other = self._pick([name for name in self._shapes if self._shapes[name] == self._shapes[x]])
        if str(shape).count("*") <= 2:
            self._add(f"Concat <axis = {axis}> ({x}, {other})", shape)

    def _make_reshape(self, x):
        first, second, third = self._shapes[x]
        target = self._constant(ints(0, -1, 1))
        self._add(f"Reshape({x}, {target})", (first, f"({second})x({third})", 1))

    def _make_dense(self, x):
        *rows, depth = self._shapes[x]
        if isinstance(depth, int):
            length = self._pick([6, 19])
            weights = normal(depth, length, seed=len(self._lines)) / np.float32(depth)
            self._add(f"MatMul({x}, {self._constant(weights)})", (*rows, length))

    def _make_convolution(self, x):
        batch, channels, width = self._shapes[x]
        if isinstance(channels, int):
            group = self._pick([1, channels])
            filters = self._constant(normal(channels, channels // group, 3) / 3)
            call = f"Conv <pads = [1, 1], group = {group}> ({x}, {filters})"
            self._add(call, (batch, channels, width))

    def _make_attention(self, x):
        batch, rows, depth = self._shapes[x]
        if "x" not in str(rows):
            keys = self._add(f"Transpose <perm = [0, 2, 1]> ({x})", (batch, depth, rows))
            scores = self._add(f"MatMul({x}, {keys})", (batch, rows, rows))
            weights = self._add(f"Softmax({scores})", (batch, rows, rows))
            self._add(f"MatMul({weights}, {x})", self._shapes[x])
            # Scores of scores would grow until float32 cannot tell right from wrong.
            del self._shapes[scores]
