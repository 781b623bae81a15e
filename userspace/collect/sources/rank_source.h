// SPDX-License-Identifier: BSD-2-Clause
/*
 * Records each process's place in a distributed job. A program's environment is read once it has
 * lived until a checkpoint, and when it first shows a sign of training. So a storm of short
 * processes costs nothing. Wrappers and workers inherit a rank's environment; the analysis tells
 * them apart.
 */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/proc/scope.h"

struct rank_source;

/* Only `owner`'s processes are read, unless that is root. */
struct rank_source *rank_source_create(const struct scope_request *scope, uid_t owner,
                                       uint32_t client_pid, struct capture_writer *writer);
void rank_source_destroy(struct rank_source *source);

/* For a sign of training, in a process or a thread. Later ones have it read again now and then. */
void rank_source_read(struct rank_source *source, uint32_t pid);
void rank_source_follow(struct rank_source *source, uint32_t tid);

/* Call at each checkpoint. A Python may set its own rank at any time, so it is read now and then.
 */
void rank_source_update(struct rank_source *source, uint32_t pid, bool is_python);

/* Call for a thread's birth, exec or exit, which may be reported after we have read it. */
void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns);
