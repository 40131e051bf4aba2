"""Screens all rows by exact integer dot products of their quantised points.

quantize.pyx has the bounds, and tile.pxd the inner loop. Here, strips of rows stay in
the cache and pass before one group of queries after another. Where the rows are in
several cells, a query takes its home cell first, and then only the cells whose balls
its limit still reaches.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int32_t

from mlfast._kernels.distance.candidates cimport (
    Bench, Candidates, Gauge, offer, review, set_gauge
)
from mlfast._kernels.distance.frame cimport Placement, place_floats
from mlfast._kernels.distance.metric cimport Geometry, embed
from mlfast._kernels.distance.panels cimport Cell, Panels
from mlfast._kernels.distance.quantize cimport CHUNK_WORDS, Code, Quantized, quantize
from mlfast._kernels.distance.screen cimport Screen, carve
from mlfast._kernels.distance.table cimport Table
from mlfast._kernels.distance.tile cimport (
    GROUP_SIZE,
    LOWEST_THRESHOLD,
    PANEL_ROWS,
    PANEL_VECTORS,
    Alone,
    ByteChunks,
    Bytes,
    Company,
    Log,
    Minima,
    Shorts,
    Together,
    score_strip,
)
from mlfast._kernels.runtime.mlfast_pool cimport block_count, stopping
from mlfast._kernels.runtime.simd cimport (
    BYTE_SUMS_ARE_SHORT,
    HAS_BYTE_DOT,
    LANES,
    below_ints,
    load_floats,
    load_ints,
    max_floats,
    min_floats,
    sign_mask,
    splat_floats,
    splat_ints,
    sqrt_floats,
    to_floats,
    vfloat,
    vint,
    wrapping_difference,
)

HAS_BYTES = bool(HAS_BYTE_DOT)
VECTOR_LANES = LANES

cdef enum:
    # A strip and a sweep's queries share the second cache.
    STRIP_BYTES = 96 << 10
    LONGEST_STRIP = 1536  # rows
    QUERY_BYTES = 192 << 10
    LARGEST_BLOCK = 40 * GROUP_SIZE


# A query in the frame of the cell that it visits.
cdef struct Visitor:
    Candidates* best
    int32_t half_square
    float rounding, residual


cdef struct Scratch:
    double* points
    float* columns
    int32_t* lines  # of LANES queries, before they are dealt into groups
    int32_t* groups
    int32_t* thresholds
    Visitor* visitors
    Candidates** callers
    float* home_distances
    float* covered  # a query has been to the cells this near its home, and to no other
    Log log


cdef inline int32_t threshold(
    const Code* code, const Visitor* visitor, const Cell* cell
) noexcept nogil:
    """The highest score that proves a row beyond the query's limit."""
    cdef double reach = visitor.best.limit / <double>cell.unit + visitor.rounding + cell.rounding
    if not code.absolute:
        reach *= reach
    cdef double score = visitor.half_square - (reach * (1 + 1e-6) + 1) / 2 - 2
    return <int32_t>max(score, <double>LOWEST_THRESHOLD)


cdef inline Py_ssize_t likely_rank(Py_ssize_t k, double share) noexcept nogil:
    """More of the k nearest than a random `share` of the rows holds, but once in 1,000."""
    return min(<Py_ssize_t>(k * share + 3.1 * sqrt(k * share * (1 - share)) + 2.8), k)


