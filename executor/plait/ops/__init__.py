"""The operators. Each module of this package registers its own in `OPS`."""

import importlib
import pkgutil

from plait.ops.registry import OPS

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

__all__ = ["OPS"]
