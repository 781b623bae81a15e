// SPDX-License-Identifier: BSD-2-Clause
/* The recordings that CUPTI's records go to. There is one CUPTI, and there may be four of them. */
#pragma once

#include "agent/ring/channel.h"

/* From now on; NULL for none. A newcomer is told of the devices that are known. */
void subscribers_set(enum channel_id id, struct ring_header *ring);

/* Any thread may call these. A recording gets nothing that began before it did. */
void subscribers_send(enum agent_message_kind kind, uint64_t start_ns, const void *body,
                      size_t body_bytes, const char *text);
bool subscribers_knows_devices(void);
void subscribers_send_device(enum agent_message_kind kind, const struct agent_gpu_device *device,
                             const char *name);
void subscribers_count(enum agent_counter counter, uint64_t count);

enum warning_topic {
    TOPIC_RELEASE,
    TOPIC_NO_TIMESTAMPS,
    TOPIC_LATE_GRAPHS,
    TOPIC_REPEATED_GRAPHS,
    TOPIC_FIRST_KIND, /* and one more for each kind of activity that may be refused */
};

/* For the report. Each recording hears of each topic once. */
void subscribers_warn(unsigned topic, const char *text);