@cython.final
cdef class Filter(Screen):
    cdef Panels panels
    cdef Py_ssize_t strip_panels
    cdef float growth

    def __init__(self, Table table, Geometry geometry, Panels panels not None):
        Screen.__init__(self, table, geometry)
        cdef const Code* code = &panels.code
        self.panels, self.growth = panels, 1 + (code.width + 40) * 6e-8
        cdef Py_ssize_t strip = min(STRIP_BYTES // (4 * code.lines), LONGEST_STRIP)
        self.strip_panels = max(strip // PANEL_ROWS, 1)
        # The wider the rows, the more of them lie within the margin, and the more it
        # saves to let them wait.
        self.patience = min(code.width, table.rows.count // 8) * (1 + code.bytes) + 64

    cdef Py_ssize_t fit_block(
        self, Py_ssize_t most, Py_ssize_t k, double density
    ) noexcept nogil:
        cdef Py_ssize_t fitting = max(QUERY_BYTES // (4 * self.panels.code.lines), 24)
        most = min(most, fitting, LARGEST_BLOCK)
        return most if most < 3 else block_count(most, GROUP_SIZE) * GROUP_SIZE

    cdef inline char* lay_out(
        self, Scratch* scratch, char* free, Py_ssize_t count
    ) noexcept nogil:
        cdef const Code* code = &self.panels.code
        cdef Py_ssize_t logged = self.strip_panels * PANEL_VECTORS * GROUP_SIZE + 1
        count += GROUP_SIZE
        scratch.points = <double*>carve(&free, 8 * LANES * code.width)
        scratch.columns = <float*>carve(&free, 4 * LANES * (code.width + 3))
        scratch.lines = <int32_t*>carve(&free, 4 * LANES * code.lines)
        scratch.groups = <int32_t*>carve(&free, 4 * count * code.lines)
        scratch.thresholds = <int32_t*>carve(&free, 4 * count)
        scratch.visitors = <Visitor*>carve(&free, sizeof(Visitor) * count)
        scratch.callers = <Candidates**>carve(&free, sizeof(void*) * count)
        scratch.home_distances = <float*>carve(&free, 4 * count)
        scratch.covered = <float*>carve(&free, 4 * count)
        scratch.log.scores = <int32_t*>carve(&free, 4 * LANES * logged)
        scratch.log.labels = <int32_t*>carve(&free, 4 * logged)
        return free

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil:
        cdef Scratch scratch
        return <Py_ssize_t>self.lay_out(&scratch, NULL, count)

    cdef Py_ssize_t receive(
        self, const Cell* cell, const Scratch* scratch, Py_ssize_t count, float* distances_out
    ) noexcept nogil:
        """Quantise the callers. Those that reach the cell's ball become its visitors."""
        cdef const Code* code = &self.panels.code
        cdef Candidates* best = scratch.callers[0]
        cdef Placement placement = Placement(
            &self.geometry.space, best.bench.points, True, &cell.frame, scratch.points
        )
        cdef int32_t[LANES] numbers
        cdef Quantized quantized
        cdef Py_ssize_t block, first, lane, line, n_visitors = 0
        cdef int32_t* words
        cdef double clearance
        best.bench.cost += block_count(count, LANES) * (code.width * 10 + 200)
        for block in range(block_count(count, LANES)):
            first = block * LANES
            for lane in range(LANES):
                numbers[lane] = scratch.callers[min(first + lane, count - 1)].query
            place_floats(&placement, numbers, scratch.columns, LANES)
            quantize(code, scratch.columns, True, scratch.lines, LANES, &quantized)
            for lane in range(min(count - first, LANES)):
                best = scratch.callers[first + lane]
                if distances_out:
                    distances_out[first + lane] = quantized.size[lane] * cell.unit
                clearance = min(quantized.size[lane], 1e18) / self.growth
                if (clearance - cell.radius * self.growth - 1) * cell.unit > best.limit:
                    continue
                scratch.visitors[n_visitors] = Visitor(
                    best, quantized.half_square[lane],
                    quantized.rounding[lane], quantized.residual[lane],
                )
                scratch.thresholds[n_visitors] = threshold(
                    code, scratch.visitors + n_visitors, cell
                )
                words = scratch.groups + n_visitors % GROUP_SIZE
                words += n_visitors // GROUP_SIZE * GROUP_SIZE * code.lines
                for line in range(code.lines):
                    words[line * GROUP_SIZE] = scratch.lines[line * LANES + lane]
                n_visitors += 1
        for lane in range(n_visitors, n_visitors + GROUP_SIZE):
            scratch.thresholds[lane] = INT32_MAX  # whatever an empty place scores
        return n_visitors

    cdef void pass_strip(
        self,
        const Company* company,
        const Cell* cell,
        const Scratch* scratch,
        Py_ssize_t first,
        Py_ssize_t count,
        Py_ssize_t panel,
        Py_ssize_t n_panels,
        Py_ssize_t rank,
    ) noexcept nogil:
        """Offer a strip's rows to `count` visitors of one group, from `first`."""
        cdef const Code* code = &self.panels.code
        cdef const int32_t* lines = self.panels.lines + panel * PANEL_ROWS * code.lines
        cdef const int32_t* group = scratch.groups + first % GROUP_SIZE
        cdef int32_t* thresholds = scratch.thresholds + first
        cdef Log log = scratch.log
        cdef Py_ssize_t i, position, n_logged
        group += first // GROUP_SIZE * GROUP_SIZE * code.lines
        if BYTE_SUMS_ARE_SHORT and code.bytes and code.words > CHUNK_WORDS:
            n_logged = score_strip(
                <ByteChunks*>NULL, company, code, group, thresholds, lines, n_panels, log
            )
        elif code.bytes:
            n_logged = score_strip(
                <Bytes*>NULL, company, code, group, thresholds, lines, n_panels, log
            )
        elif code.absolute:
            n_logged = score_strip(
                <Minima*>NULL, company, code, group, thresholds, lines, n_panels, log
            )
        else:
            n_logged = score_strip(
                <Shorts*>NULL, company, code, group, thresholds, lines, n_panels, log
            )
        if not n_logged:
            return

        cdef const Visitor* visitors = scratch.visitors + first
        cdef const Visitor* visitor
        cdef const int32_t* numbers = self.panels.numbers + panel * PANEL_ROWS
        cdef const float* residuals = self.panels.residuals + panel * PANEL_ROWS
        cdef Py_ssize_t capacity = visitors.best.bench.capacity
        cdef vint scores
        cdef vfloat square, lower, upper, residual
        cdef vfloat unit = splat_floats(cell.unit), rounding = splat_floats(cell.rounding)
        cdef vfloat zero = splat_floats(0), one = splat_floats(1)
        cdef unsigned passed
        for i in range(n_logged):
            visitor, position = visitors + (log.labels[i] & 7), (log.labels[i] >> 3) * LANES
            scores = load_ints(log.scores + i * LANES)
            passed = sign_mask(below_ints(splat_ints(thresholds[log.labels[i] & 7]), scores))
            # Halving the two squared lengths leaves the squared distance unsure by 1.
            square = to_floats(wrapping_difference(splat_ints(visitor.half_square), scores))
            square = square + square
            lower, upper = max_floats(square - one, zero), square + one
            if not code.absolute:
                lower, upper = sqrt_floats(lower), sqrt_floats(upper)
            # Most rows' residual is just their rounding, and below the cell's largest.
            residual = load_floats(residuals + position)
            lower -= splat_floats(visitor.rounding) + min_floats(residual, rounding)
            upper += splat_floats(visitor.residual) + residual
            offer(
                visitor.best, max_floats(lower, zero) * unit, upper * unit,
                load_ints(numbers + position), passed,
            )
            if visitor.best.count >= capacity:
                review(visitor.best, rank)
                thresholds[log.labels[i] & 7] = threshold(code, visitor, cell)
        visitors.best.bench.cost += 25 * n_logged
        # A looser limit costs less here than in a tree, so reviews are rarer.
        for i in range(count):
            if visitors[i].best.count >= 3 * visitors[i].best.review_at // 2 + 6:
                review(visitors[i].best, rank)
                thresholds[i] = threshold(code, visitors + i, cell)

    cdef void visit(
        self, const Cell* cell, const Scratch* scratch, Py_ssize_t count, float* distances_out
    ) noexcept nogil:
        cdef Bench* bench = scratch.callers[0].bench
        cdef Py_ssize_t first, panel, size, rank = bench.k, seen = 0
        cdef const Code* code = &self.panels.code
        cdef double panel_cost = PANEL_VECTORS * (code.lines + 1) * (0.62 + 0.3 * code.absolute)
        cdef double check_at = bench.cost + 1e6
        # A guess pays where the rows that pass cost about as much as the tiles.
        cdef bint guessing = bench.may_guess and distances_out != NULL and (
            4 * rank < cell.size and cell.n_panels * panel_cost < 8000 * rank
        )
        count = self.receive(cell, scratch, count, distances_out)
        while count and seen < cell.n_panels:
            # Strips start short, so that limits fall early.
            size = min(max(2 * seen, 48 // PANEL_ROWS, 1), self.strip_panels, cell.n_panels - seen)
            panel, seen, first = cell.first_panel + seen, seen + size, 0
            if guessing:
                rank = likely_rank(bench.k, seen / <double>cell.n_panels)
            while count - first > 2:
                self.pass_strip(
                    <Together*>NULL, cell, scratch, first, min(count - first, GROUP_SIZE),
                    panel, size, rank,
                )
                first += GROUP_SIZE
            for first in range(first, count):
                self.pass_strip(<Alone*>NULL, cell, scratch, first, 1, panel, size, rank)
            bench.cost += count * size * panel_cost
            if bench.cost > check_at:
                check_at = bench.cost + 1e6
                if stopping():
                    return

    cdef void start_at_home(
        self, const Scratch* scratch, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        """Visit the callers' home, and its nearest cells until they hold enough rows.

        A distant cell resolves a query poorly, so it must not be met without a limit.
        """
        cdef const Cell* cells = self.panels.cells
        cdef Py_ssize_t i, home = scratch.callers[0].home, n_cells = self.panels.n_cells
        cdef Py_ssize_t missing = scratch.callers[0].bench.k - cells[home].size
        cdef const float* gaps = self.panels.gaps + home * n_cells
        cdef float nearest, covered = -1
        self.visit(cells + home, scratch, count, scratch.home_distances + first)
        while missing > 0:
            nearest = INFINITY
            for i in range(n_cells):
                if covered < gaps[i] < nearest and i != home:
                    nearest = gaps[i]
            for i in range(n_cells):
                if gaps[i] == nearest and i != home:
                    self.visit(cells + i, scratch, count, NULL)
                    missing -= cells[i].size
            covered = nearest
        for i in range(first, first + count):
            scratch.covered[i] = covered

    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* memory
    ) noexcept nogil:
        cdef Scratch scratch
        cdef const Cell* cells = self.panels.cells
        cdef Py_ssize_t i, cell, n_callers, first = 0, n_cells = self.panels.n_cells
        cdef double error = 0, scale = self.panels.scale, gap, clearance
        self.lay_out(&scratch, memory, count)
        for i in range(count):
            if self.geometry.space.weights:
                error = scale * embed(
                    &self.geometry.space, queries.bench.points, queries[i].query, True,
                    scratch.points,
                )
            set_gauge(queries + i, Gauge(scale, 1 + 1e-6, error, False))
            scratch.callers[i - first] = queries + i
            if i + 1 == count or queries[i + 1].home != queries[i].home:
                self.start_at_home(&scratch, first, i + 1 - first)
                first = i + 1
        for cell in range(n_cells if n_cells > 1 else 0):
            n_callers = 0
            for i in range(count):
                gap = self.panels.gaps[cell * n_cells + queries[i].home]
                clearance = gap - self.growth * (
                    scratch.home_distances[i] + cells[queries[i].home].unit
                    + (cells[cell].radius + 1) * cells[cell].unit
                )
                scratch.callers[n_callers] = queries + i
                n_callers += (
                    (clearance <= queries[i].limit)
                    & (gap > scratch.covered[i])
                    & (queries[i].home != cell)
                )
            queries.bench.cost += 4 * count
            if n_callers:
                self.visit(cells + cell, &scratch, n_callers, NULL)
