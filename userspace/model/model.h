// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns records into threads, intervals, spans and joined GPU work. It is pushed records in time
 * order, from a file or live, and keeps only what it takes to make sense of the next ones.
 */
#pragma once

#include "model/gpu.h"
#include "model/host_memory.h"
#include "model/recording.h"
#include "model/spans.h"
#include "model/thinned.h"

struct model {
    struct recording recording;
    struct thinned thinned;
    struct thread_table threads;
    struct gpu gpu;
    struct host_memory memory;
    struct span_table spans;
    struct observer observer;
};

void model_init(struct model *model, const struct observer *observer);
void model_deinit(struct model *model);

void model_push(struct model *model, const struct record *record);

/* Delivers what was being held back. Push nothing after it. */
void model_finish(struct model *model);

static inline uint64_t model_now_ns(const struct model *model)
{
    return model->recording.period.end_ns;
}
