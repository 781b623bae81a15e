// SPDX-License-Identifier: BSD-2-Clause
/* What the events of torch.profiler's JSON mean. Keys come in any order, so each is gathered whole
 * first. */
#pragma once

#include "import/input/json.h"
#include "import/profile.h"

#define ABSENT INT64_MIN

struct torch_numbers {
    int64_t start_ns, duration_ns, pid, tid;
    int64_t correlation, device, stream, bytes, registers, shared_bytes, graph;
    int64_t memory_type, memory_device, held_bytes, used_bytes;
    int64_t grid[3], block[3];
};

struct torch_event {
    struct torch_numbers numbers;
    char phase;
    uint32_t call_stack; /* among the store's names */
    uint32_t caller_line;
    struct json_text name, category, given_name;
};

static inline uint64_t size_or_zero(int64_t number)
{
    return number > 0 ? (uint64_t)number : 0;
}

/* May change the event's texts, and fail the source. */
void torch_event_add(struct profile *profile, struct source *source, struct torch_event *from);

/* Once all the events have been added. */
void torch_drop_repeated_annotations(struct profile *profile);
