// SPDX-License-Identifier: BSD-2-Clause
#include "export/report.h"

#include "analyze/warnings.h"
#include "base/text.h"
#include "base/units.h"
#include "export/terminal.h"

#define BAR_CELLS 16
#define DETAIL_INDENT 36
#define MAX_LOOPS 3
#define MAX_WAITS 3
#define MAX_THREADS 5

/* One syscall's share of a loop's waits, with the resource that took most of it. */
struct wait_group {
    const struct step_wait *longest;
    uint64_t blocked_ns;
    size_t resources;
};

static int compare_groups(const void *left, const void *right)
{
    const struct wait_group *a = left, *b = right;

    return COMPARE(b->blocked_ns, a->blocked_ns);
}

static size_t group_waits(const struct loop_summary *loop, bool is_input, struct wait_group **out)
{
    struct wait_group *groups = *out = allocate(loop->waits.count, sizeof(*groups));
    size_t count = 0;

    vector_for_each (wait, &loop->waits) {
        size_t i = 0;

        if (wait->is_input != is_input)
            continue;
        while (i < count && groups[i].longest->syscall != wait->syscall)
            i++;
        if (i == count)
            groups[count++].longest = wait;
        groups[i].blocked_ns += wait->blocked_ns;
        groups[i].resources++;
    }
    qsort(groups, count, sizeof(*groups), compare_groups);
    return count;
}

static char *describe_group(const struct wait_group *group)
{
    const struct step_wait *wait = group->longest;

    if (!wait->syscall)
        return copy_string("blocked outside syscalls, as in page faults");
    if (!wait->resource)
        return format_string("in %s", wait->syscall);
    if (group->resources == 1)
        return format_string("in %s on %s", wait->syscall, wait->resource);
    return format_string("in %s on %s and %zu more", wait->syscall, wait->resource,
                         group->resources - 1);
}

static bool is_worth_a_line(const struct loop_totals *totals, uint64_t time_ns)
{
    return time_ns && time_ns >= totals->length_ns / 200;
}

static void print_detail(FILE *out, const struct loop_totals *totals, uint64_t time_ns,
                         const char *what)
{
    if (is_worth_a_line(totals, time_ns))
        print_line(out, "%*s%s %s", DETAIL_INDENT, "",
                   format_duration(time_ns / totals->steps).text, what);
}

static void print_waits(FILE *out, const struct loop_summary *loop, bool is_input)
{
    AUTO_FREE struct wait_group *groups = NULL;
    size_t count = group_waits(loop, is_input, &groups);

    for (size_t i = 0; i < count && i < MAX_WAITS; i++) {
        AUTO_FREE char *what = describe_group(&groups[i]);

        print_detail(out, &loop->totals, groups[i].blocked_ns, what);
    }
}

static void print_part(FILE *out, const struct loop_totals *totals, uint64_t time_ns,
                       const char *what)
{
    AUTO_FREE char *bar = draw_bar(out, (double)time_ns / (double)totals->length_ns, BAR_CELLS);

    print_line(out, "%8s %5s  %s  %s", format_duration(time_ns / totals->steps).text,
               format_share(time_ns, totals->length_ns).text, bar, what);
}

static void print_parts(FILE *out, const struct loop_summary *loop)
{
    static const char *const state_words[THREAD_STATES] = {"running", "waiting for a CPU",
                                                           "blocked"};
    const struct loop_totals *totals = &loop->totals;
    uint64_t unseen_ns = totals->length_ns - totals->input_ns;

    if (totals->input_length_ns) {
        print_part(out, totals, totals->input_ns, "getting the batch");
        print_waits(out, loop, true);
        for (size_t state = 0; state < STATE_BLOCKED; state++)
            print_detail(out, totals, totals->input_state_ns[state], state_words[state]);
    }
    for (size_t state = 0; state < THREAD_STATES; state++) {
        unseen_ns -= totals->work_state_ns[state];
        if (is_worth_a_line(totals, totals->work_state_ns[state]))
            print_part(out, totals, totals->work_state_ns[state], state_words[state]);
    }
    print_waits(out, loop, false);
    if (is_worth_a_line(totals, unseen_ns))
        print_part(out, totals, unseen_ns, "unknown");
}

