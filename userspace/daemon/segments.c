// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/files.h"
#include "base/text.h"
#include "daemon/saved_runs.h"

#define DIRECTORY "history"
#define SUFFIX ".segment"
#define SEGMENTS_IN_HISTORY 8

char *segment_path(const char *state_directory, uint64_t number)
{
    return format_string("%s/" DIRECTORY "/%08" PRIu64 SUFFIX, state_directory, number);
}

struct error *segments_init(struct segments *segments, const struct storage_settings *settings)
{
    AUTO_FREE char *path = format_string("%s/" DIRECTORY, settings->directory);

    *segments = (struct segments){settings, .open_fd = -1};
    mkdir(path, S_IRWXU);
    AUTO_CLOSEDIR DIR *directory = opendir(path);

    if (!directory)
        return state_directory_error(output_error(errno, "create", path));
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (ends_with(entry->d_name, SUFFIX))
            unlinkat(dirfd(directory), entry->d_name, 0);
    return NULL;
}

void segments_deinit(struct segments *segments)
{
    close_indirect(&segments->open_fd);
    vector_deinit(&segments->kept);
}

static void delete_oldest(struct segments *segments)
{
    const struct segment_file *oldest = segments->kept.items;
    AUTO_FREE char *path = segment_path(segments->settings->directory, oldest->number);

    unlink(path);
    segments->size_bytes -= oldest->size_bytes;
    vector_remove(&segments->kept, 0, 1);
}

void segments_clear(struct segments *segments)
{
    close_indirect(&segments->open_fd);
    while (segments->kept.count)
        delete_oldest(segments);
}

/* This and the next return 0 or an errno. */
static int begin_segment(struct segments *segments, uint64_t time_ns, segment_head *head,
                         void *context)
{
    AUTO_FREE char *path = segment_path(segments->settings->directory, segments->next_number);

    vector_push(&segments->kept, (struct segment_file){segments->next_number++, 0, {time_ns}});
    segments->open_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (segments->open_fd < 0)
        return errno;
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(segments->open_fd);

    head(context, writer, time_ns);
    return capture_flush(writer);
}

static int extend_segment(struct segments *segments, const void *chunks, size_t size_bytes,
                          uint64_t end_ns)
{
    const struct storage_settings *settings = segments->settings;
    struct segment_file *segment = vector_last(&segments->kept);
    int failure = write_all(segments->open_fd, chunks, size_bytes);

    if (failure)
        return failure;
    segments->size_bytes -= segment->size_bytes;
    segment->size_bytes = (uint64_t)lseek(segments->open_fd, 0, SEEK_CUR);
    segments->size_bytes += segment->size_bytes;
    segment->period.end_ns = end_ns;
    if (segment->size_bytes >= settings->history_bytes / SEGMENTS_IN_HISTORY ||
        period_length(segment->period) >= settings->history_ns / SEGMENTS_IN_HISTORY)
        close_indirect(&segments->open_fd);
    return 0;
}

struct error *segments_append(struct segments *segments, const void *chunks, size_t size_bytes,
                              struct period period, segment_head *head, void *context)
{
    const struct storage_settings *settings = segments->settings;
    int failure =
        segments->open_fd < 0 ? begin_segment(segments, period.start_ns, head, context) : 0;

    failure = failure ?: extend_segment(segments, chunks, size_bytes, period.end_ns);
    if (failure) {
        segments_clear(segments);
        return error_system(failure, "cannot write the history in %s", settings->directory);
    }
    while (segments->kept.count > 1 &&
           (segments->size_bytes > settings->history_bytes ||
            segments->kept.items[0].period.end_ns + settings->history_ns < period.end_ns))
        delete_oldest(segments);
    return NULL;
}

struct segment_range segments_seal(struct segments *segments, uint64_t from_ns)
{
    size_t older = vector_partition(&segments->kept, old, old->period.end_ns <= from_ns);

    close_indirect(&segments->open_fd);
    return (struct segment_range){segments->next_number - segments->kept.count + older,
                                  segments->next_number};
}
