// SPDX-License-Identifier: BSD-2-Clause
/* Merges a capture's chunks into one stream in time order, and limits the memory used. */
#include "capture/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/chunk.h"
#include "capture/text_form.h"

/* How many chunks may overlap in time. Late records cause overlaps, but far fewer than this. */
#define MAX_OPEN_CHUNKS 256
/*
 * Real captures inflate about fourfold. Our writer does not reach this ratio even if all the data
 * is zero.
 */
#define MAX_INFLATION 256
#define BASE_INFLATION_BYTES (16 << 20) /* allowed on top of the ratio */
/*
 * The heap growth allowed during one read is a base plus an amount per byte of the file. A real
 * record takes several bytes in the file and about 200 in memory.
 */
#define BASE_MEMORY_BYTES (256 << 20)
#define MEMORY_PER_FILE_BYTE 128
/* Measuring the heap walks malloc's free lists, so allocate at least this much between checks. */
#define HEAP_CHECK_SPACING_BYTES (16 << 20)
#define FOLLOW_LAG_NS (4 * SECOND) /* the lag in time, on top of lag_bytes */

struct capture_reader {
    int fd;
    char *path;
    uint64_t size_bytes;
    struct error *refusal;    /* set when a limit is exceeded, until it is returned to the caller */
    struct chunk_index index; /* sorted by first_ns */
    record_filter *filter;
    void *filter_context;
    bool (*await_growth)(void *context); /* NULL unless the file is being followed */
    void *growth_context;
    uint64_t lag_bytes;
    uint64_t extra_memory_bytes; /* memory allowed beyond the usual limit, for this read */
    uint64_t initial_heap_bytes;
    uint64_t next_heap_check_bytes; /* check when bytes_requested reaches this */
};

/* The state of one read. A chunk is "open" from its decompression until its last record. */
struct merge {
    VECTOR(struct chunk) open; /* in order of start time */
    struct chunk_load ahead;   /* the next chunk to open, loaded in advance */
    size_t opened;             /* how many of the index's entries have been opened */
    uint64_t until_ns;         /* later records wait for the file to grow */
    uint64_t last_ns;          /* the time of the last record delivered */
    uint64_t damaged;          /* how many opened chunks were damaged */
};

static int compare_entries(const void *left, const void *right)
{
    const struct chunk_entry *a = left, *b = right;

    if (a->header.first_ns != b->header.first_ns)
        return COMPARE(a->header.first_ns, b->header.first_ns);
    return COMPARE(a->offset, b->offset);
}

/* Replaces the reader's text file with its binary form, so that one code path reads both. */
static struct error *compile_text(struct capture_reader *reader)
{
    AUTO_FCLOSE FILE *text = fdopen(reader->fd, "r");

    if (!text)
        out_of_memory();
    reader->fd = memfd_create("capture", MFD_CLOEXEC);
    if (reader->fd < 0)
        return error_system(errno, "cannot make a file in memory");
    return text_form_compile(text, reader->fd);
}

bool is_capture_file(int fd)
{
    char start[sizeof(UTF8_BYTE_ORDER_MARK CAPTURE_TEXT_MAGIC)] = "";

    return pread(fd, start, sizeof(start) - 1, 0) > 0 &&
           (strstr(start, CAPTURE_TEXT_MAGIC) || starts_with(start, CAPTURE_MAGIC));
}

static struct error *check_header(struct capture_reader *reader)
{
    struct capture_header header;
    char start[sizeof(UTF8_BYTE_ORDER_MARK CAPTURE_TEXT_MAGIC)] = "";

    if (pread(reader->fd, start, sizeof(start) - 1, 0) < 0)
        return error_system(errno, "cannot read it");
    if (strstr(start, CAPTURE_TEXT_MAGIC))
        return compile_text(reader);
    if (!read_all_at(reader->fd, 0, sizeof(header), &header) ||
        memcmp(header.magic, CAPTURE_MAGIC, sizeof(header.magic)) != 0)
        return error_new("not a stallplane capture (name a " CAPTURE_SUFFIX
                         " file, or the directory that `stallplane record` wrote)");
    if (header.version != CAPTURE_VERSION)
        return error_new("the capture has format %u, but stallplane " STALLPLANE_VERSION
                         " reads format %u (use a newer stallplane)",
                         header.version, CAPTURE_VERSION);
    return NULL;
}

static bool is_decompression_bomb(const struct capture_reader *reader)
{
    uint64_t raw_bytes = 0;

    vector_for_each (entry, &reader->index.entries)
        raw_bytes += entry->header.raw_bytes;
    return raw_bytes > BASE_INFLATION_BYTES + MAX_INFLATION * reader->size_bytes;
}

struct error *capture_open(const char *path, struct capture_reader **out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    return capture_open_fd(fd, path, out);
}

struct error *capture_open_fd(int fd, const char *path, struct capture_reader **out)
{
    AUTO_CAPTURE struct capture_reader *reader = allocate(1, sizeof(*reader));
    struct stat status;

