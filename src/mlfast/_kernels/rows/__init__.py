"""Single passes over all rows."""

from mlfast._kernels.cpu import compiled_folder

__path__.append(compiled_folder(__name__))
