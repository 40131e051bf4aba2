# A task does part `index` of a job and returns 0, or -1 if it ran out of memory.
# `worker` is below both the thread count and the task count, and no two tasks with
# the same `worker` run at once: it picks a slot of scratch memory.
ctypedef int (*Task)(void* context, Py_ssize_t index, int worker) noexcept nogil

# Runs tasks 0 to count - 1, without the GIL. Raises MemoryError if a task failed, or
# what a signal handler raised; tasks not yet begun are then skipped.
cdef int run(Task task, void* context, Py_ssize_t count, int threads) except -1

# The same from inside a task, for a kernel of many short rounds: were it to take the GIL
# between them, one busy Python thread would make each wait 5 ms. The tasks are shared only
# if the outer job has left the pool free. If it returns true, the outer task must return.
cdef bint run_within(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil

# True once the job has failed or was interrupted. A task that can take more than
# milliseconds asks now and then (it costs about 40 ns), and returns 0 early.
cdef bint stopping() noexcept nogil


cdef inline Py_ssize_t block_count(Py_ssize_t size, Py_ssize_t block) noexcept nogil:
    return (size + block - 1) // block


cdef extern from "pool.h":
    # Adds to a counter that tasks share, and returns its new value.
    Py_ssize_t add_shared "pool_add"(Py_ssize_t* counter, Py_ssize_t amount) noexcept nogil
