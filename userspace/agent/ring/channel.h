// SPDX-License-Identifier: BSD-2-Clause
/*
 * The agent's end of the rings; see formats/agent_ring.h. A channel is one way in which a process
 * can be recorded, and has its own ring. All the channels may be recording at once. Unless noted,
 * any thread may call these, and they do not block, allocate or change errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"
#include "formats/agent_ring.h"

enum channel_id {
    CHANNEL_ENCLOSING, /* named in the environment, for example by `stallplane record` */
    CHANNEL_OWN,       /* from stallplane_start, in this process or before it was forked */
    CHANNEL_DORMANT,   /* activated from outside, for example by `stallplane record --pid` */
    CHANNEL_DETAILED,  /* activated by the daemon, for a detailed capture */
    CHANNEL_MONITOR,   /* activated by the daemon's monitor; carries only marks */
    CHANNELS,
};

/*
 * Returns the channel's ring, or NULL if it has no recording or the recording has ended. A forked
 * child connects on first use.
 */
struct ring_header *channel_open(enum channel_id id);

/* These return the ring whether or not it is activated, or NULL if it could not be created. */
struct ring_header *channel_dormant_ring(void);
struct ring_header *channel_detailed_ring(void);

/*
 * Begin and end CHANNEL_OWN. Only one thread at a time may call these. The ring's address stays
 * readable and writable for ever, since other threads may still be writing a message.
 */
struct ring_header *channel_begin_own(const char *address, bool is_delayed);
void channel_end_own(void);
/* Has each child that is forked during the own recording let this process read it, under Yama. */
void channel_set_own_reader(int pid);

/*
 * Sends a message to any ring except CHANNEL_MONITOR's. `text` may be NULL, and is truncated if
 * long. If the ring is full, the message is dropped and counted.
 */
void ring_send(struct ring_header *shared, enum agent_message_kind kind, const void *body,
               size_t body_bytes, const char *text);

/* Sends a mark to every active recording. */
void channel_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                  const char *name);

/* Fills in the call's time and thread, and sends it to every active recording but the monitor. */
void channel_send_collective(struct agent_collective *call);

/*
 * Only CHANNEL_ENCLOSING and CHANNEL_OWN can lack probes, and so want what the framework hooks
 * send. Any other recording of the process gets the same marks from uprobes.
 */
void channel_set_wants_hooks(enum channel_id id, bool wants_hooks);
bool channel_wants_hooks(void);

/* These send to every active recording that wants hooks. */
void channel_hook_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                       const char *name);
void channel_hook_stack(enum stack_trigger trigger, const char *python);
void channel_hook_notice(const char *text);
