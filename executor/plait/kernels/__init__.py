"""What each native step computes and where its data lies, for any back end."""

from plait.kernels import lower_convolutions, lower_layout, lower_products, lower_resize, lower_rows

__all__ = ["lower_convolutions", "lower_layout", "lower_products", "lower_resize", "lower_rows"]
