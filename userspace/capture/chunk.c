// SPDX-License-Identifier: BSD-2-Clause
/* Finds, decompresses and decodes chunks. formats/capture.h describes their layout. */
#include "capture/chunk.h"

#include <signal.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/files.h"
#include "capture/schema.h"

/*
 * A smaller chunk gets no thread. Inflating this much takes about ten times as long as starting a
 * thread.
 */
#define MIN_BYTES_FOR_THREAD (64 << 10)

bool chunk_header_is_valid(const struct chunk_header *header)
{
    return memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) == 0 &&
           header->header_crc ==
               crc32(0, (const Bytef *)header, offsetof(struct chunk_header, header_crc)) &&
           header->raw_bytes <= CHUNK_MAX_BYTES && header->stored_bytes <= CHUNK_MAX_STORED_BYTES &&
           header->first_ns <= header->last_ns && header->last_ns <= CAPTURE_MAX_TIME_NS;
}

/* Returns where the next valid header begins, or the size of the file. */
static uint64_t find_header(int fd, uint64_t offset, uint64_t file_bytes)
{
    struct chunk_header header;
    uint8_t window[1 << 15];

    while (offset + sizeof(header) <= file_bytes) {
        size_t size = min_u64(sizeof(window), file_bytes - offset);

        if (!read_all_at(fd, offset, size, window))
            break;
        for (size_t i = 0; i + sizeof(header) <= size; i++, offset++) {
            memcpy(&header, window + i, sizeof(header));
            if (chunk_header_is_valid(&header))
                return offset;
        }
    }
    return file_bytes;
}

void chunk_index_scan(int fd, uint64_t file_bytes, bool is_growing, struct chunk_index *index)
{
    uint64_t offset = max_u64(index->scanned_bytes, sizeof(struct capture_header));

    while (offset < file_bytes) {
        struct chunk_entry entry = {.offset = offset};
        bool is_valid = read_all_at(fd, offset, sizeof(entry.header), &entry.header) &&
                        chunk_header_is_valid(&entry.header);
        uint64_t end = offset + sizeof(entry.header) + entry.header.stored_bytes;

        if (is_growing && (!is_valid || end > file_bytes))
            break;
        if (is_valid)
            vector_push(&index->entries, entry);
        else
            index->damaged++;
        offset = is_valid ? end : find_header(fd, offset + 1, file_bytes);
    }
    index->scanned_bytes = offset;
}

static bool inflate_payload(const struct chunk_header *header, const uint8_t *stored, uint8_t *raw)
{
    z_stream stream = {.next_in = (Bytef *)stored,
                       .avail_in = header->stored_bytes,
                       .avail_out = header->raw_bytes};

    stream.next_out = raw;
    if (crc32(0, stored, header->stored_bytes) != header->payload_crc)
        return false;
    if (inflateInit(&stream) != Z_OK)
        out_of_memory();
    inflateValidate(&stream, false); /* our CRC makes zlib's checksum redundant */
    bool is_intact = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;

    inflateEnd(&stream);
    return is_intact;
}

static void *inflate_chunk(void *context)
{
    struct chunk_load *load = context;
    const struct chunk_header *header = &load->entry->header;

    load->is_intact = read_all_at(load->fd, load->entry->offset + sizeof(*header),
                                  header->stored_bytes, load->stored) &&
                      inflate_payload(header, load->stored, load->raw);
    return NULL;
}

