"""What each native step computes and where its data lies, for any back end."""

from plait.kernels import lower_images, lower_layout, lower_products, lower_rows

__all__ = ["lower_images", "lower_layout", "lower_products", "lower_rows"]
