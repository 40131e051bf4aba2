"""Gradient boosting: losses, binning, histogram trees and batch prediction."""

from mlfast._kernels.cpu import compiled_folder

__path__.append(compiled_folder(__name__))
