// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/monitor/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/files.h"
#include "base/text.h"
#include "capture/reader.h"
#include "capture/run_directory.h"
#include "daemon/core/state_directory.h"

#define DIRECTORY "history"
#define SUFFIX ".segment"
#define SEGMENTS_IN_HISTORY 8
#define CLOCK_TOLERANCE_NS (60 * SECOND) /* a file server's clock is not ours */

char *segment_path(const char *prefix, uint64_t number)
{
    return format_string("%s%08" PRIu64 SUFFIX, prefix, number);
}

static struct error *make_history_directory(const struct segments *segments)
{
    AUTO_FREE char *path = format_string("%s/" DIRECTORY, segments->settings->directory);
    struct error *error = make_directories(segments->settings->directory);

    if (!error && mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        error = output_error(errno, "create", path);
    return error;
}

/* Its times are monotonic, so they are of this boot if its last record is as old as the file. */
static bool read_if_of_this_boot(const char *path, struct segment_file *segment)
{
    AUTO_CAPTURE struct capture_reader *reader = NULL;
    AUTO_ERROR struct error *error = capture_open(path, &reader);
    struct stat file;

    if (error || stat(path, &file) < 0)
        return false;
    segment->period = capture_period(reader);
    segment->size_bytes = (uint64_t)file.st_size;
    uint64_t now_ns = monotonic_ns(), written_ns = (uint64_t)file.st_mtime * SECOND;
    uint64_t ended_ns = clock_ns(CLOCK_REALTIME) - (now_ns - segment->period.end_ns);

    return segment->period.end_ns <= now_ns && ended_ns < written_ns + CLOCK_TOLERANCE_NS &&
           written_ns < ended_ns + CLOCK_TOLERANCE_NS;
}

/* Its name is HOST.NUMBER.segment, or NUMBER.segment from a daemon before an upgrade. */
static void adopt_or_delete(struct segments *segments, const char *directory, const char *name)
{
    size_t length = strlen(name) - strlen(SUFFIX);
    const char *dot = memrchr(name, '.', length);
    struct segment_file segment = {.number = (uint32_t)strtoul(dot ? dot + 1 : name, NULL, 10)};
    AUTO_FREE char *host = format_string("%.*s", dot ? (int)(dot - name) : 0, name);
    AUTO_FREE char *path = format_string("%s/%s", directory, name);
    AUTO_FREE char *own_path = segment_path(segments->prefix, segment.number);
    bool is_ours = strcmp(path, own_path) == 0 || (!dot && access(own_path, F_OK) < 0);

    if (state_is_shared_with(segments->settings->directory, host))
        return;
    if (!is_ours || !read_if_of_this_boot(path, &segment) || rename(path, own_path) < 0) {
        unlink(path);
        return;
    }
    vector_push(&segments->kept, segment);
    segments->size_bytes += segment.size_bytes;
    segments->next_number = max_u64(segments->next_number, segment.number + 1);
}

static int is_segment(const struct dirent *entry)
{
    return ends_with(entry->d_name, SUFFIX);
}

static int compare_numbers(const void *left, const void *right)
{
    const struct segment_file *a = left, *b = right;

    return COMPARE(a->number, b->number);
}

struct error *segments_init(struct segments *segments, const struct storage_settings *settings)
{
    AUTO_FREE char *path = format_string("%s/" DIRECTORY, settings->directory);
    AUTO_FREE char *host = run_host_name();
    AUTO_FREE struct dirent **entries = NULL;

    *segments = (struct segments){
        .settings = settings,
        .prefix = format_string("%s/%s.", path, host),
        .open_fd = -1,
    };
    struct error *error = make_history_directory(segments);

    if (error)
        return state_directory_error(error);
    int count = scandir(path, &entries, is_segment, NULL);

    if (count < 0)
        return state_directory_error(output_error(errno, "read", path));
    for (int i = 0; i < count; i++) {
        adopt_or_delete(segments, path, entries[i]->d_name);
        free(entries[i]);
    }
    vector_sort(&segments->kept, compare_numbers);
    return NULL;
}

void segments_deinit(struct segments *segments)
{
    close_indirect(&segments->open_fd);
    vector_deinit(&segments->kept);
    free(segments->prefix);
}

static void delete_oldest(struct segments *segments)
{
    const struct segment_file *oldest = segments->kept.items;
    AUTO_FREE char *path = segment_path(segments->prefix, oldest->number);

    unlink(path);
    segments->size_bytes -= oldest->size_bytes;
    vector_remove(&segments->kept, 0, 1);
}

static void clear(struct segments *segments)
{
    close_indirect(&segments->open_fd);
    while (segments->kept.count)
        delete_oldest(segments);
}

void segments_begin_watch(struct segments *segments)
{
    close_indirect(&segments->open_fd);
    segments->next_number += segments->kept.count > 0;
    segments->watch_number = segments->next_number;
}

static bool was_deleted(const struct segments *segments)
{
    if (!segments->kept.count)
        return false;
    AUTO_FREE char *path = segment_path(segments->prefix, vector_last(&segments->kept)->number);

    return access(path, F_OK) < 0 && errno == ENOENT;
}

/* This and the next return 0 or an errno. */
static int begin_segment(struct segments *segments, uint64_t time_ns, segment_head *head,
                         void *context)
{
    AUTO_FREE char *path = segment_path(segments->prefix, segments->next_number);

    error_destroy(make_history_directory(segments)); /* opening the file fails too */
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

    if (was_deleted(segments))
        clear(segments);
    int failure =
        segments->open_fd < 0 ? begin_segment(segments, period.start_ns, head, context) : 0;

    failure = failure ?: extend_segment(segments, chunks, size_bytes, period.end_ns);
    if (failure) {
        clear(segments);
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
    struct segment_range range = {.first = segments->next_number, .end = segments->next_number};

    close_indirect(&segments->open_fd);
    snprintf(range.prefix, sizeof(range.prefix), "%s", segments->prefix);
    if (older < segments->kept.count)
        range.first = segments->kept.items[older].number;
    return range;
}

struct segment_range segments_seal_latest(struct segments *segments, uint64_t from_ns)
{
    struct segment_range range = segments_seal(segments, from_ns);

    range.first = max_u64(range.first, segments->watch_number);
    return range;
}
