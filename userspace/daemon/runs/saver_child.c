// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane save`: carries out the request that saver.c passes to it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "analyze/summary/summarize.h"
#include "base/files.h"
#include "capture/run_directory.h"
#include "daemon/core/log.h"
#include "daemon/core/state_directory.h"
#include "daemon/runs/saver.h"
#include "export/report.h"
#include "export/text/terminal.h"
#include "export/xspace/event_file.h"
#include "export/xspace/xspace.h"

#define EXCHANGE_FD CHILD_FIRST_FD      /* holds the save_request, and then the save_result */
#define CAPTURE_FD (CHILD_FIRST_FD + 1) /* a run's detailed capture, or a snapshot's output */
#define NICENESS 10
#define MAX_XSPACE_EVENTS 100000 /* limits memory use; `export` writes a fuller timeline */

struct save {
    struct save_request request;
    VECTOR(struct capture_reader *) history;
    struct capture_reader *detailed;
    /* The excerpt is in memory, so the log and the metrics get a verdict even on a full disk. */
    int excerpt_fd;
    struct capture_reader *excerpt;
    struct summary summary;
};

static void close_excerpt(struct save *save)
{
    summary_deinit(&save->summary);
    save->summary = (struct summary){0};
    if (save->excerpt)
        capture_close(take(save->excerpt));
    close_indirect(&save->excerpt_fd);
}

static void save_deinit(struct save *save)
{
    close_excerpt(save);
    capture_close_indirect(&save->detailed);
    vector_for_each (reader, &save->history)
        capture_close_indirect(reader);
    vector_deinit(&save->history);
}

static struct error *open_descriptor(int fd, struct capture_reader **reader)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);

    return capture_open(path, reader);
}

/*
 * Opens the history's files. A missing file becomes NULL: its number was skipped to mark a gap, or
 * the daemon has just deleted it.
 */
static void open_history(struct save *save)
{
    const struct history_range *range = &save->request.history;

    for (uint64_t number = range->first; number < range->end; number++) {
        AUTO_FREE char *path = history_file_path(range->prefix, number);
        struct capture_reader *reader = NULL;

        error_destroy(capture_open(path, &reader));
        vector_push(&save->history, reader);
    }
}

static struct error *write_excerpt(struct save *save, int fd)
{
    return excerpt_write(&save->request.excerpt, save->history.items, save->history.count,
                         save->detailed, fd);
}

static struct error *analyse(struct save *save)
{
    close_excerpt(save);
    save->excerpt_fd = memfd_create("excerpt", MFD_CLOEXEC);
    if (save->excerpt_fd < 0)
        return error_system(errno, "cannot make a file in memory");
    struct error *error = write_excerpt(save, save->excerpt_fd);

    if (!error)
        error = open_descriptor(save->excerpt_fd, &save->excerpt);
    if (error)
        return error;
    return summary_init(&save->summary, save->excerpt, (struct summary_options){0});
}

static struct error *put_verdict(FILE *out, void *context)
{
    const struct save *save = context;
    AUTO_FREE char *path = saved_run_path(save->request.state_directory, save->request.run_name);
    AUTO_FREE char *quoted_path = run_path_for_shell(path);
    AUTO_FREE char *viewer = format_string("xprof --logdir %s", quoted_path);

    print_wrapped(out, "", "%s", save->request.reason_text);
    report_write_text(&save->summary, viewer, out);
    return NULL;
}

static struct error *copy_excerpt(const struct save *save, int fd, const char *path)
{
    off_t offset = 0;
    ssize_t copied;

    do
        copied = sendfile(fd, save->excerpt_fd, &offset, INT32_MAX);
    while (copied > 0);
    return copied < 0 ? output_error(errno, "write", path) : NULL;
}

static struct error *store(struct save *save)
{
    const struct save_request *request = &save->request;
    AUTO_FREE char *draft = saved_run_draft_path(request->state_directory, request->run_name);
    AUTO_FREE char *capture_path = NULL, *omission = NULL, *host = run_host_name();
    AUTO_CLOSE int capture_fd = -1;
    struct error *error = run_create_unshared(draft, &capture_path, &capture_fd);

