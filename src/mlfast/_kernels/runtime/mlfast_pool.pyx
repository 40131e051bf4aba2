"""The thread pool, for kernels. threadpoolctl finds it by this file's name."""

import os


cdef extern from "pool.h":
    enum:
        POOL_MAX_THREADS
        POOL_OUT_OF_MEMORY
    int pool_run(Task task, void* context, Py_ssize_t count, int threads) except *
    int pool_run_within(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil
    bint pool_stopping() noexcept nogil
    void pool_forget_workers()


MAX_THREADS = POOL_MAX_THREADS


cdef int run(Task task, void* context, Py_ssize_t count, int threads) except -1:
    if pool_run(task, context, count, threads) == POOL_OUT_OF_MEMORY:
        raise MemoryError("mlfast ran out of memory.")
    return 0


cdef bint run_within(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil:
    return pool_run_within(task, context, count, threads)


cdef bint stopping() noexcept nogil:
    return pool_stopping()


def _forget_workers():
    pool_forget_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
