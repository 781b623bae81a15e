// SPDX-License-Identifier: BSD-2-Clause
/* Receives the probes' events and the perf events from the kernel, and writes them as records. */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/sources/cuda_users.h"
#include "collect/sources/rank_source.h"
#include "formats/collector_protocol.h"

struct kernel_source;
struct probes;
struct rings;

struct kernel_settings {
    const struct scope_request *scope; /* borrowed */
    uid_t owner;                       /* only this user's processes may be traced; 0 allows any */
    uint32_t client_pid;
    bool samples_densely;          /* sample densely at any level, even if steps are marked */
    const char *step_function;     /* borrowed; empty if there is none */
    const char *first_files;       /* as in struct collector_request */
    struct rank_source *ranks;     /* borrowed */
    struct cuda_users *cuda_users; /* borrowed; may be NULL */
    /* Any of these callbacks may be NULL. */
    void (*on_attach)(void *context, uint32_t pid); /* for a process that was already running */
    void (*on_agent_loaded)(void *context, uint32_t pid); /* possibly in an untraced process */
    space_change_sink *on_space_change;                   /* in any process, traced or not */
    void *context;
};

/*
 * Does the set-up that needs privileges. It reads none of the job's data, and leaves no thread
 * running.
 */
MUST_CHECK struct error *kernel_source_load(enum collector_role role, enum level level,
                                            uint64_t buffer_bytes, struct kernel_source **source,
                                            struct probes **probes);
struct rings *kernel_source_rings(const struct kernel_source *source);

/* Starts tracing the scope. Call it after the broker has the probes. */
MUST_CHECK struct error *kernel_source_begin(struct kernel_source *source,
                                             const struct kernel_settings *settings,
                                             struct capture_writer *writer);
void kernel_source_destroy(struct kernel_source *source);

/* Call often. Returns the number of events. */
size_t kernel_source_drain(struct kernel_source *source);

#define KERNEL_WAKE_FDS 2

/*
 * Returns whether the next drain can wait for up to a second. If so, fills in `wake_fds`, and the
 * caller must drain when one of them is readable.
 */
bool kernel_source_may_idle(const struct kernel_source *source, int wake_fds[KERNEL_WAKE_FDS]);

/*
 * Returns a descriptor, or -1 if there is no native step function to watch for. Drain as soon as it
 * is readable, because a newly mapped library may have the step function.
 */
int kernel_source_urgent_fd(const struct kernel_source *source);

/* Call every second and at the end. Reports every thread and loss counter, and fills in `tick`. */
void kernel_source_tick(struct kernel_source *source, bool is_last, struct tick_record *tick);

bool kernel_source_has_process(const struct kernel_source *source, uint32_t pid);

/*
 * Lists the live processes if their mappings must be polled, because there are no perf events.
 * Otherwise lists nothing.
 */
void kernel_source_list_for_polling(const struct kernel_source *source, struct id_list *pids);

/* See address_spaces_script. */
char *kernel_source_script(struct kernel_source *source, uint32_t pid);

/* Returns NULL if the probes have reported any thread, or else an error that says why not. */
MUST_CHECK struct error *kernel_source_check(const struct kernel_source *source);

/*
 * Call for a thread that makes marks. The probes then follow it: they report each of its cycles,
 * even at `light`, so that all its time is accounted for.
 */
void kernel_source_follow(struct kernel_source *source, uint32_t tid, bool begins_step);
