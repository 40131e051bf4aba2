/* The thread pool. mlfast_pool.pxd states the contract. */
#ifndef MLFAST_POOL_H
#define MLFAST_POOL_H

#include <Python.h>

enum { POOL_MAX_THREADS = 256 };
enum { POOL_DONE, POOL_OUT_OF_MEMORY, POOL_INTERRUPTED };

typedef int (*pool_task)(void *context, Py_ssize_t index, int worker);

int pool_run(pool_task task, void *context, Py_ssize_t count, int threads);
int pool_stopping(void);
void pool_forget_workers(void);

#endif
