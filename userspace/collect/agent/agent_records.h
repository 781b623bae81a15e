// SPDX-License-Identifier: BSD-2-Clause
/* Checks an agent's messages and turns them into capture records. */
#pragma once

#include "base/clock.h"
#include "base/cursor.h"
#include "formats/agent_ring.h"
#include "formats/records.h"

struct agent_identity {
    uint32_t pid;            /* from the kernel, not from the agent */
    bool is_in_namespace;    /* it numbers its threads differently from us */
    bool has_other_users;    /* in the recording, whose threads it could claim to be */
    int64_t clock_offset_ns; /* over ours, in another time namespace */
    struct tid_pair *tids;   /* its numbers and ours, as far as they are known */
    bool is_gpu_trace_late;  /* by its latest status */
    char uuid[48];           /* the text of the record being made */
};

void agent_identity_deinit(struct agent_identity *identity);

/* False for a message that is malformed, or dated outside `plausible`. Strings point into it. */
bool agent_parse_record(struct agent_identity *identity, uint32_t kind, struct cursor body,
                        struct period plausible, struct record *record);

/* The same for AGENT_GPU_ALLOCATION, which is no record until it has been summed. */
bool agent_parse_allocation(const struct agent_identity *identity, struct cursor body,
                            struct period plausible, struct agent_gpu_allocation *allocation);
