// SPDX-License-Identifier: BSD-2-Clause
#include "export/report.h"

#include "analyze/findings/describe.h"
#include "analyze/hangs/hang_evidence.h"
#include "analyze/warnings.h"
#include "base/text.h"
#include "base/units.h"
#include "export/gpu_text.h"
#include "export/loop_text.h"
#include "export/memory_text.h"
#include "export/ranks_text.h"
#include "export/system_text.h"
#include "export/terminal.h"

#define MAX_LOOPS 3
#define MAX_HANGS 3
#define MAX_THREADS 5
#define MAX_THREAD_WAITS 2

static int compare_busiest_first(const void *left, const void *right)
{
    const struct thread *a = *(struct thread *const *)left, *b = *(struct thread *const *)right;

    return COMPARE(b->state_ns[STATE_RUNNING], a->state_ns[STATE_RUNNING])
               ?: COMPARE(a->index, b->index);
}

static void print_thread_waits(FILE *out, const struct summary *summary,
                               const struct thread *thread)
{
    struct wait_sum waits[THREAD_WAITS];
    size_t count = longest_waits(history_of(analysis_history(summary->analysis), thread), waits);

    for (size_t i = 0; i < count && i < MAX_THREAD_WAITS; i++) {
        AUTO_FREE char *lead = format_string("%38s  ", format_duration(waits[i].blocked_ns).text);
        AUTO_FREE char *wait = describe_wait(waits[i].syscall, waits[i].resource);

        if (waits[i].blocked_ns >= thread->state_ns[STATE_BLOCKED] / 10)
            print_wrapped(out, lead, "%s", wait);
    }
    const struct long_wait *open = open_wait_of(analysis_progress(summary->analysis), thread);

    if (open && (open->python || open->native)) {
        uint64_t length_ns = long_wait_length(open, summary->model->recording.period.end_ns);
        AUTO_FREE char *lead = format_string("%38s  ", format_duration(length_ns).text);
        AUTO_FREE char *place = describe_frame(stack_site(open->python ?: open->native));

        print_wrapped(out, lead, "so far at %s", place);
    }
}

static void print_threads(FILE *out, const struct summary *summary)
{
    const struct model *model = summary->model;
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
                   format_duration(thread->state_ns[STATE_RUNNABLE]).text,
                   format_duration(thread->state_ns[STATE_BLOCKED]).text,
                   format_count(thread->switches).text, thread->name ?: "");
        print_thread_waits(out, summary, thread);
    }
    if (threads.count > MAX_THREADS)
        print_line(out, "and %s more; --json lists them all.",
                   format_count(threads.count - MAX_THREADS).text);
    vector_deinit(&threads);
}

void print_hangs(FILE *out, const struct summary *summary)
{
    for (size_t i = 0; i < summary->hangs.count && i < MAX_HANGS; i++) {
        const struct hang *hang = &summary->hangs.items[i];
        AUTO_FREE char *verdict = describe_hang(hang);

        print_wrapped(out, "HANG: ", "%s.", verdict);
        vector_for_each (line, &hang->evidence.lines)
            print_wrapped(out, "      ", "%s", *line);
        print_wrapped(out, "Try: ", "%s", hang->words->advice);
        fputc('\n', out);
    }
    if (summary->hangs.count > MAX_HANGS)
        print_line(out, "and %zu more hangs; --json lists them all.",
                   summary->hangs.count - MAX_HANGS);
}

/* Returns how many. */
static size_t print_jobs(FILE *out, const struct summary *summary)
{
    size_t count = 0;

    vector_for_each (job, &summary->ranks->jobs) {
        if ((*job)->ranks.count == 1)
            continue;
        fputs(count++ ? "\n" : "", out);
        print_job(out, *job);
        print_rank(out, rank_to_show(*job), summary);
    }
    return count;
}

/* Among many jobs, no loop goes without its verdict. */
static void print_loops(FILE *out, const struct summary *summary, const char *title)
{
    bool has_many_jobs = scope_has_many_jobs(summary->model->recording.settings.scope);
    size_t jobs = print_jobs(out, summary), count = jobs;

    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
        const struct thread *leader = loop->loop->thread->leader;

        /* Each rank has its own loop of evaluation, which is worth the room only if it is slow. */
        if (is_among_ranks(joined) ||
            (jobs && joined->has_rank && !joined->job && !joined->own.lost_ns) ||
            (++count > MAX_LOOPS && !has_many_jobs))
            continue;
        AUTO_FREE char *name =
            has_many_jobs ? format_string("%s, pid %u", leader->script ?: leader->name ?: "unnamed",
                                          leader->pid)
            : count > 1   ? format_string("%s, loop %zu", title, (size_t)(loop - summary->loops.items) + 1)
                          : copy_string(title);
        AUTO_FREE char *rank = format_string("rank %u", joined->rank.rank);

        if (joined->has_rank)
            text_append(&name, ", ", rank);
        fputs(count > 1 ? "\n" : "", out);
        (count <= MAX_LOOPS ? print_loop : print_loop_in_brief)(out, name, summary, loop);
    }
    if (count > max_u64(MAX_LOOPS, jobs) && !has_many_jobs)
        print_line(out, "and %zu more loops; --json lists them all.",
                   count - (size_t)max_u64(MAX_LOOPS, jobs));
}

static void print_cost(FILE *out, const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    AUTO_FREE char *losses = describe_losses(recording);
    uint64_t cost_ns = recording->cost.collector_cpu_ns + summary_probe_cost_ns(summary);

    if (!recording->has_cost)
        print_line(out, "%s", losses);
    else
        print_wrapped(out, "", "%s The tracer used %s of a CPU%s.", losses,
                      format_share(cost_ns, period_length(recording->period)).text,
                      summary->no_gpu_reason ? "" : ", not counting CUPTI");
}

void print_viewer(FILE *out, const char *viewer_command)
{
    if (!viewer_command)
        return;
    print_line(out, "Open: %s", viewer_command);
    print_line(out, "      (pip install xprof; with that, tensorboard --logdir works too)");
}

void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out)
{
    const struct recording *recording = &summary->model->recording;
    const char *title = recording->settings.title ?: "recording";
    const struct system_view *system = analysis_system(summary->analysis);

    print_hangs(out, summary);
    print_loops(out, summary, title);
    if (system) {
        fputs(summary->loops.count ? "\n" : "", out);
        print_system(out, summary, system);
    } else if (!summary->loops.count) {
        print_line(out, "%s: no steps in %s", title,
                   format_duration(period_length(recording->period)).text);
        if (!summary->hangs.count)
            print_threads(out, summary);
    }
    print_memory(out, summary);
    print_devices(out, summary);
    vector_for_each (warning, &summary->warnings)
        print_sentence(out, "Warning: %s", *warning);
    print_cost(out, summary);
    print_viewer(out, viewer_command);
}
