// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compresses and writes chunks, either synchronously or on a background thread. Only one thread may
 * call these functions.
 */
#pragma once

#include <stdbool.h>

#include "formats/capture.h"

struct chunk_output;

/* Borrows `fd`. `written_bytes` is how much has already been written to it. */
struct chunk_output *chunk_output_create(int fd, uint64_t written_bytes);
void chunk_output_destroy(struct chunk_output *output);

/* Start and stop the background thread. The stop first waits for the queue to be written. */
void chunk_output_start_thread(struct chunk_output *output);
void chunk_output_stop_thread(struct chunk_output *output);

/*
 * Writes the chunk, or queues a copy. The caller fills in only the raw size, the record count and
 * the times in `header`. If the queue is full, drops the chunk and returns false.
 */
bool chunk_output_put(struct chunk_output *output, struct chunk_header header, const uint8_t *raw);

/* Waits until the queue is empty. */
void chunk_output_wait(struct chunk_output *output);

/* The size of the output, including an upper bound for each queued chunk. */
uint64_t chunk_output_size_bytes(const struct chunk_output *output);

/* Returns the errno of the first failed write, or 0. Nothing is written after a failure. */
int chunk_output_failure(const struct chunk_output *output);
