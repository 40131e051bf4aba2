# The filter's inner loop: integer dot products of a few queries with a panel of rows,
# held in registers and compared with each query's threshold.
#
# A panel stores line after line (see quantize.pxd) of PANEL_ROWS values; a group of
# queries stores line after line of GROUP_SIZE. A row's score is q.x - |x|**2 / 2, so
# the higher it is, the nearer the row. In the 1-norm it is sum(min(q, x)) - sum(x) / 2,
# since |q - x| = q + x - 2 min(q, x) just as (q - x)**2 = q**2 + x**2 - 2 q x.

from libc.stdint cimport int32_t

from mlfast._kernels.distance.quantize cimport CHUNK_WORDS, Code
from mlfast._kernels.runtime.simd cimport (
    BYTE_SUMS_ARE_SHORT,
    LANES,
    VECTOR_REGISTERS,
    add_byte_sums,
    add_minima,
    below_ints,
    dot_bytes,
    dot_shorts,
    load_ints,
    mask_below,
    max_ints,
    sign_mask,
    splat_ints,
    store_ints,
    vint,
)

cdef enum:
    GROUP_SIZE = 6
    PANEL_VECTORS = VECTOR_REGISTERS // 8
    PANEL_ROWS = PANEL_VECTORS * LANES
    # No row scores below -1.5 * 32128**2, and no padding above the lowest threshold.
    LOWEST_THRESHOLD = -1_700_000_000
    PADDING_BIAS = -2_000_000_000

# Tags that choose a tile at compile time.
cdef struct Bytes:  # in one chunk
    char tag
cdef struct ByteChunks:
    char tag
cdef struct Shorts:
    char tag
cdef struct Minima:
    char tag
cdef struct Together:
    char tag
cdef struct Alone:  # one query of a group
    char tag

ctypedef fused Precision:
    Bytes
    ByteChunks
    Shorts
    Minima

ctypedef fused Company:
    Together
    Alone


# The vectors of scores in which a row passed. Logging them all and looking later keeps
# branches that depend on single rows out of the loop.
cdef struct Log:
    int32_t* scores
    int32_t* labels  # the vector's number in the strip, times 8, plus the query's


cdef inline Py_ssize_t score_strip(
    const Precision* precision,
    const Company* company,
    const Code* code,
    const int32_t* group,
    const int32_t* thresholds,
    const int32_t* panels,
    Py_ssize_t n_panels,
    Log log,
) noexcept nogil:
    """Score consecutive panels, and return how many vectors were logged."""
    cdef Py_ssize_t n_queries = GROUP_SIZE if Company is Together else 1
    cdef bint chunked = False, several = Precision is ByteChunks
    cdef vint[GROUP_SIZE][PANEL_VECTORS] sums
    cdef vint[PANEL_VECTORS] rows
    cdef int32_t[GROUP_SIZE * PANEL_ROWS] totals
    cdef vint word, best, passed
    cdef const int32_t* line = panels
    cdef const int32_t* query
    cdef const int32_t* end
    cdef const int32_t* chunk_end
    cdef const int32_t* earlier
    cdef Py_ssize_t panel, q, v, step, n_logged = 0
    if Precision is Bytes or Precision is ByteChunks:
        chunked = BYTE_SUMS_ARE_SHORT
    for panel in range(n_panels):
        end = line + code.lines * PANEL_ROWS
        earlier, step = line, 0
        line, query = line + chunked * PANEL_ROWS, group + chunked * GROUP_SIZE
        while True:
            for q in range(n_queries):
                for v in range(PANEL_VECTORS):
                    sums[q][v] = load_ints(line + v * LANES)
            line, query = line + PANEL_ROWS, query + GROUP_SIZE
            chunk_end = end
            if several and end - line > CHUNK_WORDS * PANEL_ROWS:
                chunk_end = line + CHUNK_WORDS * PANEL_ROWS
            while True:
                for v in range(PANEL_VECTORS):
                    rows[v] = load_ints(line + v * LANES)
                for q in range(n_queries):
                    word = splat_ints(query[q])
                    for v in range(PANEL_VECTORS):
                        if Precision is Bytes or Precision is ByteChunks:
                            sums[q][v] = dot_bytes(sums[q][v], word, rows[v])
                        elif Precision is Shorts:
                            sums[q][v] = dot_shorts(sums[q][v], word, rows[v])
                        else:
                            sums[q][v] = add_minima(sums[q][v], word, rows[v])
                line, query = line + PANEL_ROWS, query + GROUP_SIZE
                if line == chunk_end:
                    break
            if not chunked:
                break
            for q in range(n_queries):
                for v in range(PANEL_VECTORS):
                    sums[q][v] = add_byte_sums(
                        load_ints(earlier + q * step + v * LANES), sums[q][v]
                    )
            if line == end or not several:
                break
            for q in range(n_queries):
                for v in range(PANEL_VECTORS):
                    store_ints(&totals[q * PANEL_ROWS + v * LANES], sums[q][v])
            earlier, step = totals, PANEL_ROWS

        passed = splat_ints(0)
        for q in range(n_queries):
            best = sums[q][0]
            for v in range(1, PANEL_VECTORS):
                best = max_ints(best, sums[q][v])
            passed = passed | below_ints(splat_ints(thresholds[q]), best)
        if not sign_mask(passed):
            continue
        for q in range(n_queries):
            for v in range(PANEL_VECTORS):
                store_ints(log.scores + n_logged * LANES, sums[q][v])
                log.labels[n_logged] = (panel * PANEL_VECTORS + v) * 8 + q
                n_logged += mask_below(splat_ints(thresholds[q]), sums[q][v]) != 0
    return n_logged
