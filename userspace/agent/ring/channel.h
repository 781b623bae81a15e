// SPDX-License-Identifier: BSD-2-Clause
/*
 * The agent's end of the rings; see formats/agent_ring.h. A process may be in a recording on each
 * channel at once. Unless noted, any thread may call these, and they do not block, allocate or
 * change errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"
#include "formats/agent_ring.h"

enum channel_id {
    CHANNEL_ENCLOSING, /* named in the environment, as by `stallplane record` */
    CHANNEL_OWN,       /* from stallplane_start, here or before a fork */
    CHANNEL_DORMANT,   /* woken from outside, as by `stallplane record --pid` */
    CHANNEL_DETAILED,  /* the same, by the daemon for a closer look */
    CHANNEL_MONITOR,   /* the same, by the daemon for good; it takes only marks */
    CHANNELS,
};

/* A forked child connects on first use. NULL if there is no such recording, or it is over. */
struct ring_header *channel_open(enum channel_id id);

/* Whether or not a recording has woken them. NULL if one could not be made. */
struct ring_header *channel_dormant_ring(void);
struct ring_header *channel_detailed_ring(void);

/*
 * One thread at a time calls these two. A ring stays readable and writable for ever, since other
 * threads may be in the middle of a message.
 */
struct ring_header *channel_begin_own(const char *address, bool is_delayed);
void channel_end_own(void);

/* Not for CHANNEL_MONITOR. `text` may be NULL, and is cut if long. A full ring drops it, and
 * counts.
 */
void ring_send(struct ring_header *shared, enum agent_message_kind kind, const void *body,
               size_t body_bytes, const char *text);

/* To every recording that is under way. */
void channel_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                  const char *name);

/* The same, but for the daemon's watch. It fills in the time and the thread. */
void channel_send_collective(struct agent_collective *call);
uint64_t monotonic_ns(void);
