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
    uint64_t tail;     /* a private copy; the shared tail is only for the agent to read */
    bool is_corrupt;
    _Alignas(
        AGENT_MESSAGE_ALIGN) uint8_t copy[AGENT_MAX_TEXT_BYTES + 128]; /* the current message */
};

/*
 * Maps the ring, and lets the agent start if it is waiting for a delayed start. Returns false
 * unless `fd` is a memfd that has a ring's size and is sealed against shrinking.
 */
bool agent_ring_init(struct agent_ring *ring, int fd);
void agent_ring_deinit(struct agent_ring *ring);

/*
 * Sets `body` to a private copy of the next message, without its header. Returns false if no
 * message is ready or the ring is corrupt.
 */
bool agent_ring_next(struct agent_ring *ring, uint32_t *kind, struct cursor *body);

/* Whether the agent has claimed space that the collector has not read. */
bool agent_ring_has_unread(const struct agent_ring *ring);

/*
 * If the ring is empty, restarts it from its first page. Every page that an agent writes to adds to
 * its process's resident memory, so using the whole ring would look like a memory leak in the job.
 */
void agent_ring_rewind(struct agent_ring *ring);

/* Shows the agent that the collector is alive. */
void agent_ring_heartbeat(struct agent_ring *ring);
void agent_ring_request_stop(struct agent_ring *ring);

/*
 * Prepares a dormant ring for a new recording. Discards whatever the previous recording left, even
 * if its collector was killed.
 */
void agent_ring_reopen(struct agent_ring *ring, bool wants_gpu);

/*
 * Frees the pages of a stopped dormant ring. Otherwise the job would hold them, perhaps for weeks.
 */
void agent_ring_trim(struct agent_ring *ring);
