// SPDX-License-Identifier: BSD-2-Clause
/*
 * The groups of ranks that NCCL's communicators make, across all captures. The same exchange ends
 * at once on all its ranks, so the shortest of its kernels is the transfer, and that rank came
 * last. No two clocks are compared.
 */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/window/collective_log.h"

struct rank_loop;

/* A process that calls NCCL, whether or not it has made a step. */
struct rank_process {
    size_t index;
    size_t capture;
    const char *host;
    uint32_t pid;
    bool has_rank;
    uint32_t rank;
    struct rank_loop *loop; /* its main one, or NULL */
    VECTOR(struct channel) channels;
    VECTOR(struct group *) groups;
    struct evidence link_health;

    /* As the recording ended. */
    bool is_stuck;     /* its GPU had long been in a collective */
    bool has_stuck_op; /* or in other work */
    struct collective_group stuck_in;
    uint64_t stuck_ns;
    struct evidence final_state;
};

struct group_member {
    struct rank_process *process;
    const struct channel *channel;
    uint64_t waited_ns; /* in the exchanges that were matched */
    uint64_t late_ns;   /* what the others waited when it came last */
};

/* One kind of collective on one communicator, or the messages from one rank to another. */
struct group {
    uint64_t communicator;
    enum collective_kind kind; /* never COLLECTIVE_RECEIVE */
    uint32_t ranks;            /* 0 if unknown */
    VECTOR(struct group_member) members;
    size_t hosts;
    bool is_whole; /* all its ranks were recorded, so transfer_ns has no waits in it */

    uint64_t calls;
    uint64_t samples; /* the next two are sums over these */
    uint64_t bytes;
    uint64_t transfer_ns;
    const struct group_member *latest; /* the one that is mostly last, or NULL */

    size_t similar;       /* groups of its kind, size and spread */
    double baseline_rate; /* their median bus bandwidth, in bytes a nanosecond */
    bool is_slow;
};

struct group_set {
    VECTOR(struct rank_process *) processes;
    VECTOR(struct group *) groups; /* the most transfer time first */
};

/* Once all have been added, and given their loops. */
void group_set_match(struct group_set *set);
void group_set_deinit(struct group_set *set);

/* As nccl-tests define it, so that it can be compared with a link's speed. 0 if unknown. */
double group_bus_bytes(const struct group *group);

static inline double group_rate(const struct group *group)
{
    return group_bus_bytes(group) / (double)max_u64(group->transfer_ns, 1);
}

/* An estimate for all its calls. */
uint64_t group_total_transfer_ns(const struct group *group);

/* NULL if it was not sampled. */
const struct exchange *find_exchange(const struct channel *channel, uint64_t sequence);

/* "all_reduce of 8 ranks", "send" */
char *name_group(const struct group *group);

/* "rank 3 on gpu7", or "pid 41 on gpu7" for a process with no rank. `host` may be NULL. */
char *format_rank(bool has_rank, uint32_t rank, uint32_t pid, const char *host);
char *name_rank_process(const struct rank_process *process);
