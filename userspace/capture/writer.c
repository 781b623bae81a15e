// SPDX-License-Identifier: BSD-2-Clause
#include "capture/writer.h"

#include <errno.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/files.h"
#include "base/intern.h"
#include "base/units.h"
#include "capture/schema.h"
#include "formats/capture.h"

#define FRAMING_MAX_BYTES ((size_t)1 + 2 + VARINT_MAX_BYTES) /* kind, size, time */
/* More than any one record can add to a chunk, with its strings. */
#define RECORD_MAX_BYTES ((size_t)9 * CAPTURE_MAX_STRING_BYTES)

/* A chunk is compressed once a second, with cold caches, so small tables are the faster. */
#define WINDOW_BITS 13
#define MEMORY_LEVEL 6

/* Of a size limit: an eighth is kept for the threads' last sums, and this for the last words. */
#define SUMS_RESERVE_BYTES (4 << 20)
#define LAST_RESERVE_BYTES 4096
/* Its header, and what zlib adds to bytes that it cannot pack. */
#define CHUNK_OVERHEAD_BYTES 1024

/* A record whose fields are encoded, but whose time cannot be until the chunk is sorted. */
struct pending_record {
    uint64_t time_ns;
    uint32_t offset;
    uint16_t size_bytes;
    uint16_t kind;
};

struct capture_writer {
    int fd;
    int failure;
    uint64_t written_bytes;
    uint64_t max_bytes;
    uint64_t dropped;
    z_stream deflater;
    struct string_pool strings;
    VECTOR(struct pending_record) records;
    bool is_sorted;
    size_t field_bytes;
    uint8_t fields[CHUNK_MAX_BYTES];
    uint8_t raw[CHUNK_MAX_BYTES];
    uint8_t stored[sizeof(struct chunk_header) + CHUNK_MAX_STORED_BYTES];
};

struct capture_writer *capture_writer_create(int fd)
{
    struct capture_writer *writer = allocate(1, sizeof(*writer));
    struct capture_header header = {.version = CAPTURE_VERSION};

    if (deflateInit2(&writer->deflater, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
    memcpy(header.magic, CAPTURE_MAGIC, sizeof(header.magic));
    writer->fd = fd;
    writer->is_sorted = true;
    writer->written_bytes = sizeof(header);
    writer->failure = write_all(fd, &header, sizeof(header));
    return writer;
}

void capture_writer_destroy(struct capture_writer *writer)
{
    deflateEnd(&writer->deflater);
    string_pool_deinit(&writer->strings);
    vector_deinit(&writer->records);
    free(writer);
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending_record *a = left, *b = right;

    /* Records with one time keep the order in which they were added. */
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->offset, b->offset);
}

static size_t assemble_chunk(struct capture_writer *writer)
{
    uint8_t *out = put_varint(writer->raw, writer->strings.strings.count);
    uint64_t previous_ns = writer->records.items[0].time_ns;

    vector_for_each (text, &writer->strings.strings)
        out = mempcpy(out, *text, strlen(*text) + 1);
    vector_for_each (record, &writer->records) {
        out = put_varint(out, record->kind);
        out = put_varint(out, record->size_bytes);
        out = put_varint(out, record->time_ns - previous_ns);
        out = mempcpy(out, writer->fields + record->offset, record->size_bytes);
        previous_ns = record->time_ns;
    }
    return (size_t)(out - writer->raw);
}

static int write_chunk(struct capture_writer *writer)
{
    z_stream *deflater = &writer->deflater;
    uint8_t *payload = writer->stored + sizeof(struct chunk_header);

    if (!writer->is_sorted)
        vector_sort(&writer->records, compare_pending);
    deflateReset(deflater);
    deflater->next_in = writer->raw;
    deflater->avail_in = (uInt)assemble_chunk(writer);
    deflater->next_out = payload;
    deflater->avail_out = CHUNK_MAX_STORED_BYTES;
    if (deflate(deflater, Z_FINISH) != Z_STREAM_END)
        return EOVERFLOW;

    struct chunk_header header = {
        .stored_bytes = (uint32_t)deflater->total_out,
        .raw_bytes = (uint32_t)deflater->total_in,
        .record_count = (uint32_t)writer->records.count,
        .first_ns = writer->records.items[0].time_ns,
        .last_ns = vector_last(&writer->records)->time_ns,
        .payload_crc = (uint32_t)crc32(0, payload, (uInt)deflater->total_out),
    };
    memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
    header.header_crc =
        (uint32_t)crc32(0, (const Bytef *)&header, offsetof(struct chunk_header, header_crc));
    memcpy(writer->stored, &header, sizeof(header));
    writer->written_bytes += sizeof(header) + header.stored_bytes;
    return write_all(writer->fd, writer->stored, sizeof(header) + header.stored_bytes);
}

int capture_flush(struct capture_writer *writer)
{
    if (writer->records.count && !writer->failure)
        writer->failure = write_chunk(writer);
    string_pool_deinit(&writer->strings);
    writer->records.count = 0;
    writer->field_bytes = 0;
    writer->is_sorted = true;
    return writer->failure;
}

static uint64_t encode_string(struct capture_writer *writer, const char *text)
{
    if (!text)
        return 0;
    if (strnlen(text, CAPTURE_MAX_STRING_BYTES) < CAPTURE_MAX_STRING_BYTES)
        return intern_id(&writer->strings, text);
    AUTO_FREE char *cut = format_string("%.*s...", CAPTURE_MAX_STRING_BYTES - 4, text);
    return intern_id(&writer->strings, cut);
}

static uint64_t encode_field(struct capture_writer *writer, const struct record *record,
                             const struct field *field)
{
    if (field->type == FIELD_STRING)
        return encode_string(writer, field_string(record, field));

    uint64_t number = field_number(record, field);
    if (field->type == FIELD_I64)
        return (number << 1) ^ (0 - (number >> 63));
    return field->type == FIELD_TIME ? min_u64(number, CAPTURE_MAX_TIME_NS) : number;
}

static size_t pending_bytes(const struct capture_writer *writer)
{
    return writer->strings.size_bytes + writer->field_bytes +
           writer->records.count * FRAMING_MAX_BYTES;
}

void capture_limit_size(struct capture_writer *writer, uint64_t max_bytes)
{
    writer->max_bytes = max_bytes;
}

bool capture_is_full(const struct capture_writer *writer)
{
    return writer->dropped > 0;
}

static size_t most_bytes_of(const struct record *record, const struct record_schema *schema)
{
    size_t size = FRAMING_MAX_BYTES + schema->field_count * VARINT_MAX_BYTES;

    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++)
        if (field->type == FIELD_STRING)
            size += strnlen(field_string(record, field) ?: "", CAPTURE_MAX_STRING_BYTES) + 1;
    return size;
}

