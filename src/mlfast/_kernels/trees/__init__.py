"""Growing exact decision trees, their layout in memory, and walking them."""

from mlfast._kernels.cpu import compiled_folder

__path__.append(compiled_folder(__name__))
