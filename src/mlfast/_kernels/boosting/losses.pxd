cdef enum:
    SQUARED
    QUANTILE  # twice this at level 0.5 is the absolute error
    HUBER
    POISSON
    GAMMA
    LOGISTIC
    EXPONENTIAL
    SOFTMAX


# Sums and maxima, over the rows, of one output's weighted gradients and Hessians.
cdef struct Magnitudes:
    double gradient_sum
    double hessian_sum
    double gradient_most
    double hessian_most


cdef struct Aim:
    int loss
    double level  # of a quantile
    double factor  # of the quantile loss
    double delta  # where Huber's loss turns linear
    bint interpolates  # a quantile between two residuals
    Py_ssize_t outputs
    Py_ssize_t count  # of training rows
    Py_ssize_t total  # with the validation rows
    Py_ssize_t stride  # between outputs; a tile may be read past any row
    const double* targets
    const double* weights  # or NULL
    double* scores
    # A weighted gradient and Hessian for each output and training row, times these units.
    # They are floats for histograms, and doubles for exact trees.
    void* pairs
    bint is_flat  # every Hessian is 1, so only the gradients are stored
    double gradient_unit
    double hessian_unit
    double* slopes  # for exact trees: minus the unweighted gradients
    Magnitudes* magnitudes


cdef class Objective:
    cdef Aim aim
    cdef int threads
    cdef object buffers, weight_buffer
    cdef readonly object scores, slopes
    cdef double sweep(
        self, Py_ssize_t start, Py_ssize_t end, bint differentiates, bint measures
    ) except? -1
