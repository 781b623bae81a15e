// SPDX-License-Identifier: BSD-2-Clause
/*
 * Records each process's place in a distributed job. A program's environment is read once: when it
 * first shows a sign of training, or has lived until a checkpoint. So a storm of short processes
 * costs nothing. Wrappers and workers inherit a rank's environment; the analysis tells them apart.
 */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/scope.h"

struct rank_source;

/* Only `owner`'s processes are read, unless that is root. */
struct rank_source *rank_source_create(const struct scope_request *scope, uid_t owner,
                                       uint32_t client_pid, struct capture_writer *writer);
void rank_source_destroy(struct rank_source *source);

/* Each does nothing the second time. */
void rank_source_read(struct rank_source *source, uint32_t pid);
void rank_source_follow(struct rank_source *source, uint32_t tid);

/* Call for a thread's birth, exec or exit, which may be reported after we have read it. */
void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns);
