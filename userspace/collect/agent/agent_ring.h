// SPDX-License-Identifier: BSD-2-Clause
/* The collector's end of one agent's ring. The process at the other end is not trusted. */
#pragma once

#include <stdbool.h>

#include "base/cursor.h"
#include "base/error.h"
#include "formats/agent_ring.h"

struct agent_ring {
    struct ring_header *shared;
    uint64_t capacity; /* in bytes, after the header */
    uint64_t tail;     /* our own copy: the shared one is for the agent to read */
    bool is_corrupt;
    _Alignas(AGENT_MESSAGE_ALIGN) uint8_t copy[AGENT_MAX_TEXT_BYTES + 128];
};

/* False unless `fd` is memory that cannot shrink under us. */
bool agent_ring_init(struct agent_ring *ring, int fd);
void agent_ring_deinit(struct agent_ring *ring);

/* Gives a private copy of the next message, after its header. False if there is none yet. */
bool agent_ring_next(struct agent_ring *ring, uint32_t *kind, struct cursor *body);

/* Whether space was claimed that has not been read. */
bool agent_ring_has_unread(const struct agent_ring *ring);

/*
 * If the ring is empty, starts it again from its first page. Every page that an agent writes counts
 * in its process's resident memory, so going all the way round would look like a leak of the job's.
 */
void agent_ring_rewind(struct agent_ring *ring);

void agent_ring_heartbeat(struct agent_ring *ring);
void agent_ring_request_stop(struct agent_ring *ring);

/* For a dormant ring: drops what its last recording left, however that ended, and begins another.
 */
void agent_ring_reopen(struct agent_ring *ring, bool wants_gpu);

/* For one that has been stopped: gives its pages back, since the job may run for weeks. */
void agent_ring_trim(struct agent_ring *ring);
