// SPDX-License-Identifier: BSD-2-Clause
/*
 * The agent's end of the ring; see formats/agent_ring.h. Any thread may call these. They do not
 * block, allocate or change errno. Without a recording they do nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "formats/agent_ring.h"

/* Connects on first use in each process. NULL if there is no recording, or it is over. */
struct ring_header *channel_open(void);

/* The same, but also while the last records are handed over. Never connects. */
struct ring_header *channel_ring(void);

/* `text` may be NULL, and is cut if it is long. A full ring drops the message and counts it. */
void channel_send(enum agent_message_kind kind, const void *body, size_t body_bytes,
                  const char *text);

void channel_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                  const char *name);

void channel_count(enum agent_counter counter, uint64_t count);

uint64_t channel_now_ns(void);
