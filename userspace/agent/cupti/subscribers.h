// SPDX-License-Identifier: BSD-2-Clause
/*
 * Distributes the records of the process's one CUPTI to its concurrent recordings, at most four. A
 * subscriber here is a recording's ring, and not a subscriber in CUPTI's sense.
 */
#pragma once

#include "agent/ring/channel.h"

/* Subscribes `ring` from now on and sends it the known devices. NULL unsubscribes the channel. */
void subscribers_set(enum channel_id id, struct ring_header *ring);

/*
 * Any thread may call these. A recording gets no work that began before it subscribed, except on
 * CHANNEL_ENCLOSING.
 */
void subscribers_send(enum agent_message_kind kind, uint64_t start_ns, const void *body,
                      size_t body_bytes, const char *text);
bool subscribers_have_devices(void);
void subscribers_send_device(enum agent_message_kind kind, const struct agent_gpu_device *device,
                             const char *name);
/* Adds to a loss counter of every subscribed ring. */
void subscribers_count(enum agent_counter counter, uint64_t count);

enum warning_topic {
    TOPIC_RELEASE, /* this version of CUPTI has a known bug */
    TOPIC_NO_TIMESTAMPS,
    TOPIC_LATE_GRAPHS,
    TOPIC_REPEATED_GRAPHS,
    TOPIC_FIRST_KIND, /* from here on, one topic per activity that CUPTI may refuse */
};

/* Sends a warning for the report. Each recording gets each topic at most once. */
void subscribers_warn(unsigned topic, const char *text);
