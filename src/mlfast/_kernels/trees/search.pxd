from mlfast._kernels.trees.state cimport Bud, Search


# Points the search at a node, with no split found yet.
cdef void aim(Search* search, Bud* bud) noexcept nogil
# Leaves in `search.best` the best split of one share of the node's features. All shares
# together give what a single one would, if they find a split. Call it from a task.
cdef void find_split(Search* search, Bud* bud, int share, int shares) noexcept nogil


cdef inline bint may_split(const Search* search, const Bud* bud) noexcept nogil:
    return (
        bud.end - bud.start >= search.problem.min_split
        and bud.depth < search.problem.max_depth
    )
