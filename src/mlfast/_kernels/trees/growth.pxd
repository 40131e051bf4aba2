from libc.stdint cimport uint64_t

from mlfast._kernels.trees.workspace cimport Workspace


# Both grow the planted sapling of the first workspace, to the same tree, and return
# its number of forks. Alone is for use in a task, and returns -1 if memory runs out.
cdef Py_ssize_t grow_alone(Workspace* space, uint64_t seed) noexcept nogil
cdef Py_ssize_t grow_together(Workspace** spaces, int threads, uint64_t seed) except -1
