// SPDX-License-Identifier: BSD-2-Clause
/* Everything that the collector gets from libstallplane.so in the job's processes. */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "formats/agent_ring.h"

struct agent_source;

struct agent_settings {
    int listener_fd; /* borrowed */
    uid_t owner;     /* whose job it is */
    char token[AGENT_TOKEN_BYTES];
    void (*on_step)(void *context, uint32_t tid); /* told of each mark that may be a step */
    void *context;
};

struct agent_source *agent_source_create(const struct agent_settings *settings,
                                         struct capture_writer *writer);
void agent_source_destroy(struct agent_source *source);

/* Call often. Admits new agents, and returns the number of messages. */
size_t agent_source_drain(struct agent_source *source);

/* With none, there is nothing to drain until the listener is readable. */
bool agent_source_has_agents(const struct agent_source *source);

/* Call every second and at the end: reports the losses. */
void agent_source_checkpoint(struct agent_source *source);

/* Asks every agent to stop, and waits a bounded time for the GPU records that they still hold. */
void agent_source_finish(struct agent_source *source);
