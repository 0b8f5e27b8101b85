"""The passes that every back end runs on a typed graph, in order."""

from functools import partial

from plait.backends.backend import Pass
from plait.kernels.formulas import has_formula
from plait.passes.fold_pads import fold_pads
from plait.passes.fold_scales import fold_scales
from plait.passes.fuse_elementwise import fuse_elementwise
from plait.passes.fuse_products import fuse_products
from plait.passes.recognise import recognise
from plait.passes.sink_views import sink_views

PASSES: tuple[Pass, ...] = (
    recognise,
    fold_pads,
    fold_scales,
    partial(sink_views, has_formula=has_formula),
    partial(fuse_elementwise, has_formula=has_formula),
    fuse_products,
)
