"""Finds the kernels that a model needs on a GPU, without one."""

from types import SimpleNamespace
from uuid import uuid4

from plait.backends.cuda.tiling import CudaTiling
from plait.backends.pipeline import PASSES
from plait.runtime.entry import Entry
from plait.runtime.executable import prepare


def kernels_of(model):
    """Those of its declared inputs, sub-blocks included."""
    linked = []
    backend = SimpleNamespace(
        key=uuid4().hex, passes=PASSES, tiling=CudaTiling(), link=linked.append
    )
    prepare(Entry.of(model, [spec.name for spec in model.inputs], []), backend)
    return {step.kernel for segment in linked for step in segment.steps}
