// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each process's collectives over the whole recording: counts, and a sample of the calls. The
 * sample is chosen by sequence number, so every rank keeps the same calls and they can be matched.
 */
#pragma once

#include "base/hash.h"
#include "base/vector.h"
#include "model/observer.h"

/* One collective or message, as one rank saw it. */
struct exchange {
    uint64_t sequence;
    uint64_t bytes;
    uint64_t duration_ns; /* how long its kernel ran, including the wait for the other ranks */
    uint64_t launch_ns;
};

/*
 * A channel is a process's calls of one kind on one communicator. Sends and receives have a channel
 * for each peer.
 */
struct channel_key {
    uint64_t communicator;
    uint32_t kind;
    uint32_t peer;
};

struct channel {
    struct channel_key key;
    uint32_t ranks; /* `ranks` and `rank` are as in struct collective_record */
    uint32_t rank;
    uint64_t last_called;   /* the sequence number of the latest call */
    uint64_t kernels;       /* the number of its calls whose kernels have run */
    unsigned sampling_bits; /* one exchange in 2^sampling_bits is kept */
    VECTOR(struct exchange) exchanges;
};

struct logged_channel {
    struct channel_key key;
    struct channel channel;
    UT_hash_handle hh;
};

struct collective_log {
    uint32_t key; /* pid */
    struct logged_channel *channels;
    UT_hash_handle hh;
};

/* `logs` is a hash table, and starts as NULL. */
void collective_log_add_call(struct collective_log **logs, const struct collective_record *call);
void collective_log_add_kernel(struct collective_log **logs, const struct gpu_op *op);
void collective_logs_destroy(struct collective_log **logs);
