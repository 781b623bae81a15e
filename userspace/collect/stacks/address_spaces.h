// SPDX-License-Identifier: BSD-2-Clause
/*
 * What each process of the job has mapped, and which Python it runs. This is kept up from the
 * kernel's notices, since a worker may be gone by the time that its stacks arrive.
 */
#pragma once

#include "base/vector.h"
#include "collect/stacks/modules.h"
#include "formats/probe_events.h"
#include "symbols/python_code.h"

/* Shared by a process and those that it forks. */
struct program {
    unsigned users;
    uint32_t exec_pid;
    struct python_reader *python; /* may be NULL */
};

struct address_space {
    uint32_t key;     /* pid */
    uint64_t exec_ns; /* what was sampled before this had other mappings */
    uint64_t ended_ns;
    uint64_t reread_ns;
    struct program *program;
    VECTOR(struct mapping) mappings; /* by address */
    UT_hash_handle hh;
};

struct address_spaces {
    struct module_table modules;
    struct address_space *spaces;
    uint32_t last_python_pid; /* of the latest process to start an interpreter */
    uint64_t last_python_ns;
    bool has_no_perf_events; /* perf refuses us, so a new process's mappings are read from /proc */
    VECTOR(uint32_t) unread; /* then, those that are yet to be */
    /* May be NULL. Told of each mapping of code in a process that is followed. */
    void (*on_mapping)(void *context, uint32_t pid, const struct mapping *mapping);
    void *context;
};

void address_spaces_init(struct address_spaces *spaces, struct capture_writer *writer);
void address_spaces_deinit(struct address_spaces *spaces);

/* Follows `pid`, which has yet to exec, and its descendants. */
void address_spaces_add_before_exec(struct address_spaces *spaces, uint32_t pid);

/* The same for one that is running. Returns whether any of its code is of interest. */
bool address_spaces_add_running(struct address_spaces *spaces, uint32_t pid,
                                bool (*is_of_interest)(const char *path));

/* Changes in other processes are ignored. */
void address_spaces_apply(struct address_spaces *spaces, const struct space_change *change);

/* Call as the probes see a process's main thread born, exec or exit. */
void address_spaces_on_thread_event(struct address_spaces *spaces, uint32_t pid,
                                    enum thread_event event, uint64_t time_ns);

/* Neither does anything while the kernel sends notices. Call the first after each drain. */
void address_spaces_read_pending(struct address_spaces *spaces);
void address_spaces_reread_for(struct address_spaces *spaces, struct address_space *space,
                               uint64_t address);

void address_spaces_forget_ended(struct address_spaces *spaces, uint64_t before_ns);

/* Lets go of the files that nothing maps any more, and of processes whose end was missed. */
void address_spaces_prune(struct address_spaces *spaces);

/* The script of a process, from its command line or else its Python stack. New, or NULL. */
char *address_spaces_script(struct address_spaces *spaces, uint32_t pid);

/* NULL if its mappings at that time are not known. */
struct address_space *address_space_at(struct address_spaces *spaces, uint32_t pid,
                                       uint64_t time_ns);
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
