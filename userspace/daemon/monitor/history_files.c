// SPDX-License-Identifier: BSD-2-Clause
/* Writes, rotates and deletes the history's files. */
#include "daemon/monitor/history_files.h"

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
#define FILES_IN_HISTORY 8 /* a file is closed at 1/8 of the history's age or size limit */
#define CLOCK_TOLERANCE_NS (60 * SECOND) /* a file server's clock may differ from this host's */

char *history_file_path(const char *prefix, uint64_t number)
{
    return format_string("%s%08" PRIu64 SUFFIX, prefix, number);
}

static struct error *make_history_directory(const struct history_files *history)
{
    AUTO_FREE char *path = format_string("%s/" DIRECTORY, history->settings->directory);
    struct error *error = make_directories(history->settings->directory);

    if (!error && mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        error = output_error(errno, "create", path);
    return error;
}

/*
 * Reads a file's period and size, and returns whether it was written since the host booted. Its
 * records have monotonic times, which restart at each boot. So the test is whether the last
 * record's time, converted to real time, matches the file's mtime.
 */
static bool read_if_written_since_boot(const char *path, struct history_file *entry)
{
    AUTO_CAPTURE struct capture_reader *reader = NULL;
    AUTO_ERROR struct error *error = capture_open(path, &reader);
    struct stat file;

    if (error || stat(path, &file) < 0)
        return false;
    entry->period = capture_period(reader);
    entry->size_bytes = (uint64_t)file.st_size;
    uint64_t now_ns = monotonic_ns(), written_ns = (uint64_t)file.st_mtime * SECOND;
    uint64_t ended_ns = clock_ns(CLOCK_REALTIME) - (now_ns - entry->period.end_ns);

    return entry->period.end_ns <= now_ns && ended_ns < written_ns + CLOCK_TOLERANCE_NS &&
           written_ns < ended_ns + CLOCK_TOLERANCE_NS;
}

/*
 * Handles a file that an earlier daemon left. `name` is HOST.NUMBER.segment, or NUMBER.segment from
 * an older version of stallplane. Files of other hosts that still use the directory are left alone.
 */
static void keep_or_delete(struct history_files *history, const char *directory, const char *name)
{
    size_t length = strlen(name) - strlen(SUFFIX);
    const char *dot = memrchr(name, '.', length);
    struct history_file entry = {.number = (uint32_t)strtoul(dot ? dot + 1 : name, NULL, 10)};
    AUTO_FREE char *host = format_string("%.*s", dot ? (int)(dot - name) : 0, name);
    AUTO_FREE char *path = format_string("%s/%s", directory, name);
    AUTO_FREE char *own_path = history_file_path(history->prefix, entry.number);
    bool is_ours = strcmp(path, own_path) == 0 || (!dot && access(own_path, F_OK) < 0);

    if (state_is_shared_with(history->settings->directory, host))
        return;
    if (!is_ours || !read_if_written_since_boot(path, &entry) || rename(path, own_path) < 0) {
        unlink(path);
        return;
    }
    vector_push(&history->kept, entry);
    history->size_bytes += entry.size_bytes;
    history->next_number = max_u64(history->next_number, entry.number + 1);
}

static int is_history_file(const struct dirent *entry)
{
    return ends_with(entry->d_name, SUFFIX);
}

static int compare_numbers(const void *left, const void *right)
{
    const struct history_file *a = left, *b = right;

    return COMPARE(a->number, b->number);
}

struct error *history_files_init(struct history_files *history,
                                 const struct storage_settings *settings)
{
    AUTO_FREE char *path = format_string("%s/" DIRECTORY, settings->directory);
    AUTO_FREE char *host = run_host_name();
    AUTO_FREE struct dirent **entries = NULL;

    *history = (struct history_files){
        .settings = settings,
        .prefix = format_string("%s/%s.", path, host),
        .open_fd = -1,
    };
    struct error *error = make_history_directory(history);

    if (error)
        return state_directory_error(error);
    int count = scandir(path, &entries, is_history_file, NULL);

    if (count < 0)
        return state_directory_error(output_error(errno, "read", path));
    for (int i = 0; i < count; i++) {
        keep_or_delete(history, path, entries[i]->d_name);
        free(entries[i]);
    }
    vector_sort(&history->kept, compare_numbers);
    return NULL;
}

void history_files_deinit(struct history_files *history)
{
    close_indirect(&history->open_fd);
    vector_deinit(&history->kept);
    free(history->prefix);
}

static void delete_oldest(struct history_files *history)
{
    const struct history_file *oldest = history->kept.items;
    AUTO_FREE char *path = history_file_path(history->prefix, oldest->number);

    unlink(path);
    history->size_bytes -= oldest->size_bytes;
    vector_remove(&history->kept, 0, 1);
}

static void delete_all(struct history_files *history)
{
    close_indirect(&history->open_fd);
    while (history->kept.count)
        delete_oldest(history);
}

void history_files_begin_series(struct history_files *history)
{
    close_indirect(&history->open_fd);
    if (history->kept.count)
        history->next_number++; /* a skipped number marks the gap */
    history->series_first_number = history->next_number;
}

/* Whether someone else has deleted the newest file. */
static bool was_deleted(const struct history_files *history)
{
    if (!history->kept.count)
        return false;
    AUTO_FREE char *path = history_file_path(history->prefix, vector_last(&history->kept)->number);

    return access(path, F_OK) < 0 && errno == ENOENT;
}

/* Starts a new file with its preamble. Returns 0 or an errno. */
static int begin_file(struct history_files *history, uint64_t time_ns,
                      history_preamble_writer *write_preamble, void *context)
{
    AUTO_FREE char *path = history_file_path(history->prefix, history->next_number);

    error_destroy(make_history_directory(history)); /* if this fails, open() will report it */
    vector_push(&history->kept, (struct history_file){.number = history->next_number++,
                                                      .period.start_ns = time_ns});
    history->open_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (history->open_fd < 0)
        return errno;
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(history->open_fd);

    write_preamble(context, writer, time_ns);
    return capture_flush(writer);
}

/* Appends to the open file, and closes it once it is large or old enough. Returns 0 or an errno. */
static int extend_file(struct history_files *history, const void *chunks, size_t size_bytes,
                       uint64_t end_ns)
{
    const struct storage_settings *settings = history->settings;
    struct history_file *entry = vector_last(&history->kept);
    int failure = write_all(history->open_fd, chunks, size_bytes);

    if (failure)
        return failure;
    history->size_bytes -= entry->size_bytes;
    entry->size_bytes = (uint64_t)lseek(history->open_fd, 0, SEEK_CUR);
    history->size_bytes += entry->size_bytes;
    entry->period.end_ns = end_ns;
    if (entry->size_bytes >= settings->history_bytes / FILES_IN_HISTORY ||
        period_length(entry->period) >= settings->history_ns / FILES_IN_HISTORY)
        close_indirect(&history->open_fd);
    return 0;
}

struct error *history_files_append(struct history_files *history, const void *chunks,
                                   size_t size_bytes, struct period period,
                                   history_preamble_writer *write_preamble, void *context)
{
    const struct storage_settings *settings = history->settings;

    if (was_deleted(history))
        delete_all(history);
    int failure =
        history->open_fd < 0 ? begin_file(history, period.start_ns, write_preamble, context) : 0;

    if (!failure)
        failure = extend_file(history, chunks, size_bytes, period.end_ns);
    if (failure) {
        delete_all(history);
        return error_system(failure, "cannot write the history in %s", settings->directory);
    }
    while (history->kept.count > 1 &&
           (history->size_bytes > settings->history_bytes ||
            history->kept.items[0].period.end_ns + settings->history_ns < period.end_ns))
        delete_oldest(history);
    return NULL;
}

struct history_range history_files_seal(struct history_files *history, uint64_t from_ns)
{
    size_t older = vector_partition(&history->kept, old, old->period.end_ns <= from_ns);
    struct history_range range = {.first = history->next_number, .end = history->next_number};

    close_indirect(&history->open_fd);
    snprintf(range.prefix, sizeof(range.prefix), "%s", history->prefix);
    if (older < history->kept.count)
        range.first = history->kept.items[older].number;
    return range;
}

struct history_range history_files_seal_series(struct history_files *history, uint64_t from_ns)
{
    struct history_range range = history_files_seal(history, from_ns);

    range.first = max_u64(range.first, history->series_first_number);
    return range;
}
