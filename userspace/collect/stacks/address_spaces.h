// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tracks what each process of the job has mapped, and which Python it runs. The data comes from
 * mapping events, because a worker may have exited by the time that its stacks arrive.
 */
#pragma once

#include "base/vector.h"
#include "collect/stacks/modules.h"
#include "formats/probe_events.h"
#include "symbols/python_code.h"

/* What one exec started. Shared by the process and those that it forks. */
struct program {
    unsigned reference_count;
    uint32_t exec_pid; /* the process that called exec, or in which the program was first seen */
    struct python_reader *python; /* may be NULL */
};

struct address_space {
    uint32_t key;       /* pid */
    uint64_t exec_ns;   /* when it called exec; `mappings` is wrong for earlier samples */
    uint64_t ended_ns;  /* 0 while the process lives */
    uint64_t reread_ns; /* when address_spaces_reread_for last read /proc */
    struct program *program;
    VECTOR(struct mapping) mappings; /* sorted by address */
    UT_hash_handle hh;
};

struct address_spaces {
    struct module_table modules;
    struct address_space *spaces;
    uint32_t last_python_pid;      /* the process that most recently started Python */
    uint64_t last_python_ns;       /* that process's exec_ns */
    bool has_no_perf_events;       /* perf is unavailable, so new mappings are read from /proc */
    VECTOR(uint32_t) pending_pids; /* processes whose mappings must still be read from /proc */
    /* Called for each executable mapping in a tracked process. May be NULL. */
    void (*on_mapping)(void *context, uint32_t pid, const struct mapping *mapping);
    void *context;
};

void address_spaces_init(struct address_spaces *spaces, struct capture_writer *writer);
void address_spaces_deinit(struct address_spaces *spaces);

/* Tracks `pid`, which has not yet called exec, and its descendants. */
void address_spaces_add_before_exec(struct address_spaces *spaces, uint32_t pid);

/*
 * Tracks a running process and its descendants. Returns whether `is_of_interest` accepts any of the
 * process's mapped files.
 */
bool address_spaces_add_running(struct address_spaces *spaces, uint32_t pid,
                                bool (*is_of_interest)(const char *path));

/* Changes in untracked processes are ignored. */
void address_spaces_apply(struct address_spaces *spaces, const struct space_change *change);

/* Call when the probes report that a process's main thread has started, called exec or exited. */
void address_spaces_on_thread_event(struct address_spaces *spaces, uint32_t pid,
                                    enum thread_event event, uint64_t time_ns);

/*
 * These two read mappings from /proc, and do nothing if there are mapping events. Call
 * address_spaces_read_pending after each drain. address_spaces_reread_for reads them only if
 * `address` is in no known mapping, and at most once a second.
 */
void address_spaces_read_pending(struct address_spaces *spaces);
void address_spaces_reread_for(struct address_spaces *spaces, struct address_space *space,
                               uint64_t address);

/* Reads a tracked process's mappings from /proc again. */
void address_spaces_refresh(struct address_spaces *spaces, uint32_t pid);
void address_spaces_forget_ended(struct address_spaces *spaces, uint64_t before_ns);

/* Frees the modules that are no longer mapped, and sets ended_ns where an exit was missed. */
void address_spaces_prune(struct address_spaces *spaces);

/*
 * Finds a process's script on its command line, or else in its Python stack. Returns an allocated
 * string, or NULL.
 */
char *address_spaces_script(struct address_spaces *spaces, uint32_t pid);

/* Returns NULL if the process's mappings at that time are unknown. */
struct address_space *address_space_at(struct address_spaces *spaces, uint32_t pid,
                                       uint64_t time_ns);
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