static bool has_room_for(struct capture_writer *writer, const struct record *record,
                         const struct record_schema *schema)
{
    enum record_kind kind = record->kind;
    bool is_last_word = kind <= RECORD_NOTICE;
    bool is_event = !is_last_word && kind != RECORD_THREAD && kind != RECORD_SYSCALL_SUM &&
                    kind != RECORD_PROCESS && kind != RECORD_GPU_STATUS;
    uint64_t needed = CHUNK_OVERHEAD_BYTES + most_bytes_of(record, schema) +
                      (is_last_word ? 0 : LAST_RESERVE_BYTES) +
                      (is_event ? min_u64(writer->max_bytes / 8, SUMS_RESERVE_BYTES) : 0);

    if (is_event && writer->dropped)
        return false;
    /* Only compressing what is pending tells how much room there really is. */
    if (writer->written_bytes + pending_bytes(writer) + needed > writer->max_bytes)
        writer->failure = capture_flush(writer);
    return writer->written_bytes + needed <= writer->max_bytes;
}

void capture_add(struct capture_writer *writer, const struct record *record)
{
    const struct record_schema *schema = record_schema(record->kind);

    if (writer->max_bytes && !has_room_for(writer, record, schema)) {
        writer->dropped++;
        return;
    }
    uint8_t *start = writer->fields + writer->field_bytes, *out = start, *end = start;
    uint64_t time_ns = min_u64(record->time_ns, CAPTURE_MAX_TIME_NS);

    for (size_t i = 0; i < schema->field_count; i++) {
        uint64_t value = encode_field(writer, record, &schema->fields[i]);

        out = put_varint(out, value);
        if (value)
            end = out; /* trailing zeros are left out */
    }
    if (writer->records.count && time_ns < vector_last(&writer->records)->time_ns)
        writer->is_sorted = false;
    vector_push(&writer->records, (struct pending_record){
                                      .time_ns = time_ns,
                                      .offset = (uint32_t)writer->field_bytes,
                                      .size_bytes = (uint16_t)(end - start),
                                      .kind = (uint16_t)record->kind,
                                  });
    /* The extra byte keeps offsets distinct, which the sort relies on. */
    writer->field_bytes += (size_t)(end - start) + 1;

    if (pending_bytes(writer) > CHUNK_MAX_BYTES - RECORD_MAX_BYTES)
        writer->failure = capture_flush(writer);
}

void capture_notice(struct capture_writer *writer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    capture_add(writer, &(struct record){RECORD_NOTICE, monotonic_ns(), .notice = {text}});
}

void capture_loss(struct capture_writer *writer, const char *counter, uint64_t count)
{
    capture_add(writer, &(struct record){RECORD_LOSS, monotonic_ns(), .loss = {counter, count}});
}

void capture_note_overflow(struct capture_writer *writer)
{
    if (!writer->dropped)
        return;
    capture_loss(writer, "over_max_size", writer->dropped);
    capture_notice(writer,
                   "The recording ended when its capture reached its limit of %s (`record` takes "
                   "another with --max-size).",
                   format_size(writer->max_bytes).text);
}
