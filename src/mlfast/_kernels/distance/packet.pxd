from mlfast._kernels.distance.candidates cimport Candidates
from mlfast._kernels.distance.hierarchy cimport Tree

cdef enum:
    WIDEST_PACKET = 4  # columns
    LARGEST_PACKET_K = 128
    PACKET_BLOCK = 64  # queries

# Searches for up to PACKET_BLOCK nearby queries, whose gauges are set and whose points
# are in the tree's frame. Those that it settles have their rows admitted and their
# limit made negative; the others are left untouched.
cdef void search_packets(
    const Tree* tree, Candidates* queries, const double* points, Py_ssize_t count
) noexcept nogil
