// SPDX-License-Identifier: BSD-2-Clause
#include "capture/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/allowance.h"
#include "base/files.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/chunk.h"
#include "capture/text_form.h"

/* Chunks overlap where a source delivered late. Real captures stay far below this. */
#define MAX_OPEN_CHUNKS 256
/* Real captures inflate about fourfold, and our writer packs even zeros less well than this. */
#define MAX_INFLATION 256
#define FREE_INFLATION_BYTES (16 << 20)
/* What a reading may keep. A real record takes several bytes of the file, and 200 or so to hold. */
#define FREE_MEMORY_BYTES (256 << 20)
#define MEMORY_PER_FILE_BYTE 128

struct capture_reader {
    int fd;
    char *path;
    uint64_t size_bytes;
    struct error *refusal;    /* until it is taken */
    struct chunk_index index; /* sorted by first time */
    record_filter *filter;
    void *filter_context;
};

/* The chunks being merged, in the order in which they began. */
struct merge {
    VECTOR(struct chunk) open;
    struct chunk_load ahead; /* the next to be opened */
    uint64_t damaged;
};

static int compare_entries(const void *left, const void *right)
{
    const struct chunk_entry *a = left, *b = right;

    return COMPARE(a->header.first_ns, b->header.first_ns) ?: COMPARE(a->offset, b->offset);
}

/* Swaps the reader's text file for its binary form, so that there is one way of reading. */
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

static bool is_bomb(const struct capture_reader *reader)
{
    uint64_t raw_bytes = 0;

    vector_for_each (entry, &reader->index.entries)
        raw_bytes += entry->header.raw_bytes;
    return raw_bytes > FREE_INFLATION_BYTES + MAX_INFLATION * reader->size_bytes;
}

struct error *capture_open(const char *path, struct capture_reader **out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? error_system(errno, "cannot open %s", path) : capture_open_fd(fd, path, out);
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
    chunk_index_scan(reader->fd, reader->size_bytes, &reader->index);
    if (is_bomb(reader))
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
    struct period period = {reader->index.entries.items[0].header.first_ns, 0};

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
    merge->damaged += chunk->records.failed;
    chunk_deinit(chunk);
    vector_remove(&merge->open, (size_t)(chunk - merge->open.items), 1);
}

/* `following` is NULL after the last. */
static void merge_open(struct merge *merge, int fd, const struct chunk_entry *following)
{
    struct chunk chunk;

    if (!chunk_init(&chunk, &merge->ahead))
        chunk.records.failed = true;
    if (following)
        chunk_load_init(&merge->ahead, fd, following);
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

struct error *capture_read(struct capture_reader *reader, record_sink *sink, void *context)
{
    CLEANUP(merge_deinit) struct merge merge = {.damaged = reader->index.damaged};
    const struct chunk_entry *next = reader->index.entries.items;
    const struct chunk_entry *end = next + reader->index.entries.count;
    uint64_t last_ns = next->header.first_ns;
    AUTO_PROGRESS struct progress progress = {"Reading", reader->path, reader->index.entries.count};
    struct memory_allowance allowance =
        memory_allowance_of(FREE_MEMORY_BYTES + MEMORY_PER_FILE_BYTE * reader->size_bytes);

    chunk_load_init(&merge.ahead, reader->fd, next);
    while ((next < end || merge.open.count) && !reader->refusal) {
        struct chunk *earliest = merge_earliest(&merge);

        if (earliest && (next == end || earliest->record.time_ns <= next->header.first_ns)) {
            last_ns = earliest->record.time_ns;
            if (reader->filter)
                reader->filter(reader->filter_context, &earliest->record);
            sink(context, &earliest->record);
            merge_advance(&merge, earliest);
        } else if (merge.open.count < MAX_OPEN_CHUNKS) {
            progress_show(&progress, (uint64_t)(next - reader->index.entries.items));
            next++;
            merge_open(&merge, reader->fd, next < end ? next : NULL);
        } else {
            return error_new("%s: more than %d chunks overlap in time, so this is not a capture "
                             "that stallplane wrote",
                             reader->path, MAX_OPEN_CHUNKS);
        }
        if (memory_allowance_is_spent(&allowance))
            capture_refuse(reader, format_size(allowance.size_bytes).text, "of memory");
    }
    if (merge.damaged && !reader->refusal)
        sink(context,
             &(struct record){RECORD_LOSS, last_ns, .loss = {LOSS_DAMAGED_CHUNKS, merge.damaged}});
    return take(reader->refusal);
}
