// SPDX-License-Identifier: BSD-2-Clause
/* Encodes records, gathers them into chunks, and enforces the size limit. */
#include "capture/writer.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "base/files.h"
#include "base/intern.h"
#include "base/units.h"
#include "capture/chunk_output.h"
#include "capture/schema.h"

#define FRAMING_MAX_BYTES ((size_t)1 + 2 + VARINT_MAX_BYTES) /* kind, size, time */
/* More than any one record can add to a chunk, with its strings. */
#define RECORD_MAX_BYTES ((size_t)9 * CAPTURE_MAX_STRING_BYTES)

/*
 * Two reserves are kept within a size limit. The sums reserve is for the final thread, syscall sum,
 * process and GPU status records. It is an eighth of the limit, up to SUMS_RESERVE_BYTES. The
 * essential reserve is for start, stop, tick, loss and notice records.
 */
#define SUMS_RESERVE_BYTES (4 << 20)
#define ESSENTIAL_RESERVE_BYTES 4096
/* A chunk's header, and what zlib adds to incompressible data. */
#define CHUNK_OVERHEAD_BYTES 1024

/*
 * A record with encoded fields. Its time is encoded only after sorting, because it is stored as a
 * difference from the previous record's.
 */
struct pending_record {
    uint64_t time_ns;
    uint32_t offset; /* in the writer's `fields` */
    uint16_t size_bytes;
    uint16_t kind;
};

struct capture_writer {
    struct chunk_output *output;
    int header_errno;
    uint64_t max_bytes;
    uint64_t dropped_over_limit; /* how many records the size limit kept out */
    uint64_t dropped_from_queue; /* how many records were lost to a full output queue */
    struct string_pool strings;
    VECTOR(struct pending_record) records;
    bool is_sorted;
    size_t field_bytes;              /* how much of `fields` is in use */
    uint8_t fields[CHUNK_MAX_BYTES]; /* the pending records' encoded fields */
    uint8_t raw[CHUNK_MAX_BYTES];    /* the assembled chunk, before compression */
};

int capture_write_header(int fd)
{
    struct capture_header header = {.version = CAPTURE_VERSION};

    memcpy(header.magic, CAPTURE_MAGIC, sizeof(header.magic));
    return write_all(fd, &header, sizeof(header));
}

struct capture_writer *capture_writer_resume(int fd, uint64_t written_bytes)
{
    struct capture_writer *writer = allocate(1, sizeof(*writer));

    writer->output = chunk_output_create(fd, written_bytes);
    writer->is_sorted = true;
    return writer;
}

struct capture_writer *capture_writer_create(int fd)
{
    struct capture_writer *writer = capture_writer_resume(fd, sizeof(struct capture_header));

    writer->header_errno = capture_write_header(fd);
    return writer;
}

void capture_writer_destroy(struct capture_writer *writer)
{
    chunk_output_destroy(writer->output);
    string_pool_deinit(&writer->strings);
    vector_deinit(&writer->records);
    free(writer);
}

