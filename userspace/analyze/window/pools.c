// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/pools.h"

#include "base/text.h"

static const struct pool {
    const char *library;
    const char *variable;
    const char *waits_in; /* NULL for a library that does no arithmetic itself */
} pools[] = {
    {"libgomp", "OMP_NUM_THREADS"},
    {"libiomp", "OMP_NUM_THREADS"},
    {"libomp", "OMP_NUM_THREADS"},
    {"openblas", "OPENBLAS_NUM_THREADS",
     " blas_thread_server exec_blas exec_blas_async exec_blas_async_wait inner_thread "},
};

static const struct pool *pool_of(const struct frame *frame)
{
    for (size_t i = 0; frame->file && i < ARRAY_LENGTH(pools); i++)
        if (strstr(frame->file, pools[i].library))
            return &pools[i];
    return NULL;
}

const char *spinning_pool(const struct stack *native, const char *syscall)
{
    if (!native)
        return NULL;
    const struct pool *pool = pool_of(innermost(native));

    if (pool && (!pool->waits_in || is_listed(pool->waits_in, innermost(native)->function)))
        return pool->variable;
    /* Some builds spin by yielding, so that the innermost frame is libc's. */
    for (size_t i = is_listed(" sched_yield ", syscall) ? native->depth : 0; i--;) {
        pool = pool_of(&native->frames[i]);
        if (pool)
            return pool->variable;
    }
    return NULL;
}
