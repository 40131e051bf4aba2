from mlfast._kernels.trees.state cimport Bud, Search


# Applies `search.best` to the node that the search is aimed at, and adds its fork.
cdef void divide(Search* search, Bud* left_out, Bud* right_out) noexcept nogil
