// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps a capture within a size bound, however long the recording runs. Chunks are written as they
 * arrive until half of the bound is used. Later chunks are delayed in memory, so that the
 * detail policy can still request the time before a slow step. From then on, all records (the
 * "detail") are written only in the requested periods, called windows. In the pauses between
 * windows, the steps' times are written instead.
 */
#pragma once

#include "base/memory.h"
#include "formats/capture.h"

struct thinning;

/* Borrows `fd`, which must already hold a capture's header. The bound comes from size_bound_for. */
struct thinning *thinning_create(int fd, uint64_t bound_bytes);
void thinning_destroy(struct thinning *thinning);
DEFINE_GUARD(struct thinning *, thinning_destroy)

/*
 * thinning_add takes ownership of `payload`. Both functions return 0, or the errno of a failed
 * write.
 */
int thinning_add(struct thinning *thinning, const struct chunk_header *header, uint8_t *payload);
int thinning_finish(struct thinning *thinning);
