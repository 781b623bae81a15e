// SPDX-License-Identifier: BSD-2-Clause
/* Everything that the collector gets from libstallplane.so in the job's processes. */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/agent/dormant_ring.h"

struct agent_source;

struct agent_settings {
    int listener_fd; /* borrowed */
    uid_t owner;     /* whose job it is */
    bool has_many_jobs;
    char token[AGENT_TOKEN_BYTES];
    void (*on_mark)(void *context, const struct mark_record *mark);
    void (*on_gpu_status)(void *context, uint32_t pid);
    void *context;
};

struct agent_source *agent_source_create(const struct agent_settings *settings,
                                         struct capture_writer *writer);
void agent_source_destroy(struct agent_source *source);

/* Call often. Admits new agents, and returns the number of messages. */
size_t agent_source_drain(struct agent_source *source);

/* Wakes a dormant agent and takes it in, unless that has been done. Fails as dormant_ring_activate.
 */
MUST_CHECK struct error *agent_source_activate(struct agent_source *source, uint32_t pid,
                                               const struct dormant_mapping *mapping,
                                               const struct activation_settings *activation);

bool agent_source_has_activated(const struct agent_source *source, uint32_t pid);

/* At any time until now. */
bool agent_source_has_connected(struct agent_source *source, uint32_t pid);

/* Exec ends an agent without a word, and without ending its process. */
void agent_source_on_exec(struct agent_source *source, uint32_t pid, uint64_t time_ns);

/* With none, there is nothing to drain until the listener is readable. */
bool agent_source_has_agents(const struct agent_source *source);

/* Call every second and at the end: reports the losses. */
void agent_source_checkpoint(struct agent_source *source);

/* Asks every agent to stop, and waits a bounded time for the GPU records that they still hold. */
void agent_source_finish(struct agent_source *source);
