// SPDX-License-Identifier: BSD-2-Clause
/* Opens and analyses one capture. */
#include "cli/run.h"

#include <argp.h>

#include "analyze/summary/summarize.h"
#include "analyze/summary/warnings.h"
#include "capture/run_directory.h"
#include "export/text/terminal.h"
#include "export/xspace/xspace.h"

struct step_numbers parse_steps_option(const char *text, struct argp_state *state)
{
    struct step_numbers numbers = ALL_STEPS;

    if (!parse_step_numbers(text, &numbers))
        argp_error(state, "'%s' is not a range of steps: write 10:20, with the lower first", text);
    return numbers;
}

struct error *run_open(struct run *run, const char *path)
{
    struct error *error = run_find(path, &run->capture_path);

    if (error)
        return error;
    return capture_open(run->capture_path, &run->reader);
}

struct error *run_analyse(struct run *run)
{
    struct summary_options options = {
        .wanted = run->picks_steps ? &run->steps : NULL,
        .spools_steps = run->spools_steps,
    };
    struct error *error = summary_init(&run->summary, run->reader, options);

    if (error || !run->picks_steps || run->summary.loops.count)
        return error;
    AUTO_FREE char *missed = describe_steps_missed(&run->summary);

    return error_new("%s", missed ?: "the recording has no steps (leave --steps out)");
}

void run_deinit(struct run *run)
{
    summary_deinit(&run->summary);
    capture_close_indirect(&run->reader);
    free(run->capture_path);
}

struct error *run_write_xspace(struct run *run, const char *path, uint64_t max_events)
{
    AUTO_FREE char *omission = NULL;
    struct error *error =
        xspace_save(&run->summary, run->reader, max_events, NULL, path, &omission);

    if (!error && omission)
        print_line(stderr, "stallplane: %s", omission);
    return error;
}

char *run_viewer_command(const struct run *run, bool will_have_xspace)
{
    AUTO_FREE char *logdir = run_logdir(run->capture_path);
    AUTO_FREE char *xspace = run_xspace_path(run->capture_path);

    if (!logdir)
        return NULL;
    AUTO_FREE char *logdir_word = run_path_for_shell(logdir),
                   *xspace_word = run_path_for_shell(xspace);
    AUTO_FREE char *capture_word = run_path_for_shell(run->capture_path);

    if (will_have_xspace || access(xspace, F_OK) == 0)
        return format_string("xprof --logdir %s", logdir_word);
    return format_string("stallplane export %s --format xspace -o %s && xprof --logdir %s",
                         capture_word, xspace_word, logdir_word);
}
