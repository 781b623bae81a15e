// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps a capture within a bound, however long the recording. Chunks are written as they come until
 * half the bound is used. Later ones wait in memory for a while, so that the policy can still ask
 * for the time before a slow step, and then only those windows and the steps' times are written.
 */
#pragma once

#include "base/memory.h"
#include "formats/capture.h"

struct thinning;

/* Borrows `fd`, which holds a capture's header. The bound is that of size_bound_for. */
struct thinning *thinning_create(int fd, uint64_t bound_bytes);
void thinning_destroy(struct thinning *thinning);
DEFINE_GUARD(struct thinning *, thinning_destroy)

/* Takes `payload`. These two return 0, or the errno of a write that failed. */
int thinning_add(struct thinning *thinning, const struct chunk_header *header, uint8_t *payload);
int thinning_finish(struct thinning *thinning);
