// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receives the data that libstallplane.so sends from the job's processes, and writes it as records.
 */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/agent/dormant_ring.h"

struct agent_source;

struct agent_settings {
    int listener_fd;               /* borrowed */
    uid_t owner;                   /* the user who owns the job */
    bool has_many_jobs;            /* the recording may hold other users' jobs */
    bool has_probes;               /* they see what the job's framework hooks would report */
    char token[AGENT_TOKEN_BYTES]; /* an agent's hello message must contain this token */
    void (*on_mark)(void *context, const struct record *mark);
    void (*on_gpu_status)(void *context, uint32_t pid);
    void (*on_hello)(void *context, uint32_t pid); /* an agent has connected; may be NULL */
    void *context;
};

struct agent_source *agent_source_create(const struct agent_settings *settings,
                                         struct capture_writer *writer);
void agent_source_destroy(struct agent_source *source);

/* Call often. Accepts new agents and reads all the rings. Returns the number of messages. */
size_t agent_source_drain(struct agent_source *source);
/* Likewise, but quicker, because it accepts no new agents. */
size_t agent_source_drain_connected(struct agent_source *source);

/*
 * Activates a dormant agent and starts reading its ring, unless that has already been done or there
 * are too many agents. The errors are those of dormant_ring_activate.
 */
MUST_CHECK struct error *agent_source_activate(struct agent_source *source, uint32_t pid,
                                               const struct dormant_mapping *mapping,
                                               const struct activation_settings *activation);

bool agent_source_has_activated(const struct agent_source *source, uint32_t pid);

/* Whether an agent in the process has ever connected. */
bool agent_source_has_connected(struct agent_source *source, uint32_t pid);

/*
 * Call when a process execs. Nothing else would reveal that the agent has ended: it sends no last
 * message, and the process lives on.
 */
void agent_source_on_exec(struct agent_source *source, uint32_t pid, uint64_t time_ns);

/* If there are no agents, there is nothing to drain until the listener is readable. */
bool agent_source_has_agents(const struct agent_source *source);

/* Call every second and at the end. Writes the GPU memory totals and the loss counters. */
void agent_source_tick(struct agent_source *source);

/* Asks every agent to stop, and waits a bounded time for the GPU records that they still hold. */
void agent_source_finish(struct agent_source *source);
