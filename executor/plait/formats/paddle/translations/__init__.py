"""Paddle's operators, spelled with ours. Each module of this package registers its own."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
