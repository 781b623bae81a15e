// SPDX-License-Identifier: BSD-2-Clause
/* Lays out one capture's text report, and reduces its detail until it fits on one screen. */
#include "export/report.h"

#include <sys/mman.h>

#include "analyze/findings/names.h"
#include "analyze/hangs/hang_evidence.h"
#include "analyze/summary/warnings.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "export/text/gpu_text.h"
#include "export/text/loop_text.h"
#include "export/text/memory_text.h"
#include "export/text/phases_text.h"
#include "export/text/ranks_text.h"
#include "export/text/system_text.h"
#include "export/text/terminal.h"

#define SCREEN_LINES 45
#define MAX_LOOPS 3
#define MAX_HANGS 3
#define MAX_THREADS 5
#define MAX_THREAD_WAITS 2

static int compare_busiest_first(const void *left, const void *right)
{
    const struct thread *a = *(struct thread *const *)left, *b = *(struct thread *const *)right;

    if (a->state_ns[STATE_RUNNING] != b->state_ns[STATE_RUNNING])
        return COMPARE(b->state_ns[STATE_RUNNING], a->state_ns[STATE_RUNNING]);
    return COMPARE(a->index, b->index);
}

static void print_thread_waits(FILE *out, const struct summary *summary,
                               const struct thread *thread)
{
    struct wait_sum waits[THREAD_WAITS];
    size_t count =
        longest_waits(thread_recent_past_of(analysis_window(summary->analysis), thread), waits);

    for (size_t i = 0; i < count && i < MAX_THREAD_WAITS; i++) {
        AUTO_FREE char *lead = format_string("%38s  ", format_duration(waits[i].blocked_ns).text);
        AUTO_FREE char *wait = describe_wait(waits[i].syscall, waits[i].resource);

        if (waits[i].blocked_ns >= thread->state_ns[STATE_BLOCKED] / 10)
            print_wrapped(out, lead, "%s", wait);
    }
    const struct long_wait *unfinished = open_wait_of(analysis_progress(summary->analysis), thread);

    if (unfinished && (unfinished->python || unfinished->native)) {
        uint64_t length_ns = long_wait_length(unfinished, summary->model->recording.period.end_ns);
        AUTO_FREE char *lead = format_string("%38s  ", format_duration(length_ns).text);
        AUTO_FREE char *site = describe_frame(stack_site(unfinished->python ?: unfinished->native));

        print_wrapped(out, lead, "so far at %s", site);
    }
}

static void print_threads(FILE *out, const struct summary *summary)
{
    const struct model *model = summary->model;
    bool has_cpu_waits = recording_has_cpu_waits(&model->recording);
    VECTOR(const struct thread *) threads = {0};

    vector_for_each (thread, &model->threads.all)
        if ((*thread)->has_sums)
            vector_push(&threads, *thread);
    vector_sort(&threads, compare_busiest_first);
    if (threads.count)
        print_line(out, "%8s %9s %9s %9s %11s  %s", "thread", "running", "runnable", "blocked",
                   "switches", "name");
    for (size_t i = 0; i < threads.count && i < MAX_THREADS; i++) {
        const struct thread *thread = threads.items[i];

        print_line(out, "%8u %9s %9s %9s %11s  %s", thread->tid,
                   format_duration(thread->state_ns[STATE_RUNNING]).text,
                   has_cpu_waits ? format_duration(thread->state_ns[STATE_RUNNABLE]).text : "-",
                   format_duration(thread->state_ns[STATE_BLOCKED]).text,
                   has_cpu_waits ? format_count(thread->switches).text : "-", thread->name ?: "");
        print_thread_waits(out, summary, thread);
    }
    if (threads.count > MAX_THREADS)
        print_line(out, "and %s more; --json lists them all.",
                   format_count(threads.count - MAX_THREADS).text);
    vector_deinit(&threads);
}

static void print_some_hangs(FILE *out, const struct summary *summary, size_t max_hangs)
{
    size_t count = 0;

    vector_for_each (hang, &summary->hangs) {
        if (hang->is_repeat || count++ >= max_hangs)
            continue;
        AUTO_FREE char *verdict = describe_hang(hang);

        print_wrapped(out, "HANG: ", "%s.", verdict);
        vector_for_each (line, &hang->evidence.lines)
            print_wrapped(out, "      ", "%s", *line);
        print_wrapped(out, "Try: ", "%s", hang->info->advice);
        fputc('\n', out);
    }
    if (count > max_hangs)
        print_line(out, "and %zu more hangs; --json lists them all.", count - max_hangs);
}

void print_hangs(FILE *out, const struct summary *summary)
{
    print_some_hangs(out, summary, MAX_HANGS);
}

/* Prints each job that has several ranks, and returns how many there were. */
static size_t print_jobs(FILE *out, const struct summary *summary, enum text_detail detail)
{
    size_t count = 0;

    vector_for_each (job, &summary->join.ranks->jobs) {
        if ((*job)->ranks.count == 1)
            continue;
        fputs(count++ ? "\n" : "", out);
        print_job(out, *job, summary->hangs.count);
        print_rank(out, rank_to_show(*job), summary, detail);
    }
    return count;
}

