// SPDX-License-Identifier: BSD-2-Clause
/* Decodes NCCL's NVTX payloads, and numbers each communicator's calls in a lock-free table. */
#include "agent/nccl.h"

#include <string.h>

#include "agent/ring/channel.h"

#define TABLE_SLOTS 16384 /* a power of two */
#define MAX_SLOTS_SEARCHED 64

/* NCCL's numbers for its schemas, from src/include/nvtx.h. */
enum schema {
    SCHEMA_INIT_RANK = 0,
    SCHEMA_ALL_GATHER = 4,
    SCHEMA_ALL_REDUCE = 5,
    SCHEMA_BROADCAST = 6,
    SCHEMA_REDUCE_SCATTER = 7,
    SCHEMA_REDUCE = 8,
    SCHEMA_SEND = 9,
    SCHEMA_RECEIVE = 10,
    SCHEMA_INIT_CONFIG = 11,
    SCHEMA_INIT_SCALABLE = 12,
    SCHEMA_SPLIT = 13,
    SCHEMA_SHRINK = 15,
    SCHEMA_ALL_TO_ALL = 16,
    SCHEMA_GATHER = 17,
    SCHEMA_SCATTER = 18,
    SCHEMA_GROW = 20,
    SCHEMAS,
};

/*
 * A call's payload is a communicator, a size and some integers. Before NCCL 2.25 the communicator
 * is missing, so the payload is eight bytes shorter.
 */
static const struct {
    enum collective_kind kind;
    size_t size_bytes;
} calls[SCHEMAS] = {
    [SCHEMA_ALL_GATHER] = {COLLECTIVE_ALL_GATHER, 16},
    [SCHEMA_ALL_REDUCE] = {COLLECTIVE_ALL_REDUCE, 24},
    [SCHEMA_BROADCAST] = {COLLECTIVE_BROADCAST, 24},
    [SCHEMA_REDUCE_SCATTER] = {COLLECTIVE_REDUCE_SCATTER, 24},
    [SCHEMA_REDUCE] = {COLLECTIVE_REDUCE, 24},
    [SCHEMA_SEND] = {COLLECTIVE_SEND, 24},
    [SCHEMA_RECEIVE] = {COLLECTIVE_RECEIVE, 24},
    [SCHEMA_ALL_TO_ALL] = {COLLECTIVE_ALL_TO_ALL, 16},
    [SCHEMA_GATHER] = {COLLECTIVE_GATHER, 24},
    [SCHEMA_SCATTER] = {COLLECTIVE_SCATTER, 24},
};

/*
 * A new communicator's payload begins with its hash. This table gives the byte offset of the number
 * of ranks in that payload. This process's rank follows that number.
 */
static const size_t rank_count_offsets[SCHEMAS] = {
    [SCHEMA_INIT_RANK] = 8, [SCHEMA_INIT_CONFIG] = 8, [SCHEMA_INIT_SCALABLE] = 8,
    [SCHEMA_SHRINK] = 8,    [SCHEMA_SPLIT] = 16,      [SCHEMA_GROW] = 16,
};

/* One counter per communicator, and one per peer and direction within a communicator. */
static struct counter {
    uint64_t key;
    uint64_t calls;
    uint32_t ranks;
    uint32_t rank;
} counters[TABLE_SLOTS];

/*
 * Finds or inserts a counter. `peer_code` is 0 for the communicator itself, and otherwise encodes a
 * peer and a direction. Returns NULL if the table is full.
 */
static struct counter *counter_for(uint64_t communicator, uint64_t peer_code)
{
    uint64_t key = (communicator + peer_code * UINT64_C(0x9e3779b97f4a7c15)) ?: 1;

    for (size_t i = 0; i < MAX_SLOTS_SEARCHED; i++) {
        struct counter *counter = &counters[((key >> 32) + key + i) % TABLE_SLOTS];
        uint64_t found = __atomic_load_n(&counter->key, __ATOMIC_RELAXED);

        /* A failed exchange loads the key that another thread stored, which may be this key. */
        if (!found && __atomic_compare_exchange_n(&counter->key, &found, key, false,
                                                  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return counter;
        if (found == key)
            return counter;
    }
    return NULL;
}

static void read_communicator(const struct nvtx_payload *payload, size_t rank_count_offset)
{
    uint64_t communicator;
    uint32_t count_and_rank[2];

    /*
     * The three integers are the number of ranks, the rank and the device. The older layout has no
     * hash, and so fails this size check.
     */
    if (payload->size_bytes < rank_count_offset + 3 * sizeof(uint32_t))
        return;
    memcpy(&communicator, payload->data, sizeof(communicator));
    memcpy(count_and_rank, (const char *)payload->data + rank_count_offset, sizeof(count_and_rank));
    struct counter *counter = communicator ? counter_for(communicator, 0) : NULL;

    if (!counter)
        return;
    __atomic_store_n(&counter->ranks, count_and_rank[0], __ATOMIC_RELAXED);
    __atomic_store_n(&counter->rank, count_and_rank[1], __ATOMIC_RELAXED);
}

static void count_call(struct agent_collective *call)
{
    struct counter *group = counter_for(call->communicator, 0), *counter = group;

    if (is_point_to_point(call->kind)) {
        uint64_t direction = call->kind == COLLECTIVE_SEND ? 2 : 1;

        counter = counter_for(call->communicator, 2 * (uint64_t)call->peer + direction);
    }
    if (counter)
        call->sequence = __atomic_add_fetch(&counter->calls, 1, __ATOMIC_RELAXED);
    if (group) {
        call->ranks = __atomic_load_n(&group->ranks, __ATOMIC_RELAXED);
        call->rank = __atomic_load_n(&group->rank, __ATOMIC_RELAXED);
    }
}

static void read_call(const struct nvtx_payload *payload, enum collective_kind kind,
                      size_t size_bytes)
{
    struct {
        uint64_t communicator;
        uint64_t bytes;
        uint32_t peer;
        uint32_t unused;
    } fields = {0};

    if (payload->size_bytes >= size_bytes)
        memcpy(&fields, payload->data, size_bytes);
    else if (payload->size_bytes == size_bytes - sizeof(fields.communicator))
        memcpy((char *)&fields + sizeof(fields.communicator), payload->data, payload->size_bytes);
    else
        return;
    struct agent_collective call = {
        .communicator = fields.communicator,
        .bytes = fields.bytes,
        .kind = kind,
        .peer = is_point_to_point(kind) ? fields.peer : 0,
    };

    if (call.communicator)
        count_call(&call);
    channel_send_collective(&call);
}

void nccl_read_payload(const struct nvtx_payload *payload)
{
    uint64_t schema = payload->schema - NVTX_FIRST_STATIC_SCHEMA;

    if (schema >= SCHEMAS || !payload->data)
        return;
    if (calls[schema].kind)
        read_call(payload, calls[schema].kind, calls[schema].size_bytes);
    else if (rank_count_offsets[schema])
        read_communicator(payload, rank_count_offsets[schema]);
}
