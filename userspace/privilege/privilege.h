// SPDX-License-Identifier: BSD-2-Clause
/*
 * Who may load probes, and every way in which a stallplane process gives up privilege. No other
 * file changes ids or capabilities. Except in privilege_set_file_group, each change is permanent
 * and must be made while the process has one thread.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

/* Returns an error that names any capability which the probes need and this process lacks. */
MUST_CHECK struct error *privilege_check(void);

/* Describes the features that are missing even though privilege_check passes, or returns NULL. */
const char *privilege_missing_features(void);

/* Whether this process has CAP_SYS_ADMIN. */
bool privilege_is_admin(void);

/* Whether this process has CAP_SYS_PTRACE. */
bool privilege_may_trace_any(void);

/* Whether this process is root, or has any capability. */
bool privilege_has_any(void);

/* The rights with which a process opens files. */
struct identity {
    uid_t uid;
    gid_t gid;
    VECTOR(gid_t) groups;
    uint64_t capabilities; /* the effective set, as bits; valid in the process's user namespace */
};
void identity_deinit(struct identity *identity);
#define AUTO_IDENTITY CLEANUP(identity_deinit)

/*
 * For a process that parses what users control. It is left with no capability and no way to gain
 * one, and with ids that no user has, so that no user can signal or trace it. It opens files as
 * `reader`, or with those unused ids if `reader` is NULL.
 *
 * If `reader` is NULL, a process that is not root keeps its ids. A root process that is not allowed
 * to change its ids keeps them too, or gets an error if `must_leave_root` is set.
 */
MUST_CHECK struct error *privilege_drop_for_parsing(const struct identity *reader,
                                                    bool must_leave_root);

/*
 * For a process that only opens a file with a job's rights. `namespace_fd` is the job's user
 * namespace, or -1 if this process is already in it. Of the job's capabilities, the process keeps
 * only those that override a file's mode.
 */
MUST_CHECK struct error *privilege_become_job(const struct identity *job, int namespace_fd);

/*
 * For the sampler, which the kernel lets read only processes that have its own ids, and no
 * capability that it lacks. It becomes that user. It keeps its capabilities for root's processes,
 * and otherwise only those that jobs are commonly given.
 */
MUST_CHECK struct error *privilege_become_owner(const struct identity *owner);
/* For a server. Drops all capabilities, and if the process is root, becomes the user `name`. */
MUST_CHECK struct error *privilege_drop_to_user(const char *name);

/* Drops all capabilities, and forbids gaining any. The ids stay. */
MUST_CHECK struct error *privilege_drop_capabilities(void);

/* Under sudo, becomes the user who invoked sudo. Otherwise does nothing. */
MUST_CHECK struct error *privilege_return_to_user(void);

/*
 * Like privilege_return_to_user, but also undoes a set-user-ID or set-group-ID bit. Unless the
 * process is then root, it also drops all capabilities.
 */
MUST_CHECK struct error *privilege_return_to_caller(void);

/* Stops programs that this process executes from inheriting the capabilities for tracing. */
void privilege_withhold_from_job(void);

/*
 * Changes the group of a file that this process owns, by joining that group for a moment. This is
 * the only change of ids here that is temporary. `fd` may be O_PATH. Returns 0 or an errno.
 */
int privilege_set_file_group(int fd, gid_t gid);
