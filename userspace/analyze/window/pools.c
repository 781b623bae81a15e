// SPDX-License-Identifier: BSD-2-Clause
/* Recognises spinning OpenMP and OpenBLAS threads from their native stacks. */
#include "analyze/window/pools.h"

#include "base/text.h"

static const struct pool {
    const char *library;
    const char *variable;
    const char *spin_functions; /* NULL if every function of the library counts as spinning */
} pools[] = {
    {"libgomp", OPENMP_VARIABLE},
    {"libiomp", OPENMP_VARIABLE},
    {"libomp", OPENMP_VARIABLE},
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

    if (pool &&
        (!pool->spin_functions || is_listed(pool->spin_functions, innermost(native)->function)))
        return pool->variable;
    /* Some builds spin by calling sched_yield, so the innermost frame is in libc. */
    if (!is_listed(" sched_yield ", syscall))
        return NULL;
    for (size_t i = native->depth; i--;) {
        pool = pool_of(&native->frames[i]);
        if (pool)
            return pool->variable;
    }
    return NULL;
}
