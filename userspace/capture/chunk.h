// SPDX-License-Identifier: BSD-2-Clause
/* Finds the chunks of a capture, and decodes one. */
#pragma once

#include <pthread.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "formats/capture.h"
#include "formats/records.h"

struct chunk_entry {
    uint64_t offset; /* of the header */
    struct chunk_header header;
};

struct chunk_index {
    VECTOR(struct chunk_entry) entries; /* in file order */
    uint64_t damaged;                   /* stretches that hold no whole chunk */
    uint64_t scanned_bytes;
};

bool chunk_header_is_valid(const struct chunk_header *header);

/* Goes on from the last scan. In a file that `is_growing`, half a chunk is left for the next. */
void chunk_index_scan(int fd, uint64_t file_bytes, bool is_growing, struct chunk_index *index);

/* A chunk's bytes on their way from the file. A large one's are inflated by another thread. */
struct chunk_load {
    int fd;
    const struct chunk_entry *entry;
    uint8_t *stored;
    uint8_t *raw;
    bool is_sound;
    bool has_thread;
    pthread_t thread;
};

/* `load` must not move until it is deinited, or given to chunk_init. A zeroed one may be deinited.
 */
void chunk_load_init(struct chunk_load *load, int fd, const struct chunk_entry *entry);
void chunk_load_deinit(struct chunk_load *load);

struct chunk {
    uint8_t *raw;
    VECTOR(const char *) strings;
    struct cursor records;
    uint64_t last_ns;
    struct record record; /* the one most recently decoded */
};

/* Uses up `load`. False if the chunk is damaged. Deinit it either way. */
bool chunk_init(struct chunk *chunk, struct chunk_load *load);
void chunk_deinit(struct chunk *chunk);

/* Decodes the next record of a known kind. False at the end, or with `records.failed` set. */
bool chunk_advance(struct chunk *chunk);

/* All the records of a chunk that is in memory, as far as it is sound. */
void chunk_decode(const struct chunk_header *header, const uint8_t *payload,
                  void (*sink)(void *context, const struct record *record), void *context);
