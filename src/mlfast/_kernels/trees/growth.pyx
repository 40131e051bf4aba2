"""The order in which nodes are split: depth first or best first, on one thread or many.

A node's split depends on its samples and its seed alone, so the tree is the same for
any order. Threads share the features of each large node, then take a subtree each.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mlfast._kernels.runtime.mlfast_pool cimport run, stopping
from mlfast._kernels.trees.partition cimport divide
from mlfast._kernels.trees.scan cimport gain_of, offer
from mlfast._kernels.trees.search cimport aim, find_split, may_split
from mlfast._kernels.trees.state cimport Bounds, Bud, Search, Split

cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 16  # rows times features
    SHARED_WORK = 1 << 14  # the least that is worth waking threads for
    SUBTREES_A_THREAD = 4


# A node with its best split, in a heap of the highest priority first.
cdef struct Offer:
    double priority
    Bud bud
    Split split


cdef struct Heap:
    Offer* offers
    Py_ssize_t count


cdef struct Team:
    Workspace** spaces
    int threads
    int shares
    Bud* bud
    Heap subtrees


cdef inline bint goes_first(const Offer* one, const Offer* other) noexcept nogil:
    if one.priority != other.priority:
        return one.priority > other.priority
    return one.bud.start < other.bud.start


cdef void push(Heap* heap, Offer entry) noexcept nogil:
    cdef Py_ssize_t at = heap.count
    heap.count += 1
    while at and goes_first(&entry, heap.offers + (at - 1) // 2):
        heap.offers[at] = heap.offers[(at - 1) // 2]
        at = (at - 1) // 2
    heap.offers[at] = entry


cdef Offer pop(Heap* heap) noexcept nogil:
    """Also leaves the entry just past the heap's new end."""
    cdef Offer* offers = heap.offers
    cdef Offer first = offers[0]
    cdef Py_ssize_t at = 0, child = 1, count = heap.count - 1
    while child < count:
        child += child + 1 < count and goes_first(offers + child + 1, offers + child)
        if not goes_first(offers + child, offers + count):
            break
        offers[at], at, child = offers[child], child, 2 * child + 1
    offers[at] = offers[count]
    offers[count], heap.count = first, count
    return first


cdef Bud root_of(const Search* search, uint64_t seed) noexcept nogil:
    cdef Bud root
    memset(&root, 0, sizeof(Bud))
    root.end, root.seed = search.sapling.count, seed
    root.bounds = Bounds(-INFINITY, INFINITY)
    root.link = &search.sapling.forks[0].children[0]
    return root


cdef inline bint is_worth_making(const Search* search) noexcept nogil:
    return (
        search.best.merit != 0
        and gain_of(search.best.merit) * (1 + 1e-9) >= search.sapling.min_gain
    )


cdef void grow_subtree(Search* search, Bud root) noexcept nogil:
    # The smaller child goes first, so the stack's depth is logarithmic.
    cdef Bud[40] stack
    cdef Bud left, right
    cdef Py_ssize_t top = may_split(search, &root), work = 0
    stack[0] = root
    while top:
        top -= 1
        work += (stack[top].end - stack[top].start) * search.problem.max_features
        if work > WORK_BETWEEN_CHECKS:
            work = 0
            if stopping():
                return
        find_split(search, &stack[top], 0, 1)
        if is_worth_making(search):
            divide(search, &left, &right)
            if left.end - left.start < right.end - right.start:
                left, right = right, left
            stack[top] = left
            top += may_split(search, &left)
            stack[top] = right
            top += may_split(search, &right)


cdef int search_share(void* context, Py_ssize_t share, int worker) noexcept nogil:
    cdef Team* team = <Team*>context
    cdef Bud bud = team.bud[0]
    find_split(&team.spaces[share].search, &bud, share, team.shares)
    return 0


