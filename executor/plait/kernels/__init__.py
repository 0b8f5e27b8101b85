"""What each native step computes and where its data lies, for any back end."""

from plait.kernels import (
    lower_convolutions,
    lower_indices,
    lower_layout,
    lower_pads,
    lower_products,
    lower_resize,
    lower_rows,
    lower_scans,
    lower_sequences,
    lower_trees,
)

__all__ = [
    "lower_convolutions",
    "lower_indices",
    "lower_layout",
    "lower_pads",
    "lower_products",
    "lower_resize",
    "lower_rows",
    "lower_scans",
    "lower_sequences",
    "lower_trees",
]
