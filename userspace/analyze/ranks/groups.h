// SPDX-License-Identifier: BSD-2-Clause
/*
 * The groups of ranks that NCCL's communicators form, across all captures. An exchange (one
 * collective or message) ends at the same time on all its ranks. So the rank with the shortest
 * kernel arrived last, and that kernel's duration is the transfer time. This needs no comparison of
 * two hosts' clocks.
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
    struct rank_loop *loop;          /* the process's main loop, or NULL */
    VECTOR(struct channel) channels; /* its calls, by communicator, kind and peer */
    VECTOR(struct group *) groups;
    struct evidence link_health; /* problems that NVML reports on its GPU's links */

    /* The process's state when the recording ended. */
    bool is_stuck;     /* its GPU had been in one collective for a long time */
    bool has_stuck_op; /* its GPU had been in one operation, of any kind, for a long time */
    struct collective_group stuck_in;
    uint64_t stuck_ns;           /* the length of its hang */
    struct evidence final_state; /* its hang, or else where it was last seen */
};

struct group_member {
    struct rank_process *process;
    const struct channel *channel;
    uint64_t waited_ns; /* time spent waiting for the last rank, in the matched exchanges */
    uint64_t late_ns;   /* time that the other ranks waited when this one came last */
};

/* One kind of collective on one communicator, or the messages from one rank to another. */
struct group {
    uint64_t communicator;
    enum collective_kind kind; /* never COLLECTIVE_RECEIVE */
    uint32_t ranks;            /* 0 if unknown */
    VECTOR(struct group_member) members;
    size_t hosts;
    bool is_fully_recorded; /* all its ranks were recorded, so transfer_ns has no waits in it */

    uint64_t calls;
    /*
     * How many exchanges were matched on all members. `bytes` and `transfer_ns` are sums over them.
     */
    uint64_t samples;
    uint64_t bytes;
    uint64_t transfer_ns;
    const struct group_member *latest; /* the member that causes most of the waiting, or NULL */

    size_t similar;       /* the number of other groups like this in kind, size and host count */
    double baseline_rate; /* their median bus bandwidth, in bytes a nanosecond */
    bool is_slow;         /* this group's rate is under half of baseline_rate */
};

struct group_set {
    VECTOR(struct rank_process *) processes;
    VECTOR(struct group *) groups; /* the most transfer time first */
};

/* Builds the groups and matches their exchanges. First add all processes and set their loops. */
void group_set_match(struct group_set *set);
void group_set_deinit(struct group_set *set);

/*
 * The group's bytes, scaled as nccl-tests does for "bus bandwidth", so that the rate can be
 * compared with a link's speed. 0 if unknown.
 */
double group_bus_bytes(const struct group *group);

/* Bus bandwidth, in bytes a nanosecond. */
static inline double group_rate(const struct group *group)
{
    return group_bus_bytes(group) / (double)max_u64(group->transfer_ns, 1);
}

/* Estimates the transfer time of all the group's calls from the sampled ones. */
uint64_t group_total_transfer_ns(const struct group *group);

/* Returns NULL if the exchange with this sequence number was not sampled. */
const struct exchange *find_exchange(const struct channel *channel, uint64_t sequence);

/* Returns a new string, such as "all_reduce of 8 ranks" or "send". */
char *name_group(const struct group *group);

/*
 * These two return a new string: "rank 3 on gpu7", or "pid 41 on gpu7" with no rank. `host` may be
 * NULL.
 */
char *format_rank(bool has_rank, uint32_t rank, uint32_t pid, const char *host);
char *name_rank_process(const struct rank_process *process);
