// SPDX-License-Identifier: BSD-2-Clause
/* Finds and opens the inputs of report, export and diff. */
#include "cli/inputs.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/text.h"
#include "export/text/terminal.h"
#include "formats/capture.h"
#include "import/conversion.h"
#include "import/input/input_file.h"

#define NOT_READABLE "not a stallplane capture, nor a trace that can be imported"

void inputs_deinit(struct inputs *inputs)
{
    capture_list_deinit(&inputs->captures);
    vector_for_each (capture, &inputs->imported) {
        capture_close_indirect(&capture->reader);
        free(capture->path);
    }
    vector_deinit(&inputs->imported);
    vector_for_each (reason, &inputs->unread)
        free(*reason);
    vector_deinit(&inputs->unread);
    string_pool_deinit(&inputs->trace_paths);
    redaction_destroy_indirect(&inputs->redaction);
}

void warn_of_skipped_files(const struct profile_set *set)
{
    vector_for_each (path, &set->skipped)
        print_line(stderr, "stallplane: skipped %s, which has no event of torch.profiler's", *path);
}

static struct error *import_process(struct inputs *inputs, struct profile *profiles, size_t count)
{
    AUTO_CLOSE int fd = -1;
    struct error *error = scratch_file_create(&fd);

    if (error)
        return error;
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);

    error = profiles_convert(profiles, count, writer);
    if (error)
        return error;
    int failure = capture_flush(writer);

    if (failure)
        return scratch_file_error(failure);
    vector_push(&inputs->imported, (struct set_capture){.path = copy_string(profiles->path)});
    return capture_open_fd(take_fd(&fd), profiles->path, &vector_last(&inputs->imported)->reader);
}

static struct error *import_traces(struct inputs *inputs, const struct capture_list *traces)
{
    CLEANUP(profile_set_deinit) struct profile_set set;
    struct error *error = profile_set_init(&set);

    if (error)
        return error;
    vector_for_each (path, &traces->paths) {
        AUTO_ERROR struct error *unread = profile_set_add(&set, *path);

        if (unread)
            vector_push(&inputs->unread, format_string(NOT_READABLE ": %s", unread->message));
    }
    if (!set.profiles.count)
        return NULL;
    warn_of_skipped_files(&set);
    error = profiles_sort(set.profiles.items, set.profiles.count);
    runs_raise_file_limit();
    for (size_t done = 0, count; !error && done < set.profiles.count; done += count) {
        count = profiles_count_first_process(set.profiles.items + done, set.profiles.count - done);
        error = import_process(inputs, set.profiles.items + done, count);
    }
    vector_for_each (path, &set.paths.strings)
        intern_id(&inputs->trace_paths, *path);
    return error;
}

/*
 * Whether `path` is another profiler's trace. A missing or unreadable path is treated as a capture,
 * so that the search for captures reports the error.
 */
static bool is_trace(const char *path)
{
    struct stat status;

    if (strcmp(path, "-") == 0)
        return true;
    if (stat(path, &status) < 0)
        return false;
    if (S_ISDIR(status.st_mode)) {
        AUTO_FREE char *capture = NULL;

        if (!directory_has_profiles(path))
            return false;
        error_destroy(run_find(path, &capture));
        return !capture;
    }
    if (ends_with(path, CAPTURE_SUFFIX))
        return false;
    if (S_ISFIFO(status.st_mode))
        return true;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd >= 0 && S_ISREG(status.st_mode) && !is_capture_file(fd);
}

struct error *inputs_find(struct inputs *inputs, char *const *runs, size_t count)
{
    AUTO_CAPTURES struct capture_list traces = {0}, recordings = {0};

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = run_expand_logdir(runs[i]);

        if (is_trace(path))
            vector_push(&traces.paths, take(path));
        else
            vector_push(&recordings.paths, copy_string(runs[i]));
    }
    struct error *error =
        runs_find(recordings.paths.items, recordings.paths.count, &inputs->captures);

    if (!error && traces.paths.count)
        error = import_traces(inputs, &traces);
    if (!error && !inputs->captures.paths.count && !inputs->imported.count)
        return error_new("%s", inputs->unread.items[0]);
    return error;
}

size_t inputs_count(const struct inputs *inputs)
{
    return inputs->captures.paths.count + inputs->imported.count + inputs->unread.count;
}

const char *inputs_first_path(const struct inputs *inputs)
{
    return inputs->captures.paths.count ? inputs->captures.paths.items[0]
                                        : inputs->imported.items[0].path;
}

static bool is_path_of(const char *path, const struct stat *file)
{
    struct stat status;

    return stat(path, &status) == 0 && is_same_file(&status, file);
}

bool inputs_include(const struct inputs *inputs, const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return false;
    vector_for_each (capture, &inputs->captures.paths)
        if (is_path_of(*capture, &file))
            return true;
    vector_for_each (trace, &inputs->trace_paths.strings)
        if (is_path_of(*trace, &file))
            return true;
    return false;
}

/*
 * Redacts the capture's records, and replaces its path, which some outputs show. The replacement is
 * absolute, so that the working directory is never added to it.
 */
static void redact_capture(struct redaction *redaction, size_t index, struct capture_reader *reader,
                           char **path)
{
    redaction_apply(redaction, reader);
    free(*path);
    *path = format_string("/redacted/capture%zu" CAPTURE_SUFFIX, index + 1);
}

struct error *inputs_open_one(struct inputs *inputs, struct run *run)
{
    struct error *error = NULL;

    if (inputs->imported.count) {
        run->capture_path = take(inputs->imported.items[0].path);
        run->reader = take(inputs->imported.items[0].reader);
    } else {
        error = run_open(run, inputs->captures.paths.items[0]);
    }
    if (!error && inputs->redaction)
        redact_capture(inputs->redaction, 0, run->reader, &run->capture_path);
    return error;
}

void inputs_open_all(struct inputs *inputs, struct capture_set *set)
{
    runs_open(&inputs->captures, set);
    vector_for_each (capture, &inputs->imported)
        vector_push(&set->captures, (struct set_capture){.path = take(capture->path),
                                                         .reader = take(capture->reader)});
    vector_for_each (reason, &inputs->unread)
        vector_push(&set->unread, take(*reason));
    if (!inputs->redaction)
        return;
    for (size_t i = 0; i < set->captures.count; i++) {
        struct set_capture *capture = &set->captures.items[i];

        redact_capture(inputs->redaction, i, capture->reader, &capture->path);
    }
    vector_for_each (reason, &set->unread) {
        AUTO_FREE char *original = *reason;

        *reason = redact_message(inputs->redaction, original);
    }
}