void chunk_load_init(struct chunk_load *load, int fd, const struct chunk_entry *entry)
{
    sigset_t all, caller_mask;

    *load = (struct chunk_load){
        .fd = fd,
        .entry = entry,
        .stored = reallocate(NULL, entry->header.stored_bytes, 1),
        .raw = reallocate(NULL, entry->header.raw_bytes, 1),
    };
    if (entry->header.stored_bytes < MIN_BYTES_FOR_THREAD)
        return;
    /* The new thread inherits this mask, so signals still go to the caller's threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &caller_mask);
    load->has_thread = pthread_create(&load->thread, NULL, inflate_chunk, load) == 0;
    pthread_sigmask(SIG_SETMASK, &caller_mask, NULL);
}

void chunk_load_deinit(struct chunk_load *load)
{
    if (load->has_thread)
        pthread_join(load->thread, NULL);
    free(load->stored);
    free(load->raw);
    *load = (struct chunk_load){0};
}

static bool read_strings(struct chunk *chunk, const struct chunk_header *header)
{
    chunk->last_ns = header->last_ns;
    chunk->record.time_ns = header->first_ns;
    chunk->records = cursor_over(chunk->raw, header->raw_bytes);
    for (uint64_t left = cursor_varint(&chunk->records); left && !chunk->records.failed; left--) {
        const uint8_t *start = chunk->records.at;

        vector_push(&chunk->strings, cursor_string(&chunk->records));
        if (chunk->records.at - start > CAPTURE_MAX_STRING_BYTES)
            chunk->records.failed = true;
    }
    return !chunk->records.failed;
}

bool chunk_init(struct chunk *chunk, struct chunk_load *load)
{
    const struct chunk_header *header = &load->entry->header;

    if (load->has_thread)
        pthread_join(load->thread, NULL);
    else
        inflate_chunk(load);
    load->has_thread = false;
    bool is_intact = load->is_intact;

    *chunk = (struct chunk){.raw = take(load->raw)};
    chunk_load_deinit(load);
    return is_intact && read_strings(chunk, header);
}

void chunk_deinit(struct chunk *chunk)
{
    free(chunk->raw);
    vector_deinit(&chunk->strings);
}

/* Fields that the record lacks stay zero, and those that we do not know are ignored. */
static bool decode_fields(struct chunk *chunk, const struct record_schema *schema,
                          struct cursor body)
{
    const struct field *end = schema->fields + schema->field_count;

    for (const struct field *field = schema->fields; field < end && cursor_left(&body); field++) {
        uint64_t value = cursor_varint(&body);

        if (field->type == FIELD_STRING) {
            if (value > chunk->strings.count)
                return false;
            field_set_string(&chunk->record, field, value ? chunk->strings.items[value - 1] : NULL);
        } else if (field->type == FIELD_I64) {
            /* Undo the zigzag encoding. */
            field_set_number(&chunk->record, field, (value >> 1) ^ (0 - (value & 1)));
        } else if (value <= field_limit(field)) {
            field_set_number(&chunk->record, field, value);
        } else {
            return false;
        }
    }
    return !body.failed;
}

bool chunk_advance(struct chunk *chunk)
{
    struct cursor *records = &chunk->records;

    while (cursor_left(records) && !records->failed) {
        uint64_t kind = cursor_varint(records);
        uint64_t size = cursor_varint(records);
        uint64_t delta_ns = cursor_varint(records);
        struct cursor body = cursor_slice(records, size);
        const struct record_schema *schema = record_schema(kind);
        uint64_t previous_ns = chunk->record.time_ns;

        if (records->failed || delta_ns > chunk->last_ns - previous_ns) {
            records->failed = true;
            break;
        }
        if (schema)
            memset(&chunk->record, 0, schema->record_bytes);
        chunk->record.time_ns = previous_ns + delta_ns;
        if (!schema)
            continue;
        chunk->record.kind = (enum record_kind)kind;
        records->failed = !decode_fields(chunk, schema, body);
        return !records->failed;
    }
    return false;
}

void chunk_decode(const struct chunk_header *header, const uint8_t *payload,
                  void (*sink)(void *context, const struct record *record), void *context)
{
    CLEANUP(chunk_deinit) struct chunk chunk = {.raw = reallocate(NULL, header->raw_bytes, 1)};

    if (!inflate_payload(header, payload, chunk.raw) || !read_strings(&chunk, header))
        return;
    while (chunk_advance(&chunk))
        sink(context, &chunk.record);
}