static void print_loop_gpu(FILE *out, const struct loop_totals *totals)
{
    struct short_text busy = format_share(totals->gpu_busy_ns, totals->gpu_length_ns);

    if (totals->gpu_length_ns && totals->input_length_ns)
        print_line(out,
                   "GPU: busy for %s of step time; idle for %s while the host waited for input.",
                   busy.text, format_share(totals->gpu_starved_ns, totals->gpu_length_ns).text);
    else if (totals->gpu_length_ns)
        print_line(out, "GPU: busy for %s of step time.", busy.text);
}

static void print_loop(FILE *out, const char *title, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const struct thread *thread = loop->loop->thread;

    print_line(out, "%s: %s step%s (%s), mean %s, median %s", title,
               format_count(loop->steps.count).text, loop->steps.count == 1 ? "" : "s",
               method_words[loop->loop->method].label,
               format_duration(totals->length_ns / totals->steps).text,
               format_duration(totals->median_ns).text);
    if (totals->input_length_ns)
        print_line(out, "Input: %s of step time.",
                   format_share(totals->input_ns, totals->input_length_ns).text);
    else
        print_line(out, "Input: not measured, since no fetch of a batch was seen in the steps.");
    print_line(out, "Each step of thread %u (%s)%s:", thread->tid, thread->name ?: "unnamed",
               loop->steps.count > 1 ? ", the first left out" : "");
    print_parts(out, loop);
    print_loop_gpu(out, totals);
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct thread *a = *(struct thread *const *)left, *b = *(struct thread *const *)right;

    return COMPARE(b->state_ns[STATE_RUNNING], a->state_ns[STATE_RUNNING])
               ?: COMPARE(a->index, b->index);
}

static void print_threads(FILE *out, const struct model *model)
{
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
    }
    if (threads.count > MAX_THREADS)
        print_line(out, "and %s more; --json lists them all.",
                   format_count(threads.count - MAX_THREADS).text);
    vector_deinit(&threads);
}

static void print_devices(FILE *out, const struct summary *summary)
{
    bool was_any_used = false;

    vector_for_each (device, &summary->model->gpu.devices) {
        if (!gpu_device_was_used(device))
            continue;
        was_any_used = true;
        print_line(out, "GPU %u (%s): %s kernels, %s copies, busy for %s in all.", device->id,
                   device->properties.name ?: "unnamed", format_count(device->kernels).text,
                   format_count(device->copies).text, format_duration(device->busy_ns).text);
    }
    if (summary->no_gpu_reason)
        print_line(out, "No GPU data: %s.", summary->no_gpu_reason);
    else if (!was_any_used)
        print_line(out, "GPU: traced, but no work was recorded on it.");
}

static void print_cost(FILE *out, const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    AUTO_FREE char *losses = describe_losses(recording);
    uint64_t cost_ns = recording->cost.collector_cpu_ns + summary_probe_cost_ns(summary);

    if (!recording->has_cost)
        print_line(out, "%s", losses);
    else
        print_line(out, "%s The tracer used %s of a CPU%s.", losses,
                   format_share(cost_ns, period_length(recording->period)).text,
                   summary->no_gpu_reason ? "" : ", not counting CUPTI");
}

void report_write_text(const struct summary *summary, const char *viewer_command, FILE *out)
{
    const struct recording *recording = &summary->model->recording;
    const char *title = recording->settings.title ?: "recording";

    for (size_t i = 0; i < summary->loops.count && i < MAX_LOOPS; i++) {
        AUTO_FREE char *numbered = format_string("%s, loop %zu", title, i + 1);

        if (i)
            fputc('\n', out);
        print_loop(out, i ? numbered : title, &summary->loops.items[i]);
    }
    if (summary->loops.count > MAX_LOOPS)
        print_line(out, "and %zu more loops; --json lists them all.",
                   summary->loops.count - MAX_LOOPS);
    if (!summary->loops.count) {
        print_line(out, "%s: no steps in %s", title,
                   format_duration(period_length(recording->period)).text);
        print_threads(out, summary->model);
    }
    print_devices(out, summary);
    vector_for_each (warning, &summary->warnings)
        print_line(out, "Warning: %s", *warning);
    print_cost(out, summary);
    if (viewer_command) {
        print_line(out, "Open: %s", viewer_command);
        print_line(out, "      (pip install xprof; with that, tensorboard --logdir works too)");
    }
}
