// SPDX-License-Identifier: BSD-2-Clause
/* Finds the chunks of a capture, and decodes one. */
#pragma once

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
};

void chunk_index_scan(int fd, uint64_t file_bytes, struct chunk_index *index);

struct chunk {
    uint8_t *raw;
    VECTOR(const char *) strings;
    struct cursor records;
    uint64_t last_ns;
    struct record record; /* the one most recently decoded */
};

/* False if the chunk is damaged. Deinit it either way. */
bool chunk_init(struct chunk *chunk, int fd, const struct chunk_entry *entry);
void chunk_deinit(struct chunk *chunk);

/* Decodes the next record of a known kind. False at the end, or with `records.failed` set. */
bool chunk_advance(struct chunk *chunk);
