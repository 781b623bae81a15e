// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns records into threads, intervals, spans and GPU work joined to its launches. Push the
 * records in time order, from a file or live. The model keeps only what it needs to interpret later
 * records.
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

/* Delivers the spans and GPU operations that are still pending. Push no record afterwards. */
void model_finish(struct model *model);

static inline uint64_t model_now_ns(const struct model *model)
{
    return model->recording.period.end_ns;
}
