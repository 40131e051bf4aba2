# What the stages of growing a tree hand to each other.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t

from mlfast._kernels.runtime.mlfast_pool cimport stopping
from mlfast._kernels.trees.columns cimport Data

cdef enum:
    QUADRATIC  # Gini impurity and squared error
    LOGARITHMIC  # entropy and Poisson deviance
    ABSOLUTE

cdef enum:
    LANE_ROWS = 512  # the most that are sorted in lanes; a power of two
    TRACKED_WORDS = 4  # of bits, for the features whose constancy a node passes on
    LAST_RANK = 0x7FFFFFFF
    CHECKED_TARGETS = 2048  # a pass over as many takes far longer than a check


cdef struct Problem:
    const Data* data
    int criterion
    bint is_random
    Py_ssize_t outputs
    Py_ssize_t classes  # of all outputs together; 0 for regression
    const double* targets  # rows x outputs; classes are numbered across the outputs
    const double* weights  # by row, or NULL
    const int32_t* target_ranks  # the same shape, for absolute error
    const int8_t* directions  # of monotonic constraints, or NULL
    const uint8_t* is_categorical  # or NULL
    Py_ssize_t max_features
    Py_ssize_t max_depth
    Py_ssize_t max_leaves  # 0 to grow depth first
    Py_ssize_t min_split
    Py_ssize_t min_leaf
    double min_weight_share
    double min_gain_share


cdef struct Sample:
    double target  # of the first output
    int32_t row
    int32_t repeats


# A split node. It is stored at the position where it divides the samples, which no
# other node shares, so threads add nodes without meeting.
cdef struct Fork:
    double threshold
    double middle  # between the children's values, for monotonic constraints
    int32_t feature
    int32_t flags
    int32_t[2] children  # their positions, or 0 for a leaf


cdef struct Sapling:
    Sample* samples  # each node's are contiguous, in order of row
    Sample* spare
    Py_ssize_t count
    const double* weights  # by row, or NULL
    double min_weight  # of a leaf
    double min_gain
    Fork* forks  # the first holds only the position of the root
    uint32_t* sets  # by position too


cdef struct Bounds:
    double lower
    double upper


# A node that may yet be split.
cdef struct Bud:
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t depth
    uint64_t seed
    Bounds bounds
    int32_t* link  # where its parent notes its position
    uint64_t[TRACKED_WORDS] constant


cdef struct Split:
    uint64_t merit  # 0 while there is no split; see `merit_of`
    double middle
    double threshold  # of a random split; the seed of its hash, for categories
    int32_t feature
    int32_t rank  # the last that goes left; for categories, how many of them do
    int32_t next_rank  # in the bin of the first that goes right; 0 if bins are unused
    bint missing_left


# The rows on the left of a split.
cdef struct Side:
    double weight
    Py_ssize_t count
    double* sums  # for each channel


# One thread's search for the best split of one node.
#
# Every criterion but absolute error sees a set of rows as its weight and a sum for each
# channel. A channel is an output of a regression, or a class that the node holds. Two
# classes need only one channel.
cdef struct Search:
    const Problem* problem
    const Sapling* sapling
    Bud* bud
    const Sample* samples
    Py_ssize_t count
    Py_ssize_t forks_made

    double weight
    double least_weight  # stands in for a side's weight that is lost in rounding
    Py_ssize_t channels
    bint has_labels  # else a row adds to every channel
    bint is_plain  # the quadratic score is the gain, and no value is constrained
    double* terms  # for each row its weight, then what it adds to each channel
    Py_ssize_t term_count
    int32_t* labels  # for each row and output, its channel
    double* totals
    double* scales  # of the channels in the quadratic score
    double* centres  # subtracted from the outputs

    Split best
    double floor  # a gain below it cannot replace the best
    # A feature whose values a random search left in a lane of `gathered`, or -1.
    Py_ssize_t gathered_feature
    const double* gathered_values

    # Scratch. See workspace.pyx for sizes.
    double* left_sums
    double* other_sums
    double* lane_sums
    int32_t* lane_keys
    int32_t* channel_of
    int32_t* classes_seen
    int32_t* shuffled
    int32_t* swaps
    int32_t* drawn
    int32_t* features
    uint8_t* varying
    uint64_t* keys
    uint64_t* spare_keys
    int32_t* ranks
    double* histograms
    double* tallies
    double* gathered
    void* medians
    int32_t* positions
    uint64_t* entry_keys
    Py_ssize_t* entry_ends
    int32_t* touched


cdef inline bint is_cut_short(const Search* search) noexcept nogil:
    """Asked between features, since a wide node with many outputs can take seconds."""
    return search.count * search.problem.outputs > CHECKED_TARGETS and stopping()


cdef inline double sample_weight(
    const Sapling* sapling, const Sample* sample
) noexcept nogil:
    if sapling.weights:
        return sample.repeats * sapling.weights[sample.row]
    return sample.repeats


cdef inline double sample_target(
    const Problem* problem, const Sample* sample, Py_ssize_t output
) noexcept nogil:
    if output == 0:
        return sample.target
    return problem.targets[sample.row * problem.outputs + output]


cdef inline bint is_categorical(
    const Problem* problem, Py_ssize_t feature
) noexcept nogil:
    return problem.is_categorical != NULL and problem.is_categorical[feature]


cdef inline Bounds child_bounds(
    const Problem* problem, Bounds bounds, const Fork* fork, bint is_right
) noexcept nogil:
    if problem.directions and problem.directions[fork.feature]:
        if (problem.directions[fork.feature] > 0) == is_right:
            bounds.lower = fork.middle
        else:
            bounds.upper = fork.middle
    return bounds


cdef inline bint is_known_constant(const Bud* bud, size_t feature) noexcept nogil:
    if feature >= 64 * TRACKED_WORDS:
        return False
    return bud.constant[feature // 64] >> feature % 64 & 1


cdef inline void note_constant(
    Bud* bud, size_t feature, bint is_constant
) noexcept nogil:
    if feature < 64 * TRACKED_WORDS:
        bud.constant[feature // 64] |= <uint64_t>is_constant << feature % 64
