"""Classical machine learning: drop-in scikit-learn estimators, several times faster."""

from importlib.metadata import version

from mlfast.exceptions import FallbackWarning

__version__ = version("mlfast")
__all__ = ["FallbackWarning", "__version__"]