    if (error)
        return error;
    AUTO_FREE char *xspace_path = run_xspace_path(capture_path);
    AUTO_FREE char *verdict_path = format_string("%s/verdict.txt", draft);

    error = copy_excerpt(save, capture_fd, capture_path);
    if (!error)
        error = xspace_save(&save->summary, save->excerpt, MAX_XSPACE_EVENTS, NULL, xspace_path,
                            &omission);
    if (!error)
        error = event_file_ensure(draft, host, save->summary.model->recording.settings.realtime_ns);
    if (!error)
        error = write_file(verdict_path, put_verdict, save);
    if (error)
        return error;
    return saved_run_commit(request->state_directory, request->run_name);
}

/*
 * Whether the slowdown was over before the detailed capture. A finding does not prove that it
 * continued, since a job may also lose time in its usual steps.
 */
static bool had_recovered(const struct summary *summary, uint64_t baseline_step_ns)
{
    if (summary->hangs.count)
        return false;
    if (!summary->findings.count)
        return true;
    const struct loop_totals *totals = &summary->loops.items[0].totals;

    return totals->whole_ns / totals->steps <
           baseline_step_ns + baseline_step_ns * SLOW_PERCENT / 100;
}

/*
 * Fills in each process's result. If a result includes the history's steps, its verdict and stall
 * profiles are cleared. Otherwise the metrics would count those steps twice.
 */
static void collect_results(const struct save *save, struct save_result *outcome)
{
    const struct excerpt *excerpt = &save->request.excerpt;
    uint64_t detailed_start_ns = capture_period(save->detailed).start_ns;

    outcome->has_results = true;
    outcome->probe_cost_ns = summary_probe_cost_ns(&save->summary);
    for (size_t i = 0; i < excerpt->pid_count; i++) {
        struct process_result *result = &outcome->results[i];

        *result = process_result_of(&save->summary, excerpt->pids[i]);
        if (result->first_step_ns < detailed_start_ns) {
            result->whole = result->latest = (struct stall_profile){0};
            result->verdict = VERDICT_NONE;
        }
    }
}

static struct error *save_run(struct save *save, struct save_result *outcome)
{
    struct error *error = analyse(save);

    if (!error && save->detailed)
        collect_results(save, outcome);
    if (!error && save->detailed && save->request.may_include_history_steps &&
        had_recovered(&save->summary, save->request.baseline_step_ns)) {
        save->request.excerpt.includes_history_steps = true; /* only the history has slow steps */
        error = analyse(save);
    }
    if (error)
        return error;
    AUTO_FREE char *headline = summary_headline(&save->summary, save->request.hides_evidence);

    snprintf(outcome->headline, sizeof(outcome->headline), "%s", headline);
    return state_directory_error(store(save));
}

int saver_command(int argc, char **argv)
{
    CLEANUP(save_deinit) struct save save = {.excerpt_fd = -1};
    struct save_result outcome = {0};
    bool has_capture_fd = fcntl(CAPTURE_FD, F_GETFD) >= 0;

    if (!read_all_at(EXCHANGE_FD, 0, sizeof(save.request), &save.request)) {
        log_line(LOG_ERR, "`" SAVER_COMMAND "` is for `stallplane daemon` to run");
        return EXIT_FAILURE;
    }
    /*
     * Ignore SIGTERM: a service manager sends it to every process of the service, but the daemon
     * waits for this process to finish saving.
     */
    signal(SIGTERM, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setpriority(PRIO_PROCESS, 0, NICENESS);
    open_history(&save);
    if (save.request.run_name[0] && has_capture_fd)
        log_error(LOG_WARNING, error_context(open_descriptor(CAPTURE_FD, &save.detailed),
                                             "the run has no detailed capture"));
    AUTO_ERROR struct error *error =
        save.request.run_name[0] ? save_run(&save, &outcome) : write_excerpt(&save, CAPTURE_FD);

    snprintf(outcome.failure, sizeof(outcome.failure), "%s", error ? error->message : "");
    if (pwrite(EXCHANGE_FD, &outcome, sizeof(outcome), sizeof(save.request)) != sizeof(outcome))
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