cdef int find_together(Team* team, Bud* bud) except -1:
    cdef Search* search = &team.spaces[0].search
    cdef Py_ssize_t work = (bud.end - bud.start) * search.problem.max_features
    cdef Py_ssize_t share
    PyErr_CheckSignals()
    team.bud, team.shares = bud, 1
    if work >= SHARED_WORK:
        team.shares = min(team.threads, (search.problem.max_features + 3) // 4)
    run(search_share, team, team.shares, team.threads)
    for share in range(1, team.shares):
        offer(search, &team.spaces[share].search.best)
    if team.shares > 1 and not search.best.merit:
        team.shares = 1
        run(search_share, team, 1, 1)
    search.bud = bud
    return 0


cdef int offer_bud(Search* search, Team* team, Heap* heap, Bud* bud) except -1 nogil:
    if not may_split(search, bud):
        return 0
    if team:
        with gil:
            find_together(team, bud)
    else:
        find_split(search, bud, 0, 1)
    if is_worth_making(search):
        push(heap, Offer(gain_of(search.best.merit), bud[0], search.best))
    return 0


cdef int grow_best_first(
    Search* search, Team* team, Heap* heap, Bud root
) except -1 nogil:
    """Raises only in a team."""
    cdef Offer best
    cdef Bud left, right
    cdef Py_ssize_t leaves = 1
    offer_bud(search, team, heap, &root)
    while heap.count and (team or not stopping()):
        best = pop(heap)
        aim(search, &best.bud)
        search.best = best.split
        divide(search, &left, &right)
        leaves += 1
        if leaves == search.problem.max_leaves:
            break
        offer_bud(search, team, heap, &left)
        offer_bud(search, team, heap, &right)
    return 0


cdef Heap new_heap(Py_ssize_t capacity) noexcept nogil:
    return Heap(<Offer*>malloc(capacity * sizeof(Offer)), 0)


cdef Py_ssize_t grow_alone(Workspace* space, uint64_t seed) noexcept nogil:
    cdef Search* search = &space.search
    cdef Heap heap
    search.forks_made = 0
    if not search.problem.max_leaves:
        grow_subtree(search, root_of(search, seed))
        return search.forks_made
    heap = new_heap(search.problem.max_leaves)
    if not heap.offers:
        return -1
    grow_best_first(search, NULL, &heap, root_of(search, seed))
    free(heap.offers)
    return search.forks_made


cdef int grow_one_subtree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Team* team = <Team*>context
    cdef Offer* subtree = team.subtrees.offers + team.subtrees.count - 1 - index
    grow_subtree(&team.spaces[worker].search, subtree.bud)
    return 0


cdef inline void push_by_size(const Search* search, Heap* heap, Bud bud) noexcept:
    if may_split(search, &bud):
        push(heap, Offer(bud.end - bud.start, bud, search.best))


cdef int grow_depth_first(Team* team, Bud root) except -1:
    cdef Search* search = &team.spaces[0].search
    cdef Heap* heap = &team.subtrees
    cdef double subtree_rows = max(
        <double>root.end / (SUBTREES_A_THREAD * team.threads),
        <double>SHARED_WORK / search.problem.max_features / SUBTREES_A_THREAD,
    )
    cdef Bud bud, left, right
    cdef Py_ssize_t count
    push_by_size(search, heap, root)
    while heap.count and heap.offers[0].priority > subtree_rows:
        bud = pop(heap).bud
        find_together(team, &bud)
        if is_worth_making(search):
            divide(search, &left, &right)
            push_by_size(search, heap, left)
            push_by_size(search, heap, right)
    # Emptying the heap sorts it, so that the largest subtree can start first.
    count = heap.count
    while heap.count:
        pop(heap)
    heap.count = count
    return run(grow_one_subtree, team, count, team.threads)


cdef Py_ssize_t grow_together(Workspace** spaces, int threads, uint64_t seed) except -1:
    cdef Search* search = &spaces[0].search
    cdef Team team = Team(
        spaces,
        threads,
        1,
        NULL,
        new_heap(search.problem.max_leaves or search.sapling.count // 2 + 1),
    )
    cdef Py_ssize_t i, forks = 0
    if not team.subtrees.offers:
        raise MemoryError("mlfast ran out of memory.")
    for i in range(threads):
        spaces[i].search.sapling, spaces[i].search.forks_made = search.sapling, 0
    try:
        if search.problem.max_leaves:
            grow_best_first(search, &team, &team.subtrees, root_of(search, seed))
        else:
            grow_depth_first(&team, root_of(search, seed))
    finally:
        free(team.subtrees.offers)
    for i in range(threads):
        forks += spaces[i].search.forks_made
    return forks
