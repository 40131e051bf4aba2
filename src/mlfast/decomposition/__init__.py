"""Principal component analysis."""

from mlfast.decomposition._pca import PCA

__all__ = ["PCA"]
