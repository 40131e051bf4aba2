"""The reference distance, and the screens that spare most rows from it."""

from mlfast._kernels.cpu import compiled_folder

__path__.append(compiled_folder(__name__))
