// SPDX-License-Identifier: BSD-2-Clause
/* Everything that the collector gets from the kernel, written into a capture. */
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
    uid_t owner;                       /* whose processes may be traced; root may trace any */
    uint32_t client_pid;
    bool samples_densely;          /* at any level, and whether or not steps are marked */
    const char *step_function;     /* borrowed; empty if there is none */
    const char *first_files;       /* as in struct collector_request */
    struct rank_source *ranks;     /* borrowed */
    struct cuda_users *cuda_users; /* borrowed; may be NULL */
    /* Any may be NULL. */
    void (*on_attach)(void *context, uint32_t pid); /* of a process that was already running */
    void (*on_agent)(void *context, uint32_t pid);  /* a traced process has loaded our library */
    space_change_sink *on_space_change;             /* in any process, traced or not */
    void *context;
};

/* The part that takes privilege. It reads nothing of a job's, and leaves no thread running. */
MUST_CHECK struct error *kernel_source_load(enum collector_role role, enum level level,
                                            uint64_t buffer_bytes, struct kernel_source **source,
                                            struct probes **probes);
struct rings *kernel_source_rings(const struct kernel_source *source);

/* Traces the scope, once the broker has the probes. */
MUST_CHECK struct error *kernel_source_begin(struct kernel_source *source,
                                             const struct kernel_settings *settings,
                                             struct capture_writer *writer);
void kernel_source_destroy(struct kernel_source *source);

/* Call often. Returns the number of events. */
size_t kernel_source_drain(struct kernel_source *source);

#define KERNEL_WAKE_FDS 2

/* Whether the next drain can wait for a second, or until one of these is readable. */
bool kernel_source_may_idle(const struct kernel_source *source, int wake_fds[KERNEL_WAKE_FDS]);

/* Drain as soon as this is readable: a new library may have the step function. Or -1. */
int kernel_source_urgent_fd(const struct kernel_source *source);

/* Call every second and at the end: reports every thread and loss, and adds to the tick. */
void kernel_source_checkpoint(struct kernel_source *source, bool is_last, struct tick_record *tick);

bool kernel_source_has_process(const struct kernel_source *source, uint32_t pid);

/* Lists the living processes only if the kernel does not tell us what they map. */
void kernel_source_list_for_polling(const struct kernel_source *source, struct id_list *pids);

/* As address_spaces_script. */
char *kernel_source_script(struct kernel_source *source, uint32_t pid);

/* NULL if any thread has been seen; else says why none was. */
MUST_CHECK struct error *kernel_source_check(const struct kernel_source *source);

/* Says that a thread makes marks, so that even `light` accounts for all of its time. */
void kernel_source_follow(struct kernel_source *source, uint32_t tid, bool begins_step);
