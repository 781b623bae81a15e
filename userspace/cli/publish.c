// SPDX-License-Identifier: BSD-2-Clause
#include "cli/publish.h"

#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "export/event_file.h"
#include "export/report.h"
#include "export/terminal.h"
#include "export/xspace.h"

void warn_of_logdir(const char *logdir, FILE *out)
{
    AUTO_FREE char *warning = run_logdir_warning(logdir);

    if (warning)
        print_line(out, "stallplane: %s", warning);
}

static struct error *write_viewer_files(struct run *run)
{
    AUTO_FREE char *xspace_path = run_xspace_path(run->capture_path);
    AUTO_FREE char *logdir = run_logdir(run->capture_path), *host = run_host_name();

    return run_write_xspace(run, xspace_path, XSPACE_EVENT_BUDGET)
               ?: event_file_ensure(logdir, host,
                                    run->summary.model->recording.settings.realtime_ns);
}

struct error *publish(const char *capture_path, FILE *out)
{
    AUTO_RUN struct run run = {0};
    struct error *error = run_open(&run, capture_path) ?: run_analyse(&run);

    if (error)
        return error;
    error = write_viewer_files(&run);
    AUTO_FREE char *viewer = run_viewer_command(&run);

    report_write_text(&run.summary, viewer, out);
    return error;
}

struct error *publish_session(char *session_directory, FILE *out)
{
    AUTO_CAPTURES struct capture_list captures = {0};
    AUTO_CAPTURE_SET struct capture_set set = {0};
    struct error *error = run_find_all(session_directory, &captures);

    if (error || captures.paths.count == 1)
        return error ?: publish(captures.paths.items[0], out);
    error = runs_analyse(&captures, &set);
    if (error)
        return error;
    AUTO_ERROR struct error *unwritten = runs_write_xspaces(&set, NULL, XSPACE_EVENT_BUDGET);
    AUTO_FREE char *viewer = runs_viewer_command(&session_directory, 1, &set);

    return capture_set_write_text(&set, viewer, out) ?: take(unwritten);
}
