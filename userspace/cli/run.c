// SPDX-License-Identifier: BSD-2-Clause
#include "cli/commands.h"

#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "export/terminal.h"
#include "export/xspace.h"

struct error *run_open(struct run *run, const char *path)
{
    return run_find(path, &run->capture_path) ?: capture_open(run->capture_path, &run->reader);
}

struct error *run_analyse(struct run *run)
{
    return summary_init(&run->summary, run->reader);
}

void run_deinit(struct run *run)
{
    summary_deinit(&run->summary);
    capture_close_indirect(&run->reader);
    free(run->capture_path);
}

struct xspace_job {
    struct run *run;
    uint64_t event_budget;
    char *omission;
};

static struct error *produce_xspace(FILE *out, void *context)
{
    struct xspace_job *job = context;

    return xspace_write(&job->run->summary, job->run->reader, job->event_budget, out,
                        &job->omission);
}

struct error *run_write_xspace(struct run *run, const char *path, uint64_t event_budget)
{
    struct xspace_job job = {run, event_budget, NULL};
    struct error *error = write_file(path, produce_xspace, &job);

    if (!error && job.omission)
        print_line(stderr, "stallplane: %s", job.omission);
    free(job.omission);
    return error;
}

/* A leading dash would read as an option. */
static char *path_for_shell(const char *path)
{
    AUTO_FREE char *safe = format_string("%s%s", *path == '-' ? "./" : "", path);

    return text_for_shell(safe);
}

char *run_viewer_command(const struct run *run)
{
    AUTO_FREE char *logdir = run_logdir(run->capture_path);
    AUTO_FREE char *xspace = run_xspace_path(run->capture_path);

    if (!logdir)
        return NULL;
    AUTO_FREE char *logdir_word = path_for_shell(logdir), *xspace_word = path_for_shell(xspace);
    AUTO_FREE char *capture_word = path_for_shell(run->capture_path);

    if (access(xspace, F_OK) == 0)
        return format_string("xprof --logdir %s", logdir_word);
    return format_string("stallplane export %s --format xspace -o %s && xprof --logdir %s",
                         capture_word, xspace_word, logdir_word);
}
