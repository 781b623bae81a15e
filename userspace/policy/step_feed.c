// SPDX-License-Identifier: BSD-2-Clause
/* Routes marks to an analyser for each process, and picks each process's main loop. */
#include "policy/step_feed.h"

#include "analyze/analysis.h"

#define MAX_PROCESSES 1024
/*
 * An analyser never forgets a thread or a name, so it is replaced at these limits. Each replacement
 * loses a step or two.
 */
#define MAX_ANALYSER_RECORDS 500000
#define MAX_ANALYSER_THREADS 256
/*
 * An analyser waits this long after a tick for the threads' reports. Here the reports arrive with
 * the tick, so each tick is given a time that is earlier by this much.
 */
#define TICK_LEAD_NS (100 * MILLISECOND)
/* Another loop may become the main loop once the main loop has made no step for this long. */
#define LOOP_TIMEOUT_NS (60 * SECOND)

/* A process that has made marks, or whose stack has been sampled. */
struct marking_process {
    uint32_t key; /* pid */
    struct step_feed *feed;
    struct analysis *analysis;
    size_t records; /* how many records the current analyser has been given */
    const struct loop *main_loop;
    uint64_t main_step_ns; /* when the main loop's last step ended */
    UT_hash_handle hh;
};

static bool may_be_training(const struct step_feed *feed, const struct loop *loop)
{
    if (loop->is_evaluation || loop->method == METHOD_TORCH_EVALUATION)
        return false;
    /* The methods after METHOD_JITTED_LOOP need stack samples, which `light` does not take. */
    return loop->method <= METHOD_JITTED_LOOP || feed->settings;
}

static void on_step(void *context, const struct loop *loop, const struct step *step,
                    const struct step_detail *detail)
{
    struct marking_process *process = context;
    const struct loop *main_loop = process->main_loop;
    struct feed_step fed = {
        .pid = process->key,
        .period = step_whole_period(step),
        .gap_ns = step->gap.length_ns,
        .input_ns = step_input_ns(step),
        .is_training = may_be_training(process->feed, loop),
        .is_sampled = is_inferred(loop->method) || loop->method == METHOD_PYTHON_FUNCTION,
    };

    if (fed.is_training && loop != main_loop) {
        fed.is_training = false; /* a loop's first step is warm-up */
        if (!main_loop || loop->method < main_loop->method ||
            !may_be_training(process->feed, main_loop) ||
            step->period.start_ns > process->main_step_ns + LOOP_TIMEOUT_NS)
            process->main_loop = loop;
    }
    if (loop == process->main_loop)
        process->main_step_ns = step->period.end_ns;
    process->feed->on_step(process->feed->context, &fed);
}

static void feed_record(void *context, const struct record *record)
{
    struct marking_process *process = context;

    process->records++;
    analysis_push(process->analysis, record);
}

static const struct thread_table *threads_of(const struct marking_process *process)
{
    return &analysis_model(process->analysis)->threads;
}

/* Tells the process's analyser of a thread, unless it knows the thread already. */
static void introduce_thread(struct marking_process *process, uint32_t tid, uint64_t time_ns)
{
    const struct host_thread *thread = host_threads_find(process->feed->host_threads, tid);
    const struct thread *known = thread_find(threads_of(process), tid);

    if (thread && (!known || known->born_ns != thread->latest.born_ns))
        host_threads_emit_records(thread, time_ns, feed_record, process);
}

static void replace_analyser(struct marking_process *process, uint64_t time_ns)
{
    if (process->analysis)
        analysis_destroy(process->analysis);
    process->analysis = analysis_create(on_step, process);
    process->records = 0;
    process->main_loop = NULL;
    if (process->feed->settings)
        feed_record(process, &(struct record){.kind = RECORD_START,
                                              .time_ns = time_ns,
                                              .start = *process->feed->settings});
    introduce_thread(process, process->key, time_ns);
}

static void end_process(struct step_feed *feed, struct marking_process *process)
{
    analysis_finish(process->analysis);
    feed->on_end(feed->context, process->key);
    analysis_destroy(process->analysis);
    HASH_DEL(feed->processes, process); /* NOLINT(clang-analyzer-*): it loses uthash's list */
    free(process);
}

static void push_mark_or_stack(struct step_feed *feed, uint32_t tid, const struct record *record)
{
    const struct host_thread *thread = host_threads_find(feed->host_threads, tid);
    const struct host_thread *leader =
        thread ? host_threads_find(feed->host_threads, thread->latest.pid) : NULL;

    if (!leader || leader->has_exited)
        return;
    struct marking_process *process = hash_find(feed->processes, leader->key);

    if (!process && HASH_COUNT(feed->processes) >= MAX_PROCESSES)
        return;
    process = hash_ensure(feed->processes, leader->key);
    process->feed = feed;
    if (!process->analysis || process->records >= MAX_ANALYSER_RECORDS ||
        threads_of(process)->all.count >= MAX_ANALYSER_THREADS)
        replace_analyser(process, record->time_ns);
    introduce_thread(process, tid, record->time_ns);
    feed_record(process, record);
}

/* Returns the thread's process if its analyser knows the thread, and otherwise NULL. */
static struct marking_process *process_of_known_thread(struct step_feed *feed, uint32_t tid)
{
    const struct host_thread *thread =
        feed->processes ? host_threads_find(feed->host_threads, tid) : NULL;
    struct marking_process *process =
        thread ? hash_find(feed->processes, thread->latest.pid) : NULL;

    return process && thread_find(threads_of(process), tid) ? process : NULL;
}

static void push_thread(struct step_feed *feed, const struct record *record)
{
    const struct thread_record *report = &record->thread;
    struct marking_process *process = process_of_known_thread(feed, report->tid);

    if (process && report->event == THREAD_EXIT)
        feed_record(process, record);
    if (process && report->tid == report->pid && report->event != THREAD_STATUS)
        end_process(feed, process);
}

static void push_tick(struct step_feed *feed, struct record tick)
{
    tick.time_ns = sub_sat(tick.time_ns, TICK_LEAD_NS);
    hash_for_each (process, feed->processes) {
        if (host_threads_find(feed->host_threads, process->key))
            feed_record(process, &tick);
        else /* the record of its exit was lost */
            end_process(feed, process);
    }
}

void step_feed_push(struct step_feed *feed, const struct record *record)
{
    if (record->kind == RECORD_MARK) {
        push_mark_or_stack(feed, record->mark.tid, record);
    } else if (record->kind == RECORD_STACK && record->stack.trigger != TRIGGER_ASLEEP) {
        push_mark_or_stack(feed, record->stack.tid, record);
    } else if (record->kind == RECORD_THREAD) {
        push_thread(feed, record);
    } else if (record->kind == RECORD_TICK) {
        push_tick(feed, *record);
    } else if (record->kind == RECORD_CYCLE && (record->cycle.flags & CYCLE_OPEN)) {
        struct marking_process *process = process_of_known_thread(feed, record->cycle.tid);

        /*
         * A cycle that has not ended yet tells the analyser that the thread's steps so far are
         * complete.
         */
        if (process)
            feed_record(process, record);
    }
}

void step_feed_clear(struct step_feed *feed)
{
    hash_for_each (process, feed->processes)
        end_process(feed, process);
}
