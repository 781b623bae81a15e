// SPDX-License-Identifier: BSD-2-Clause
/* Indexes the chunks of a capture, and decompresses and decodes them. */
#pragma once

#include <pthread.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "formats/capture.h"
#include "formats/records.h"

struct chunk_entry {
    uint64_t offset; /* where the chunk's header is in the file */
    struct chunk_header header;
};

struct chunk_index {
    VECTOR(struct chunk_entry) entries; /* in file order */
    uint64_t damaged;                   /* how many damaged regions were skipped */
    uint64_t scanned_bytes;             /* the file offset at which the next scan starts */
};

bool chunk_header_is_valid(const struct chunk_header *header);

/*
 * Continues from the previous scan. If the file `is_growing`, a partial chunk at its end is left
 * for the next scan, and does not count as damage.
 */
void chunk_index_scan(int fd, uint64_t file_bytes, bool is_growing, struct chunk_index *index);

/* A chunk that is being read and decompressed. A large chunk gets a thread of its own. */
struct chunk_load {
    int fd;
    const struct chunk_entry *entry;
    uint8_t *stored; /* compressed */
    uint8_t *raw;    /* decompressed */
    bool is_intact;
    bool has_thread;
    pthread_t thread;
};

/*
 * `load` must not move in memory until it is passed to chunk_load_deinit or chunk_init.
 * chunk_load_deinit also accepts a zeroed load.
 */
void chunk_load_init(struct chunk_load *load, int fd, const struct chunk_entry *entry);
void chunk_load_deinit(struct chunk_load *load);

/* A decompressed chunk, and the position of the next record to decode. */
struct chunk {
    uint8_t *raw;
    VECTOR(const char *) strings;
    struct cursor records;
    uint64_t last_ns;     /* the time of the chunk's last record */
    struct record record; /* the most recently decoded record */
};

/* Consumes `load`. Returns false if the chunk is damaged. Call chunk_deinit either way. */
bool chunk_init(struct chunk *chunk, struct chunk_load *load);
void chunk_deinit(struct chunk *chunk);

/*
 * Decodes the next record of a known kind. Returns false at the end of the chunk, and on damage,
 * which also sets `records.failed`.
 */
bool chunk_advance(struct chunk *chunk);

/* Passes the records of a chunk in memory to `sink`, and stops at any damage. */
void chunk_decode(const struct chunk_header *header, const uint8_t *payload,
                  void (*sink)(void *context, const struct record *record), void *context);
