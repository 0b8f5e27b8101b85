"""What the programs of the fixtures are written with."""

from dataclasses import dataclass

import numpy as np
import paddle
from paddle.base.layer_helper import LayerHelper

IS_PIR = paddle.__version__.startswith("3")
PROGRAMS = {}
random = np.random.default_rng(0)


@dataclass
class Feed:
    """`runs` has an array for each run, and `lods` its offsets, from the innermost level."""

    runs: list
    lods: list = ()

    @property
    def dtype(self):
        return self.runs[0].dtype.name

    @property
    def levels(self):
        return len(self.lods[0]) if self.lods else 0

    @property
    def shape(self):
        extents = zip(*(array.shape for array in self.runs), strict=True)
        return [same[0] if len(set(same)) == 1 else -1 for same in extents]


def floats(*shapes, low=-2, high=2, lods=()):
    """Multiples of 1/1024, which keep the files small and no two of which are equal."""
    steps = np.arange(low * 1024, high * 1024)
    draws = [random.choice(steps, shape, np.prod(shape) > len(steps)) for shape in shapes]
    return Feed([(draw / 1024).astype("float32") for draw in draws], lods)


def integers(*shapes, low=0, high, lods=()):
    return Feed([random.integers(low, high, shape) for shape in shapes], lods)


def given(*runs, dtype="int64"):
    return Feed([np.array(run, dtype) for run in runs])


def program(*, only_legacy=False, **feeds):
    """Register a function from these feeds to a dict of labelled results, or a layer."""

    def register(build):
        if not (only_legacy and IS_PIR):
            PROGRAMS[build.__name__.lower()] = build, feeds
        return build

    return register


def weight(*shape, low=-1, high=1):
    values = paddle.nn.initializer.Assign(floats(shape, low=low, high=high).runs[0])
    return paddle.create_parameter(shape, "float32", default_initializer=values)


def raw(op, inputs, outputs="Out", dtype_of_result="float32", **attributes):
    """A legacy op that Paddle's Python API no longer writes. It gives all the outputs named."""
    helper = LayerHelper(op)
    made = {s: helper.create_variable_for_type_inference(dtype_of_result) for s in outputs.split()}
    helper.append_op(type=op, inputs=inputs, outputs=made, attrs=attributes)
    return list(made.values()) if len(made) > 1 else made[outputs]
