/* One job at a time, whose tasks the caller and the workers draw from a counter.
 *
 * The caller waits for the tasks and never for the workers, so a worker that the system
 * has not scheduled, or that a fork left behind, delays nothing. Threads and semaphores
 * are Python's own, which exist on every platform.
 */
#include "pool.h"

#include <pythread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* Long enough to bridge the Python between two kernels; short enough to leave the cores
 * to other processes. */
#define SPIN_MICROSECONDS 60
#define SIGNAL_CHECK_MICROSECONDS 50000
#define UNCLAIMED_BITS 40
#define UNCLAIMED(ticket) ((Py_ssize_t)((ticket) & ((UINT64_C(1) << UNCLAIMED_BITS) - 1)))

typedef struct {
    pool_task task;
    void *context;
    Py_ssize_t count;
    atomic_int status;
    unsigned long caller;
    int64_t signals_checked_at;
} Job;

/* Whoever clears `asleep` owes the sleeper one release of the semaphore. */
typedef struct {
    _Alignas(64) atomic_int asleep;
    PyThread_type_lock semaphore;
} Sleeper;

static struct {
    /* A job number above the count of unclaimed tasks. The number keeps a slow worker
     * from claiming a task of one job by what it read about another. */
    _Alignas(64) _Atomic uint64_t ticket;
    atomic_int threads;
    Job *job;
    _Alignas(64) _Atomic Py_ssize_t unfinished;
    atomic_int busy;
    int started;
    Sleeper sleepers[POOL_MAX_THREADS]; /* the caller is number 0 */
} pool;

static _Thread_local Job *running;

static int64_t microseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Unsigned, so that a clock that was set back counts as a long wait. */
static uint64_t since(int64_t start) { return (uint64_t)(microseconds() - start); }

int pool_stopping(void) {
    Job *job = running;
    if (atomic_load(&job->status) != POOL_DONE) return 1;
    if (job->caller != PyThread_get_thread_ident() ||
        since(job->signals_checked_at) < SIGNAL_CHECK_MICROSECONDS)
        return 0;
    PyGILState_STATE gil = PyGILState_Ensure();
    int raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
    job->signals_checked_at = microseconds();
    if (raised) atomic_store(&job->status, POOL_INTERRUPTED);
    return raised;
}

static void run_task(Job *job, Py_ssize_t index, int worker) {
    int untouched = POOL_DONE;
    running = job;
    if (!pool_stopping() && job->task(job->context, index, worker) != 0)
        atomic_compare_exchange_strong(&job->status, &untouched, POOL_OUT_OF_MEMORY);
}

static void wake(int thread) {
    Sleeper *sleeper = &pool.sleepers[thread];
    if (atomic_load(&sleeper->asleep) && atomic_exchange(&sleeper->asleep, 0))
        PyThread_release_lock(sleeper->semaphore);
}

/* Returns when `ready`, when woken, or after `timeout` microseconds (-1: never). */
static void wait_until(int (*ready)(int), int thread, long long timeout) {
    for (int64_t start = microseconds(); since(start) < SPIN_MICROSECONDS;)
        if (ready(thread)) return;
    Sleeper *self = &pool.sleepers[thread];
    atomic_store(&self->asleep, 1);
    if (!ready(thread) &&
        PyThread_acquire_lock_timed(self->semaphore, timeout, 0) == PY_LOCK_ACQUIRED)
        return;
    if (!atomic_exchange(&self->asleep, 0))
        PyThread_acquire_lock(self->semaphore, WAIT_LOCK);
}

static int offers_task(uint64_t ticket, int worker) {
    return UNCLAIMED(ticket) > 0 && worker < atomic_load(&pool.threads);
}

static int has_task(int worker) { return offers_task(atomic_load(&pool.ticket), worker); }

static int job_is_finished(int caller) {
    (void)caller;
    return atomic_load(&pool.unfinished) == 0;
}

static void run_unclaimed_tasks(int worker) {
    for (uint64_t ticket; offers_task(ticket = atomic_load(&pool.ticket), worker);) {
        if (!atomic_compare_exchange_weak(&pool.ticket, &ticket, ticket - 1)) continue;
        run_task(pool.job, pool.job->count - UNCLAIMED(ticket), worker);
        if (atomic_fetch_sub(&pool.unfinished, 1) == 1) wake(0);
    }
}

static void work(void *number) {
    for (int worker = (int)(intptr_t)number;;) {
        run_unclaimed_tasks(worker);
        wait_until(has_task, worker, -1);
    }
}

/* Returns how many threads there are, the caller included: fewer if the system refuses. */
static int start_threads(int wanted) {
    for (; pool.started < wanted; pool.started++) {
        Sleeper *sleeper = &pool.sleepers[pool.started];
        if (!(sleeper->semaphore = PyThread_allocate_lock())) break;
        PyThread_acquire_lock(sleeper->semaphore, WAIT_LOCK);
        atomic_store(&sleeper->asleep, 0);
        if (pool.started > 0 &&
            PyThread_start_new_thread(work, (void *)(intptr_t)pool.started) ==
                (unsigned long)-1) {
            PyThread_free_lock(sleeper->semaphore);
            break;
        }
    }
    return pool.started < wanted ? pool.started : wanted;
}

static void share(Job *job, int threads) {
    uint64_t number = (atomic_load(&pool.ticket) >> UNCLAIMED_BITS) + 1;
    pool.job = job;
    atomic_store(&pool.threads, threads);
    atomic_store(&pool.unfinished, job->count);
    atomic_store(&pool.ticket, number << UNCLAIMED_BITS | (uint64_t)job->count);
    for (int worker = 1; worker < threads; worker++) wake(worker);
    run_unclaimed_tasks(0);
    while (!job_is_finished(0)) {
        wait_until(job_is_finished, 0, SIGNAL_CHECK_MICROSECONDS);
        pool_stopping();
    }
}

static int run_job(Job *job, int threads) {
    Job *outer = running;
    if (threads > job->count) threads = (int)job->count;
    if (threads > POOL_MAX_THREADS) threads = POOL_MAX_THREADS;
    int owns_pool = threads > 1 && !atomic_exchange(&pool.busy, 1);
    threads = owns_pool ? start_threads(threads) : 1;
    running = job;
    if (threads > 1)
        share(job, threads);
    else
        for (Py_ssize_t index = 0; index < job->count; index++) run_task(job, index, 0);
    if (owns_pool) atomic_store(&pool.busy, 0);
    running = outer;
    return atomic_load(&job->status);
}

/* Called with the GIL, which it releases while the tasks run. */
int pool_run(pool_task task, void *context, Py_ssize_t count, int threads) {
    Job job = {task, context, count, POOL_DONE, PyThread_get_thread_ident(), microseconds()};
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = run_job(&job, threads);
    Py_END_ALLOW_THREADS
    return status;
}

/* Called from a task, without the GIL. What ends the inner job ends the outer one too. */
int pool_run_within(pool_task task, void *context, Py_ssize_t count, int threads) {
    Job *outer = running;
    int is_caller = outer->caller == PyThread_get_thread_ident();
    Job job = {task, context, count, atomic_load(&outer->status), outer->caller,
               is_caller ? outer->signals_checked_at : 0};
    int status = run_job(&job, is_caller ? threads : 1);
    if (is_caller) outer->signals_checked_at = job.signals_checked_at;
    if (status != POOL_DONE) atomic_store(&outer->status, status);
    return status;
}

void pool_forget_workers(void) {
    atomic_store(&pool.ticket, 0);
    atomic_store(&pool.busy, 0);
    pool.started = 0;
}
