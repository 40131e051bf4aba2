from mlfast._kernels.trees.state cimport Search


# Fills in the terms and totals of the search's rows. False if the node is pure.
cdef bint summarize(Search* search) noexcept nogil
