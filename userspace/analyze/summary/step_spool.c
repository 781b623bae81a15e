// SPDX-License-Identifier: BSD-2-Clause
/* Writes and reads the spool file, and compresses the segments in it. */
#include "analyze/summary/step_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "base/cursor.h"

#define MAX_BYTES_IN_MEMORY (128 << 20) /* the file's size limit if it is on tmpfs */
/* The file may take 1/4 of the free space, which leaves room for output to the same disk. */
#define FREE_SPACE_DIVISOR 4

#define SEGMENT_WORDS (sizeof(struct segment) / sizeof(uint64_t))
#define MAX_VARINT_BYTES 10
#define MAX_PACKED_SEGMENT_BYTES ((1 + SEGMENT_WORDS) * MAX_VARINT_BYTES)

/*
 * A step on a GPU has two segments for each kernel, and neighbouring segments differ mostly in
 * their times. So each segment is packed as a mask of the words that differ from the previous
 * segment's, followed by the XOR of each such word, all as varints.
 */
union segment_words {
    struct segment segment;
    uint64_t words[SEGMENT_WORDS];
};
_Static_assert(sizeof(struct segment) % sizeof(uint64_t) == 0 && SEGMENT_WORDS <= 64,
               "a segment is whole words, and each has a bit in the mask");

/* The header of an entry. Its payload is a step's packed segments, or an operator's name. */
struct entry {
    const struct loop *loop; /* NULL for an operator */
    struct period period;    /* an operator has only its end */
    size_t gap_segments;
    struct host_op_record operation;
    size_t payload_bytes;
};

/* How large the file may grow. */
static uint64_t max_file_bytes(int fd)
{
    struct statfs disk;
    struct rlimit limit;

    if (fstatfs(fd, &disk) < 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return 0;
    uint64_t room_bytes = (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize / FREE_SPACE_DIVISOR;

    if (disk.f_type == TMPFS_MAGIC)
        room_bytes = min_u64(room_bytes, MAX_BYTES_IN_MEMORY);
    /* Writing past the limit on a file's size would raise SIGXFSZ. */
    return min_u64(room_bytes, limit.rlim_cur);
}

void step_spool_open(struct step_spool *spool)
{
    const char *directory = getenv("TMPDIR");
    AUTO_CLOSE int fd =
        open(directory && *directory ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    spool->room_bytes = max_file_bytes(fd);
    spool->file = fdopen(fd, "w+");
    if (spool->file)
        take_fd(&fd);
}

void step_spool_deinit(struct step_spool *spool)
{
    FILE *file = take(spool->file);

    if (file)
        fclose(file);
    vector_deinit(&spool->packed);
}

static void append(struct step_spool *spool, const void *bytes, size_t size)
{
    if (!spool->file || !size)
        return;
    if (size > spool->room_bytes || fwrite(bytes, size, 1, spool->file) != 1)
        step_spool_deinit(spool);
    else
        spool->room_bytes -= size;
}

static void pack_segments(struct step_spool *spool, const segment_list *segments)
{
    union segment_words last = {.words = {0}}, next;

    spool->packed.count = 0;
    vector_for_each (segment, segments) {
        uint64_t mask = 0;

        memcpy(&next, segment, sizeof(next));
        for (size_t i = 0; i < SEGMENT_WORDS; i++)
            if (next.words[i] != last.words[i])
                mask |= UINT64_C(1) << i;
        vector_reserve(&spool->packed, spool->packed.count + MAX_PACKED_SEGMENT_BYTES);
        uint8_t *out = put_varint(spool->packed.items + spool->packed.count, mask);

        for (; mask; mask &= mask - 1) {
            int i = __builtin_ctzll(mask);

            out = put_varint(out, next.words[i] ^ last.words[i]);
        }
        spool->packed.count = (size_t)(out - spool->packed.items);
        last = next;
    }
}

static void unpack_segments(struct cursor packed, segment_list *segments)
{
    union segment_words last = {.words = {0}};

    segments->count = 0;
    while (cursor_left(&packed) && !packed.failed) {
        for (uint64_t mask = cursor_varint(&packed); mask; mask &= mask - 1)
            last.words[__builtin_ctzll(mask)] ^= cursor_varint(&packed);
        vector_push(segments, last.segment);
    }
}

void step_spool_add_step(struct step_spool *spool, const struct loop *loop, const struct step *step,
                         const struct step_detail *detail)
{
    if (!spool->file)
        return;
    pack_segments(spool, &detail->segments);
    struct entry entry = {
        .loop = loop,
        .period = step->period,
        .gap_segments = detail->gap_segments,
        .payload_bytes = spool->packed.count,
    };

    append(spool, &entry, sizeof(entry));
    append(spool, spool->packed.items, entry.payload_bytes);
}

void step_spool_add_operator(struct step_spool *spool, const struct record *record)
{
    if (!spool->file)
        return;
    const char *name = record->host_op.name ?: "";
    struct entry entry = {
        .period.end_ns = record->time_ns,
        .operation = record->host_op,
        .payload_bytes = strlen(name) + 1,
    };

    entry.operation.framework = entry.operation.python = NULL;
    append(spool, &entry, sizeof(entry));
    append(spool, name, entry.payload_bytes);
}

void step_spool_finish(struct step_spool *spool)
{
    if (spool->file && fflush(spool->file) != 0)
        step_spool_deinit(spool);
}

static struct error *read_error(void)
{
    return error_system(errno, "cannot read a temporary file back (set TMPDIR to another disk)");
}

struct error *step_spool_read(const struct step_spool *spool, struct capture_reader *reader,
                              step_sink *on_step, record_sink *on_operator, void *context)
{
    CLEANUP(step_detail_deinit) struct step_detail detail = {0};
    AUTO_FREE void *payload = NULL;
    struct entry entry;

    if (fseek(spool->file, 0, SEEK_SET) < 0)
        return read_error();
    capture_reset_memory_limit(reader);
    while (fread(&entry, sizeof(entry), 1, spool->file) == 1) {
        payload = reallocate(payload, entry.payload_bytes, 1);
        if (fread(payload, 1, entry.payload_bytes, spool->file) != entry.payload_bytes)
            return read_error();
        if (entry.loop) {
            unpack_segments(cursor_over(payload, entry.payload_bytes), &detail.segments);
            detail.gap_segments = entry.gap_segments;
            on_step(context, entry.loop, &(struct step){.period = entry.period}, &detail);
        } else {
            entry.operation.name = payload;
            on_operator(context, &(struct record){.kind = RECORD_HOST_OP,
                                                  .time_ns = entry.period.end_ns,
                                                  .host_op = entry.operation});
        }
        capture_check_memory_limit(reader);
        struct error *error = capture_take_refusal(reader);

        if (error)
            return error;
    }
    return ferror(spool->file) ? read_error() : NULL;
}
