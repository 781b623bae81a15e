// SPDX-License-Identifier: BSD-2-Clause
/* One process's recent NCCL calls, kept until the kernels that carry them out are reported. */
#pragma once

#include "base/vector.h"
#include "model/observer.h"

struct collective_calls {
    /* A batch is the NCCL calls that one kernel carries out. Sorted by time. */
    VECTOR(struct call_batch) batches;
};

void collective_calls_add(struct collective_calls *calls, const struct thread *thread,
                          uint64_t time_ns, const struct collective_record *record);

/* Call this when the thread launches a kernel: its later NCCL calls belong to another kernel. */
void collective_calls_close(struct collective_calls *calls, const struct thread *thread);

/*
 * Returns the calls that this launch's collective kernel carries out. The result is empty if the
 * calls are unknown, or were already taken.
 */
struct collective_group collective_calls_take(struct collective_calls *calls,
                                              const struct gpu_call *launch);

void collective_calls_deinit(struct collective_calls *calls);