    reader->path = copy_string(path);
    reader->fd = fd;
    struct error *error = check_header(reader);
    if (error)
        return error_context(error, "%s", path);
    if (fstat(reader->fd, &status) < 0)
        return error_system(errno, "cannot read %s", path);

    reader->size_bytes = (uint64_t)status.st_size;
    chunk_index_scan(reader->fd, reader->size_bytes, false, &reader->index);
    if (is_decompression_bomb(reader))
        return error_new("%s: it would inflate to more than %d times its size, so this is not a "
                         "capture that stallplane wrote",
                         path, MAX_INFLATION);
    if (!reader->index.entries.count)
        return error_new("%s: the capture holds no records: it was cut off at its start "
                         "(copy it again, or record again)",
                         path);
    vector_sort(&reader->index.entries, compare_entries);
    *out = take(reader);
    return NULL;
}

void capture_close(struct capture_reader *reader)
{
    close_indirect(&reader->fd);
    vector_deinit(&reader->index.entries);
    free(reader->path);
    free(reader);
}

void capture_set_filter(struct capture_reader *reader, record_filter *filter, void *context)
{
    reader->filter = filter;
    reader->filter_context = context;
}

bool capture_has_filter(const struct capture_reader *reader)
{
    return reader->filter != NULL;
}

void capture_allow_memory(struct capture_reader *reader, uint64_t size_bytes)
{
    reader->extra_memory_bytes += size_bytes;
}

void capture_refuse(struct capture_reader *reader, const char *limit, const char *of_what)
{
    if (!reader->refusal)
        reader->refusal =
            error_new("%s: it needs more than %s %s, the limit for a capture of %s "
                      "(if stallplane wrote it, record for a shorter time, or fewer processes)",
                      reader->path, limit, of_what, format_size(reader->size_bytes).text);
}

struct error *capture_take_refusal(struct capture_reader *reader)
{
    return take(reader->refusal);
}

uint64_t capture_size_bytes(const struct capture_reader *reader)
{
    return reader->size_bytes;
}

struct period capture_period(const struct capture_reader *reader)
{
    struct period period = {.start_ns = reader->index.entries.items[0].header.first_ns};

    vector_for_each (entry, &reader->index.entries)
        period.end_ns = max_u64(period.end_ns, entry->header.last_ns);
    return period;
}

static void merge_deinit(struct merge *merge)
{
    vector_for_each (chunk, &merge->open)
        chunk_deinit(chunk);
    vector_deinit(&merge->open);
    chunk_load_deinit(&merge->ahead);
}

static void merge_advance(struct merge *merge, struct chunk *chunk)
{
    if (chunk_advance(chunk))
        return;
    if (chunk->records.failed)
        merge->damaged++;
    chunk_deinit(chunk);
    vector_remove(&merge->open, (size_t)(chunk - merge->open.items), 1);
}

/* The next chunk to open, or NULL after the last. */
static const struct chunk_entry *merge_next_entry(const struct merge *merge,
                                                  const struct capture_reader *reader)
{
    if (merge->opened >= reader->index.entries.count)
        return NULL;
    return &reader->index.entries.items[merge->opened];
}

static void merge_load_next(struct merge *merge, const struct capture_reader *reader)
{
    if (merge_next_entry(merge, reader))
        chunk_load_init(&merge->ahead, reader->fd, merge_next_entry(merge, reader));
}

static void merge_open_next(struct merge *merge, const struct capture_reader *reader)
{
    struct chunk chunk;

    if (!chunk_init(&chunk, &merge->ahead))
        chunk.records.failed = true;
    merge->opened++;
    merge_load_next(merge, reader);
    vector_push(&merge->open, chunk);
    merge_advance(merge, vector_last(&merge->open));
}

static struct chunk *merge_earliest(struct merge *merge)
{
    struct chunk *earliest = NULL;

    vector_for_each (chunk, &merge->open)
        if (!earliest || chunk->record.time_ns < earliest->record.time_ns)
            earliest = chunk;
    return earliest;
}

void capture_follow(struct capture_reader *reader, uint64_t lag_bytes,
                    bool (*await_growth)(void *context), void *context)
{
    reader->await_growth = await_growth;
    reader->growth_context = context;
    reader->lag_bytes = lag_bytes;
    /* Scan again from the start: the scan at opening may have met a chunk that was half written. */
    reader->index.entries.count = reader->index.damaged = reader->index.scanned_bytes = 0;
    chunk_index_scan(reader->fd, reader->size_bytes, true, &reader->index);
    vector_sort(&reader->index.entries, compare_entries);
}

/* No chunk that is yet to be written is expected to begin before this time. */
static uint64_t complete_until_ns(const struct merge *merge, const struct capture_reader *reader)
{
    const struct chunk_index *index = &reader->index;
    uint64_t newest_ns = 0, lagging_ns = UINT64_MAX;

    for (size_t i = merge->opened; i < index->entries.count; i++) {
        const struct chunk_entry *entry = &index->entries.items[i];

        newest_ns = max_u64(newest_ns, entry->header.last_ns);
        if (entry->offset + reader->lag_bytes >= index->scanned_bytes)
            lagging_ns = min_u64(lagging_ns, entry->header.first_ns);
    }
    return min_u64(lagging_ns, sub_sat(newest_ns, FOLLOW_LAG_NS));
}

