/* The thread pool. mlfast_pool.pxd states the contract. */
#ifndef MLFAST_POOL_H
#define MLFAST_POOL_H

#include <Python.h>

enum { POOL_MAX_THREADS = 256 };
enum { POOL_DONE, POOL_OUT_OF_MEMORY, POOL_INTERRUPTED };

typedef int (*pool_task)(void *context, Py_ssize_t index, int worker);

static inline Py_ssize_t pool_add(Py_ssize_t *counter, Py_ssize_t amount) {
    return __atomic_add_fetch(counter, amount, __ATOMIC_RELAXED);
}

int pool_run(pool_task task, void *context, Py_ssize_t count, int threads);
int pool_run_within(pool_task task, void *context, Py_ssize_t count, int threads);
int pool_stopping(void);
void pool_forget_workers(void);

#endif
