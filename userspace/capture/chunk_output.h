// SPDX-License-Identifier: BSD-2-Clause
/* Compresses chunks and writes them, at once or on a thread of its own. One thread calls these. */
#pragma once

#include <stdbool.h>

#include "formats/capture.h"

struct chunk_output;

/* Borrows `fd`, to which `written_bytes` have gone already. */
struct chunk_output *chunk_output_create(int fd, uint64_t written_bytes);
void chunk_output_destroy(struct chunk_output *output);

/* Stopping waits until all that is queued has been written. */
void chunk_output_start_thread(struct chunk_output *output);
void chunk_output_stop_thread(struct chunk_output *output);

/*
 * Copies the chunk. Its header needs only the raw size, the count and the times. False if it was
 * dropped because the queue is full.
 */
bool chunk_output_put(struct chunk_output *output, struct chunk_header header, const uint8_t *raw);

void chunk_output_wait(struct chunk_output *output);

/* Queued chunks count at the most that they can take. */
uint64_t chunk_output_size_bytes(const struct chunk_output *output);

/* The errno of the first write that failed, after which nothing is written; or 0. */
int chunk_output_failure(const struct chunk_output *output);