/* Waits for the file to grow, and adds its new chunks to the index. */
static struct error *merge_extend(struct merge *merge, struct capture_reader *reader)
{
    struct chunk_index *index = &reader->index;
    bool is_growing = reader->await_growth(reader->growth_context);
    size_t known = index->entries.count;
    struct stat status;

    chunk_load_deinit(&merge->ahead);
    if (!is_growing)
        reader->await_growth = NULL;
    if (fstat(reader->fd, &status) < 0)
        return error_system(errno, "cannot read %s", reader->path);
    reader->size_bytes = (uint64_t)status.st_size;
    chunk_index_scan(reader->fd, reader->size_bytes, is_growing, index);
    for (size_t i = known; i < index->entries.count; i++)
        if (index->entries.items[i].header.first_ns < merge->until_ns)
            return error_system(ESTALE, "%s has a record that came too late", reader->path);
    qsort(index->entries.items + merge->opened, index->entries.count - merge->opened,
          sizeof(*index->entries.items), compare_entries);
    merge->until_ns =
        is_growing ? max_u64(merge->until_ns, complete_until_ns(merge, reader)) : UINT64_MAX;
    merge_load_next(merge, reader);
    return NULL;
}

static uint64_t memory_limit_bytes(const struct capture_reader *reader)
{
    return BASE_MEMORY_BYTES + MEMORY_PER_FILE_BYTE * reader->size_bytes +
           reader->extra_memory_bytes;
}

static uint64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

void capture_reset_memory_limit(struct capture_reader *reader)
{
    reader->extra_memory_bytes = 0;
    reader->initial_heap_bytes = heap_bytes();
    reader->next_heap_check_bytes = bytes_requested + memory_limit_bytes(reader) / 2;
}

void capture_check_memory_limit(struct capture_reader *reader)
{
    if (bytes_requested < reader->next_heap_check_bytes)
        return;
    uint64_t limit_bytes = memory_limit_bytes(reader);
    uint64_t left_bytes = sub_sat(reader->initial_heap_bytes + limit_bytes, heap_bytes());

    /* Check again after only half of left_bytes, since bytes_requested omits malloc's overhead. */
    reader->next_heap_check_bytes =
        bytes_requested + max_u64(left_bytes / 2, HEAP_CHECK_SPACING_BYTES);
    if (!left_bytes)
        capture_refuse(reader, format_size(limit_bytes).text, "of memory");
}

/* Delivers the records before merge->until_ns. */
static struct error *merge_deliver(struct merge *merge, struct capture_reader *reader,
                                   record_sink *sink, void *context)
{
    AUTO_PROGRESS struct progress progress = {
        .verb = "Reading",
        .subject = reader->path,
        .total = reader->index.entries.count,
    };
    const struct chunk_entry *next = merge_next_entry(merge, reader);

    while (!reader->refusal) {
        struct chunk *earliest = merge_earliest(merge);
        uint64_t next_ns = next ? next->header.first_ns : UINT64_MAX;
        uint64_t record_ns = earliest ? earliest->record.time_ns : UINT64_MAX;

        if (min_u64(record_ns, next_ns) >= merge->until_ns)
            break;
        if (earliest && record_ns <= next_ns) {
            merge->last_ns = record_ns;
            if (reader->filter)
                reader->filter(reader->filter_context, &earliest->record);
            sink(context, &earliest->record);
            merge_advance(merge, earliest);
        } else if (merge->open.count < MAX_OPEN_CHUNKS) {
            progress_show(&progress, merge->opened);
            merge_open_next(merge, reader);
            next = merge_next_entry(merge, reader);
        } else {
            return error_new("%s: more than %d chunks overlap in time, so this is not a capture "
                             "that stallplane wrote",
                             reader->path, MAX_OPEN_CHUNKS);
        }
        capture_check_memory_limit(reader);
    }
    return take(reader->refusal);
}

struct error *capture_read(struct capture_reader *reader, record_sink *sink, void *context)
{
    CLEANUP(merge_deinit)
    struct merge merge = {
        .until_ns = reader->await_growth ? 0 : UINT64_MAX,
        .last_ns = capture_period(reader).start_ns,
    };
    struct error *error = NULL;

    capture_reset_memory_limit(reader);
    merge_load_next(&merge, reader);
    do {
        if (reader->await_growth)
            error = merge_extend(&merge, reader);
        if (!error)
            error = merge_deliver(&merge, reader, sink, context);
    } while (!error && reader->await_growth);
    uint64_t damaged = reader->index.damaged + merge.damaged;

    if (error || !damaged)
        return error;
    struct record loss = {
        .kind = RECORD_LOSS,
        .time_ns = merge.last_ns,
        .loss = {.counter = LOSS_DAMAGED_CHUNKS, .count = damaged},
    };

    sink(context, &loss);
    return take(reader->refusal);
}
