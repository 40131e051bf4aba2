"""Neighbour searches over a screen, and votes among the neighbours."""

from mlfast._kernels.cpu import compiled_folder

__path__.append(compiled_folder(__name__))
