// SPDX-License-Identifier: BSD-2-Clause
/*
 * Who may load probes, and every way in which a process of ours gives up privilege. No other file
 * changes ids or capabilities. Each change is for good, and is made while the process has
 * one thread.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

/* NULL if this process has the capabilities that the probes need; else names what is missing. */
MUST_CHECK struct error *privilege_check(void);

/* What a process that passes that check must still do without, or NULL. */
const char *privilege_missing_features(void);

bool privilege_is_admin(void);

/* Whether it is root, or has any capability. */
bool privilege_has_any(void);

/* The rights with which a process opens files. */
struct identity {
    uid_t uid;
    gid_t gid;
    VECTOR(gid_t) groups;
    uint64_t capabilities; /* a bit for each that is effective, in its own user namespace */
};
void identity_deinit(struct identity *identity);
#define AUTO_IDENTITY CLEANUP(identity_deinit)

/*
 * For a process that parses what users control. It is left with no capability and no way to gain
 * one, and with ids that are nobody's, so that no user can signal or trace it. It opens files as
 * `reader`, or if that is NULL as nobody.
 *
 * With no reader, a process that is not root keeps its ids. So does root where it is not allowed
 * to change them, unless `must_leave_root`.
 */
MUST_CHECK struct error *privilege_drop_for_parsing(const struct identity *reader,
                                                    bool must_leave_root);

/*
 * For a process that only opens a file as a job would. `namespace_fd` is the job's user namespace,
 * or -1 if that is ours. Of the job's capabilities it takes only those that override a file's mode.
 */
MUST_CHECK struct error *privilege_become_job(const struct identity *job, int namespace_fd);

/* For a server: root becomes the user `name`. All lose their capabilities, and cannot gain any. */
MUST_CHECK struct error *privilege_drop_to_user(const char *name);

/* The same, for a process that keeps its ids. */
MUST_CHECK struct error *privilege_drop_capabilities(void);

/* Under sudo, becomes the user who invoked it. Otherwise does nothing. */
MUST_CHECK struct error *privilege_return_to_user(void);

/* Also undoes a set-user-ID bit, and gives up the capabilities of any user but root. */
MUST_CHECK struct error *privilege_return_to_caller(void);

/* Keeps the capabilities that were granted for tracing from what this process executes. */
void privilege_withhold_from_job(void);

/*
 * Changes the group of a file that this process owns, by joining that group for a moment. This is
 * the one change that is undone. `fd` may be O_PATH. Returns 0 or an errno.
 */
int privilege_set_file_group(int fd, gid_t gid);
