"""Every public function on a small input, a usual one and one ten times larger.

One layer runs alone as ``python -m benchmarks.sweep.field``.
"""

import pkgutil
from importlib import import_module


def main():
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").main()
