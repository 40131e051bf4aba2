from mlfast._kernels.trees.state cimport Problem, Sapling, Search


# All the memory of one thread. Pages that a fit does not use are never touched.
cdef struct Workspace:
    Search search
    Sapling sapling
    double* tree_weights


# Returns the array that holds the workspace, and its address in `out`.
cdef object new_workspace(const Problem* problem, bint owns_sapling, Workspace** out)