static char *name_loop(const struct summary *summary, const struct loop_summary *loop,
                       const char *title)
{
    const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
    const struct thread *leader = loop->loop->thread->leader;
    AUTO_FREE char *rank = format_string("rank %u", joined->rank.rank);
    const char *program = leader->script ?: leader->name;
    char *name;

    if (scope_has_many_jobs(summary->model->recording.settings.scope))
        name = format_string("%s, pid %u", program ?: "unnamed", leader->pid);
    else if (loop != summary->loops.items)
        name = format_string("%s, loop %zu", title, (size_t)(loop - summary->loops.items) + 1);
    else
        name = copy_string(title);
    if (joined->has_rank)
        text_append(&name, ", ", rank);
    return name;
}

/* Slow loops come first, so that the first verdict printed is the run's verdict. */
static void print_loops(FILE *out, const struct summary *summary, const char *title,
                        enum text_detail detail)
{
    bool has_many_jobs = scope_has_many_jobs(summary->model->recording.settings.scope);
    size_t jobs = print_jobs(out, summary, detail), count = jobs;
    size_t max_in_full = detail == DETAIL_FULL || has_many_jobs ? MAX_LOOPS : 1;

    for (int pass = 0; pass < 2; pass++) {
        bool wants_slow = pass == 0;

        vector_for_each (loop, &summary->loops) {
            const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
            bool is_slow = loop->verdict >= VERDICT_STALLS, is_first = loop == summary->loops.items;
            /* Each rank has its own evaluation loop, so show one only if it is slow. */
            bool is_extra_loop_of_rank = jobs && joined->has_rank && !joined->job;

            if (is_slow != wants_slow || is_among_ranks(joined) ||
                (is_extra_loop_of_rank && !is_slow))
                continue;
            if (++count > MAX_LOOPS && !has_many_jobs)
                continue;
            AUTO_FREE char *name = name_loop(summary, loop, title);

            fputs(count > 1 ? "\n" : "", out);
            if (count <= max_in_full && (is_slow || is_first || !loop->loop->is_evaluation))
                print_loop(out, name, summary, loop, detail);
            else
                print_loop_in_brief(out, name, summary, loop);
        }
    }
    if (count > max_u64(MAX_LOOPS, jobs) && !has_many_jobs)
        print_line(out, "and %zu more loops; --json lists them all.",
                   count - (size_t)max_u64(MAX_LOOPS, jobs));
}

static void print_losses_and_overhead(FILE *out, const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    AUTO_FREE char *text = losses_matter(summary) ? describe_losses(recording) : NULL;
    uint64_t cost_ns = recording->cost.collector_cpu_ns + summary_probe_cost_ns(summary);
    AUTO_FREE char *cost =
        format_string("The tracer used %s of a CPU%s.",
                      format_share(cost_ns, period_length(recording->period)).text,
                      summary->no_gpu_reason ? "" : ", not counting CUPTI");

    if (recording->has_cost)
        text_append(&text, " ", cost);
    if (text)
        print_wrapped(out, "", "%s", text);
}

void print_viewer(FILE *out, const char *viewer_command)
{
    if (!viewer_command)
        return;
    print_line(out, "Open: %s", viewer_command);
    print_line(out, "      (pip install xprof; with that, tensorboard --logdir works too)");
}

static void print_report(FILE *out, const struct summary *summary, const char *viewer_command,
                         enum text_detail detail)
{
    const struct recording *recording = &summary->model->recording;
    const char *title = recording->settings.title ?: "recording";
    const struct system_view *system = analysis_system(summary->analysis);

    print_some_hangs(out, summary, detail <= DETAIL_LESS ? MAX_HANGS : 1);
    print_loops(out, summary, title, detail);
    if (system) {
        fputs(summary->loops.count ? "\n" : "", out);
        print_system(out, summary, system);
    } else if (!summary->loops.count) {
        print_line(out, "%s: no steps in %s", title,
                   format_duration(period_length(recording->period)).text);
        if (!summary->hangs.count) {
            print_busy_functions(out, summary);
            print_threads(out, summary);
        }
    }
    print_memory(out, summary);
    print_devices(out, summary);
    vector_for_each (warning, &summary->warnings)
        print_sentence(out, "Warning: %s", *warning);
    print_losses_and_overhead(out, summary);
    print_viewer(out, viewer_command);
}

/*
 * Counts the lines of a trial report. The trial goes to a memfd, because print_wrapped does not
 * wrap text in a stream that has no fd.
 */
static bool fits_screen(const struct summary *summary, const char *viewer_command,
                        enum text_detail detail)
{
    AUTO_CLOSE int fd = memfd_create("screen", MFD_CLOEXEC);
    AUTO_FCLOSE FILE *trial = fd < 0 ? NULL : fdopen(fd, "w+");
    size_t lines = 0, column = 0;

    if (!trial)
        return true;
    take_fd(&fd);
    print_report(trial, summary, viewer_command, detail);
    rewind(trial);
    /* print_sentence does not wrap in a file, so count the lines that a terminal would add. */
    for (int byte; (byte = fgetc(trial)) != EOF;) {
        column = byte == '\n' ? 0 : column + 1;
        if (byte == '\n' || column % (WIDEST_COLUMNS + 1) == 0)
            lines++;
    }
    return lines <= SCREEN_LINES;
}

void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out)
{
    enum text_detail detail = DETAIL_FULL;
    /*
     * Two reports may be longer than a screen: the one in the HTML page, whose stream has no fd,
     * and that of a host or cgroup.
     */
    bool must_fit_screen =
        fileno(out) >= 0 && !scope_has_many_jobs(summary->model->recording.settings.scope);

    while (must_fit_screen && detail < DETAIL_MINIMAL &&
           !fits_screen(summary, viewer_command, detail))
        detail++;
    print_report(out, summary, viewer_command, detail);
}
