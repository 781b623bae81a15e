// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/summary/step_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

/* The directory may be in memory, or on the disk that the output is for. */
#define MAX_SPOOL_BYTES (256 << 20)

/* A step is followed by its segments, and an operator by its name. */
struct entry {
    const struct loop *loop; /* NULL for an operator */
    struct period period;    /* an operator has only its end */
    size_t gap_segments;
    struct host_op_record operation;
    size_t payload_bytes;
};

void step_spool_open(struct step_spool *spool)
{
    const char *directory = getenv("TMPDIR");
    AUTO_CLOSE int fd =
        open(directory && *directory ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct rlimit limit;

    /* Writing past the limit on a file's size would raise SIGXFSZ. */
    if (fd < 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return;
    spool->room_bytes = min_u64(limit.rlim_cur, MAX_SPOOL_BYTES);
    spool->file = fdopen(fd, "w+");
    if (spool->file)
        take_fd(&fd);
}

void step_spool_deinit(struct step_spool *spool)
{
    FILE *file = take(spool->file);

    if (file)
        fclose(file);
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

void step_spool_add_step(struct step_spool *spool, const struct loop *loop, const struct step *step,
                         const struct step_detail *detail)
{
    struct entry entry = {
        .loop = loop,
        .period = step->period,
        .gap_segments = detail->gap_segments,
        .payload_bytes = detail->segments.count * sizeof(struct segment),
    };

    append(spool, &entry, sizeof(entry));
    append(spool, detail->segments.items, entry.payload_bytes);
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
            struct step_detail detail = {
                .segments = {.items = payload,
                             .count = entry.payload_bytes / sizeof(struct segment)},
                .gap_segments = entry.gap_segments,
            };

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