void capture_write_in_background(struct capture_writer *writer, bool is_enabled)
{
    if (is_enabled)
        chunk_output_start_thread(writer->output);
    else
        chunk_output_stop_thread(writer->output);
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending_record *a = left, *b = right;

    /* Records with equal times keep the order in which they were added. */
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

/* Returns false if the chunk was dropped. */
static bool write_chunk(struct capture_writer *writer)
{
    if (!writer->is_sorted)
        vector_sort(&writer->records, compare_pending);
    struct chunk_header header = {
        .raw_bytes = (uint32_t)assemble_chunk(writer),
        .record_count = (uint32_t)writer->records.count,
        .first_ns = writer->records.items[0].time_ns,
        .last_ns = vector_last(&writer->records)->time_ns,
    };

    return chunk_output_put(writer->output, header, writer->raw);
}

int capture_failure(const struct capture_writer *writer)
{
    return writer->header_errno ? writer->header_errno : chunk_output_failure(writer->output);
}

static void end_chunk(struct capture_writer *writer)
{
    if (writer->records.count && !capture_failure(writer) && !write_chunk(writer))
        writer->dropped_from_queue += writer->records.count;
    string_pool_deinit(&writer->strings);
    writer->records.count = 0;
    writer->field_bytes = 0;
    writer->is_sorted = true;
}

int capture_flush(struct capture_writer *writer)
{
    if (writer->dropped_from_queue)
        capture_loss(writer, "write_queue_full", writer->dropped_from_queue);
    end_chunk(writer);
    return capture_failure(writer);
}

uint64_t capture_written_bytes(const struct capture_writer *writer)
{
    return chunk_output_size_bytes(writer->output);
}

static uint64_t encode_string(struct capture_writer *writer, const char *text)
{
    if (!text)
        return 0;
    if (strnlen(text, CAPTURE_MAX_STRING_BYTES) < CAPTURE_MAX_STRING_BYTES)
        return intern_id(&writer->strings, text);
    AUTO_FREE char *truncated = format_string("%.*s...", CAPTURE_MAX_STRING_BYTES - 4, text);
    return intern_id(&writer->strings, truncated);
}

static uint64_t encode_field(struct capture_writer *writer, const struct record *record,
                             const struct field *field)
{
    if (field->type == FIELD_STRING)
        return encode_string(writer, field_string(record, field));

    uint64_t number = field_number(record, field);
    if (field->type == FIELD_I64)
        return (number << 1) ^ (0 - (number >> 63)); /* zigzag encoding */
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
    return writer->dropped_over_limit > 0;
}

static size_t max_record_bytes(const struct record *record, const struct record_schema *schema)
{
    size_t size = FRAMING_MAX_BYTES + schema->field_count * VARINT_MAX_BYTES;

    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++)
        if (field->type == FIELD_STRING)
            size += strnlen(field_string(record, field) ?: "", CAPTURE_MAX_STRING_BYTES) + 1;
    return size;
}

static uint64_t sums_reserve_bytes(const struct capture_writer *writer)
{
    return min_u64(writer->max_bytes / 8, SUMS_RESERVE_BYTES);
}

uint64_t capture_room_for_ordinary_records(const struct capture_writer *writer)
{
    return sub_sat(writer->max_bytes, capture_written_bytes(writer) + sums_reserve_bytes(writer) +
                                          ESSENTIAL_RESERVE_BYTES + CHUNK_OVERHEAD_BYTES);
}

static bool has_room_for(struct capture_writer *writer, const struct record *record,
                         const struct record_schema *schema)
{
    enum record_kind kind = record->kind;
    bool is_essential = kind <= RECORD_NOTICE; /* start, stop, tick, loss or notice */
    bool is_ordinary = !is_essential && kind != RECORD_THREAD && kind != RECORD_SYSCALL_SUM &&
                       kind != RECORD_PROCESS && kind != RECORD_GPU_STATUS;
    uint64_t needed = CHUNK_OVERHEAD_BYTES + max_record_bytes(record, schema) +
                      (is_essential ? 0 : ESSENTIAL_RESERVE_BYTES) +
                      (is_ordinary ? sums_reserve_bytes(writer) : 0);

    if (is_ordinary && writer->dropped_over_limit)
        return false;
    /*
     * The pending records' compressed size is unknown until they are written, so write them if the
     * limit is near.
     */
    if (capture_written_bytes(writer) + pending_bytes(writer) + needed > writer->max_bytes) {
        end_chunk(writer);
        chunk_output_wait(writer->output);
    }
    return capture_written_bytes(writer) + needed <= writer->max_bytes;
}

void capture_add(struct capture_writer *writer, const struct record *record)
{
    const struct record_schema *schema = record_schema(record->kind);

    if (writer->max_bytes && !has_room_for(writer, record, schema)) {
        writer->dropped_over_limit++;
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
        end_chunk(writer);
}

void capture_notice(struct capture_writer *writer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    capture_add(writer, &(struct record){.kind = RECORD_NOTICE,
                                         .time_ns = monotonic_ns(),
                                         .notice = {.text = text}});
}

void capture_loss(struct capture_writer *writer, const char *counter, uint64_t count)
{
    capture_add(writer, &(struct record){.kind = RECORD_LOSS,
                                         .time_ns = monotonic_ns(),
                                         .loss = {.counter = counter, .count = count}});
}

void capture_report_overflow(struct capture_writer *writer)
{
    if (!writer->dropped_over_limit)
        return;
    capture_loss(writer, "over_max_size", writer->dropped_over_limit);
    capture_notice(writer,
                   "The recording ended when its capture reached its limit of %s (raise the limit "
                   "with `record --max-size`).",
                   format_size(writer->max_bytes).text);
}
