// SPDX-License-Identifier: BSD-2-Clause
/* Checks an agent's messages and turns them into capture records. */
#pragma once

#include "base/clock.h"
#include "base/cursor.h"
#include "formats/agent_ring.h"
#include "formats/records.h"

struct agent_identity {
    uint32_t pid;         /* as the kernel reports it, not as the agent claims */
    bool is_in_namespace; /* the agent's thread ids differ from the collector's */
    /* The recording may hold other users' jobs, so check that a thread id is this process's own. */
    bool has_many_jobs;
    int64_t clock_offset_ns; /* how far the agent's clock is ahead of the collector's */
    struct tid_pair *tids;   /* cache from the agent's thread ids to the collector's */
    bool is_gpu_trace_late;  /* the agent's latest status says that GPU tracing began late */
    char uuid[48];           /* storage for the current record's UUID */
};

void agent_identity_deinit(struct agent_identity *identity);

/*
 * Returns false if the message is malformed, or its time is outside `plausible`. The record's
 * strings point into `body` or `identity`.
 */
bool agent_parse_record(struct agent_identity *identity, uint32_t kind, struct cursor body,
                        struct period plausible, struct record *record);

/* Parses and checks an AGENT_GPU_ALLOCATION message. Pass the result to agent_memory_add. */
bool agent_parse_allocation(const struct agent_identity *identity, struct cursor body,
                            struct period plausible, struct agent_gpu_allocation *allocation);
