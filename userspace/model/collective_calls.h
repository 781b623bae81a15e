// SPDX-License-Identifier: BSD-2-Clause
/* One process's recent calls of NCCL's, kept until the kernels that serve them arrive. */
#pragma once

#include "base/vector.h"
#include "model/observer.h"

struct collective_calls {
    VECTOR(struct call_batch) batches; /* by time */
};

void collective_calls_add(struct collective_calls *calls, const struct thread *thread,
                          uint64_t time_ns, const struct collective_record *record);

/* The thread has launched a kernel, so its next call belongs to another. */
void collective_calls_close(struct collective_calls *calls, const struct thread *thread);

/* What the collective kernel of this launch serves. It has no calls if that is not known. */
struct collective_group collective_calls_take(struct collective_calls *calls,
                                              const struct gpu_call *launch);

void collective_calls_deinit(struct collective_calls *calls);
