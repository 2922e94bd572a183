"""Learn a Bayesian network's parameters from messy records, exactly and fast."""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that `bnfit --help` waits
# for neither numba nor Polars. The two modules need extras, and so are left out of `import *`.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("plot", "sklearn")]
__dir__ = __all__.copy
