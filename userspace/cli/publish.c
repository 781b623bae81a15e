// SPDX-License-Identifier: BSD-2-Clause
/* Writes the viewer's files for a capture, and prints its report. */
#include "cli/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "capture/run_directory.h"
#include "capture/size_bound.h"
#include "cli/run.h"
#include "cli/runs.h"
#include "export/report.h"
#include "export/text/terminal.h"
#include "export/xspace/event_file.h"
#include "export/xspace/xspace.h"

#define XSPACE_EVENT_BYTES 100 /* an upper estimate of a typical event's size */

void warn_of_logdir(const char *logdir, FILE *out)
{
    AUTO_FREE char *warning = run_logdir_warning(logdir);

    if (warning)
        print_line(out, "stallplane: %s", warning);
}

static struct error *write_bounded_xspace(struct run *run, const char *path, uint64_t bound_bytes)
{
    uint64_t room_bytes = sub_sat(bound_bytes, capture_size_bytes(run->reader));
    struct rlimit original;

    if (!bound_bytes || getrlimit(RLIMIT_FSIZE, &original) < 0)
        return run_write_xspace(run, path, XSPACE_EVENT_BUDGET);
    AUTO_FREE char *omission = NULL;
    uint64_t events = min_u64(XSPACE_EVENT_BUDGET, room_bytes / XSPACE_EVENT_BYTES + 1);

    /*
     * RLIMIT_FSIZE also applies to standard error, which may be a file that is already over the
     * limit, so print nothing until the limit is restored.
     */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = min_u64(original.rlim_cur, room_bytes),
                                             .rlim_max = original.rlim_max});
    struct error *error = xspace_save(&run->summary, run->reader, events, NULL, path, &omission);

    setrlimit(RLIMIT_FSIZE, &original);
    if (error && error->errnum == EFBIG && room_bytes < original.rlim_cur) {
        error_destroy(error);
        return error_new("no XSpace was written: it would take the recording past %s ("
                         "`stallplane report` gives the command that writes it)",
                         format_size(bound_bytes).text);
    }
    if (!error && omission)
        print_line(stderr, "stallplane: %s", omission);
    return error;
}

static struct error *write_viewer_files(struct run *run, uint64_t bound_bytes)
{
    AUTO_FREE char *xspace_path = run_xspace_path(run->capture_path);
    AUTO_FREE char *logdir = run_logdir(run->capture_path), *host = run_host_name();
    struct error *error = write_bounded_xspace(run, xspace_path, bound_bytes);

    if (error)
        return error;
    return event_file_ensure(logdir, host, run->summary.model->recording.settings.realtime_ns);
}

struct error *publish(const char *capture_path, FILE *out)
{
    return publish_live(capture_path, &(struct publish_options){0}, out);
}

/*
 * A growing capture is read `lag_bytes` behind its end; see capture_follow. If a record arrives
 * later than that allows (ESTALE), starts again with twice the lag.
 */
static struct error *analyse(struct run *run, const char *capture_path,
                             const struct publish_options *options)
{
    for (uint64_t lag_bytes = FOLLOW_LAG_BYTES;; lag_bytes *= 2) {
        struct error *error = run_open(run, capture_path);

        if (error)
            return error;
        if (options->await_growth)
            capture_follow(run->reader, lag_bytes, options->await_growth, options->context);
        error = run_analyse(run);
        if (!error || error->errnum != ESTALE || !options->await_growth)
            return error;
        error_destroy(error);
        run_deinit(run);
        *run = (struct run){0};
    }
}

/* Lowers the size bound if the disk has filled since the bound was set. */
static uint64_t fit_bound_to_disk(const struct run *run, uint64_t bound_bytes)
{
    AUTO_CLOSE int fd = open(run->capture_path, O_RDONLY | O_CLOEXEC);

    return min_u64(bound_bytes, size_bound_for(fd));
}

struct error *publish_live(const char *capture_path, const struct publish_options *options,
                           FILE *out)
{
    AUTO_RUN struct run run = {0};
    struct error *error = analyse(&run, capture_path, options);

    if (error)
        return error;
    /*
     * Writing the XSpace reads the whole capture again, which is slow if it is long. In that case,
     * print the report first.
     */
    bool is_long = capture_size_bytes(run.reader) >= FOLLOW_LAG_BYTES;
    uint64_t bound_bytes = fit_bound_to_disk(&run, options->bound_bytes);

    if (!is_long)
        error = write_viewer_files(&run, bound_bytes);
    AUTO_FREE char *viewer = run_viewer_command(&run, is_long);

    report_write_text(&run.summary, viewer, out);
    fflush(out);
    return is_long ? write_viewer_files(&run, bound_bytes) : error;
}

struct error *publish_session(char *session_directory, FILE *out)
{
    AUTO_CAPTURES struct capture_list captures = {0};
    AUTO_CAPTURE_SET struct capture_set set = {0};
    struct error *error = run_find_all(session_directory, &captures);

    if (error)
        return error;
    if (captures.paths.count == 1)
        return publish(captures.paths.items[0], out);
    error = runs_analyse(&captures, &set);
    if (error)
        return error;
    AUTO_ERROR struct error *write_error = runs_write_xspaces(&set, NULL, XSPACE_EVENT_BUDGET);
    AUTO_FREE char *viewer = runs_viewer_command(&session_directory, 1, &set);

    error = capture_set_write_text(&set, viewer, out);
    if (error)
        return error;
    return take(write_error);
}
