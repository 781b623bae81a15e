// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/runs/excerpt.h"

#include "base/units.h"
#include "capture/writer.h"
#include "model/recording.h"
#include "policy/host_threads.h"

/* A thread that stirs is reported every second. */
#define IDLE_SILENCE_NS (1500 * MILLISECOND)

struct cut_thread {
    uint32_t key; /* tid */
    /* From the look. */
    uint64_t found_ns;
    uint64_t exit_ns;
    /* The history's sums are since its collector started, and ours since the excerpt did. */
    uint64_t born_ns;
    bool needs_base;
    struct thread_record base;
    UT_hash_handle hh;
};

struct cutting {
    const struct excerpt *excerpt;
    struct capture_writer *writer;
    struct host_threads host_threads;
    struct cut_thread *threads;
    struct recording history; /* up to the record at hand */
    struct recording before;  /* the history up to the excerpt's start */
    struct recording earlier; /* the losses and cost, in the excerpt, of watches that have ended */
    struct recording detailed;
    uint64_t start_ns;          /* 0 until the history has reached it */
    uint64_t detailed_start_ns; /* UINT64_MAX if there is none */
    uint64_t end_ns;
    bool is_in_head; /* of a segment, which repeats what is known */
    struct tick_record cost;
};

static void cutting_deinit(struct cutting *cutting)
{
    capture_writer_destroy(cutting->writer);
    host_threads_deinit(&cutting->host_threads);
    hash_destroy(cutting->threads, free);
    recording_deinit(&cutting->history);
    recording_deinit(&cutting->before);
    recording_deinit(&cutting->earlier);
    recording_deinit(&cutting->detailed);
}

static void survey_detailed(void *context, const struct record *record)
{
    struct cutting *cutting = context;

    recording_push(&cutting->detailed, record);
    if (record->kind != RECORD_THREAD)
        return;
    struct cut_thread *thread = hash_ensure(cutting->threads, record->thread.tid);

    thread->found_ns = thread->found_ns ?: record->thread.born_ns;
    if (record->thread.event == THREAD_EXIT)
        thread->exit_ns = record->time_ns;
}

static bool is_wanted(const struct cutting *cutting, uint32_t tid)
{
    const struct excerpt *excerpt = cutting->excerpt;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (host_threads_is_within(&cutting->host_threads, tid, excerpt->pids[i]))
            return true;
    return !excerpt->pid_count || hash_find(cutting->threads, tid);
}

/* When the look takes over from the history. */
static uint64_t handover_ns(const struct cutting *cutting, uint32_t tid)
{
    const struct cut_thread *thread = hash_find(cutting->threads, tid);

    return thread && thread->found_ns ? thread->found_ns : UINT64_MAX;
}

static void add_thread(struct cutting *cutting, struct record record)
{
    struct thread_record *sums = &record.thread;
    struct cut_thread *thread = hash_ensure(cutting->threads, sums->tid);

    if (thread->born_ns != sums->born_ns) { /* its id has been used again */
        thread->born_ns = sums->born_ns;
        thread->needs_base = false;
        thread->base = (struct thread_record){0};
    }
    if (thread->needs_base) { /* had it stirred, it would have been reported at the start */
        thread->needs_base = false;
        thread->base = *sums;
        thread->base.blocked_ns = sub_sat(sums->blocked_ns, record.time_ns - cutting->start_ns);
    }
    sums->born_ns = max_u64(sums->born_ns, cutting->start_ns);
    sums->running_ns = sub_sat(sums->running_ns, thread->base.running_ns);
    sums->runnable_ns = sub_sat(sums->runnable_ns, thread->base.runnable_ns);
    sums->blocked_ns = sub_sat(sums->blocked_ns, thread->base.blocked_ns);
    sums->switches = sub_sat(sums->switches, thread->base.switches);
    if (sums->event == THREAD_EXIT) /* the look saw its last cycle end a moment later */
        record.time_ns = max_u64(record.time_ns, thread->exit_ns);
    capture_add(cutting->writer, &record);
}

static void add_introduction(void *context, const struct record *record)
{
    struct cutting *cutting = context;

    if (record->kind != RECORD_THREAD) {
        capture_add(cutting->writer, record);
        return;
    }
    struct cut_thread *thread = hash_ensure(cutting->threads, record->thread.tid);

    thread->born_ns = record->thread.born_ns;
    thread->base = record->thread;
    add_thread(cutting, *record);
    thread->needs_base = true;
}

static void add_start(struct cutting *cutting, const struct record *tick)
{
    const struct excerpt *excerpt = cutting->excerpt;
    bool has_detailed = cutting->detailed.has_settings;
    struct start_record start =
        has_detailed ? cutting->detailed.settings : cutting->history.settings;

    start.realtime_ns = tick->tick.realtime_ns;
    if (excerpt->pid_count) {
        start.scope = excerpt->pid_count == 1 ? SCOPE_PROCESS : SCOPE_PROCESSES;
        start.pid = excerpt->pids[0];
        start.title = excerpt->title;
        start.owner = excerpt->owner[0] ? excerpt->owner : NULL;
    }
    if (has_detailed && !excerpt->includes_history_steps)
        start.verdict_from_ns = cutting->detailed_start_ns;
    capture_add(cutting->writer, &(struct record){RECORD_START, tick->time_ns, .start = start});
    if (!has_detailed)
        capture_add(cutting->writer,
                    &(struct record){RECORD_GPU_STATUS, tick->time_ns,
                                     .gpu_status = {0, GPU_UNAVAILABLE,
                                                    "the daemon's history has no GPU work"}});
}

/* At a tick, since every thread that stirs is reported just after one. */
static void begin(struct cutting *cutting, const struct record *tick)
{
    cutting->start_ns = tick->time_ns;
    add_start(cutting, tick);
    recording_push(&cutting->before, tick);
    vector_for_each (loss, &cutting->history.losses)
        recording_push(&cutting->before,
                       &(struct record){RECORD_LOSS, .loss = {loss->counter, loss->count}});
    hash_for_each (thread, cutting->host_threads.threads)
        if (!thread->has_exited && is_wanted(cutting, thread->key))
            host_threads_emit_records(thread, tick->time_ns, add_introduction, cutting);
}

static void add_cycle(struct cutting *cutting, struct record record)
{
    struct cycle_record *cycle = &record.cycle;
    struct period kept = {cutting->start_ns,
                          min_u64(handover_ns(cutting, cycle->tid), record.time_ns)};
    uint64_t woken_ns = sub_sat(record.time_ns, cycle->runnable_ns);
    uint64_t out_ns = sub_sat(woken_ns, cycle->blocked_ns);

    cycle->running_ns =
        period_overlap(kept, (struct period){sub_sat(out_ns, cycle->running_ns), out_ns});
    cycle->blocked_ns = period_overlap(kept, (struct period){out_ns, woken_ns});
    cycle->runnable_ns = period_overlap(kept, (struct period){woken_ns, record.time_ns});
    cycle->throttled_ns = min_u64(cycle->throttled_ns, cycle->runnable_ns);
    if (kept.end_ns < record.time_ns) {
        record.time_ns = kept.end_ns;
        cycle->flags |= CYCLE_OPEN;
        cycle->wake_context = WAKE_UNKNOWN;
        cycle->waker_tid = 0;
    }
    if (cycle->running_ns || cycle->blocked_ns || cycle->runnable_ns)
        capture_add(cutting->writer, &record);
}

static void add_cost(struct tick_record *tick, const struct tick_record *more)
{
    tick->collector_cpu_ns += more->collector_cpu_ns;
    tick->uprobe_cost_ns += more->uprobe_cost_ns;
    tick->stack_cost_ns += more->stack_cost_ns;
}

static void add_tick(struct cutting *cutting, struct record record)
{
    const struct tick_record *base = &cutting->before.cost;

    record.tick.collector_cpu_ns = sub_sat(record.tick.collector_cpu_ns, base->collector_cpu_ns);
    record.tick.uprobe_cost_ns = sub_sat(record.tick.uprobe_cost_ns, base->uprobe_cost_ns);
    record.tick.stack_cost_ns = sub_sat(record.tick.stack_cost_ns, base->stack_cost_ns);
    add_cost(&record.tick, &cutting->earlier.cost);
    cutting->cost = record.tick;
    capture_add(cutting->writer, &record);
}

static uint64_t recording_loss(const struct recording *recording, const char *counter)
{
    vector_for_each (loss, &recording->losses)
        if (strcmp(loss->counter, counter) == 0)
            return loss->count;
    return 0;
}

/* What the history lost within the excerpt so far. */
static uint64_t lost_by_history(const struct cutting *cutting, const char *counter)
{
    return recording_loss(&cutting->earlier, counter) +
           sub_sat(recording_loss(&cutting->history, counter),
                   recording_loss(&cutting->before, counter));
}

/* The thread or process that a record of the history is about; 0 for one that is not passed on. */
static uint32_t subject_of(const struct cutting *cutting, const struct record *record)
{
    switch (record->kind) {
    case RECORD_THREAD:
        return record->thread.tid;
    case RECORD_CYCLE:
        return record->cycle.tid;
    case RECORD_MARK:
        return record->mark.pid;
    case RECORD_PROCESS:
        return record->process.pid;
    case RECORD_RANK:
        return record->rank.pid;
    case RECORD_STACK:
        return record->time_ns < handover_ns(cutting, record->stack.tid) ? record->stack.tid : 0;
    case RECORD_MEMORY:
        return record->time_ns < handover_ns(cutting, record->memory.pid) ? record->memory.pid : 0;
    default:
        return 0;
    }
}

static void add_from_history(struct cutting *cutting, const struct record *record)
{
    uint32_t subject = subject_of(cutting, record);
    bool is_before_detailed = record->time_ns < cutting->detailed_start_ns;

    if (record->kind == RECORD_TICK && is_before_detailed)
        add_tick(cutting, *record);
    else if (record->kind == RECORD_LOSS && record->loss.counter && is_before_detailed)
        capture_add(cutting->writer,
                    &(struct record){RECORD_LOSS, record->time_ns,
                                     .loss = {record->loss.counter,
                                              lost_by_history(cutting, record->loss.counter)}});
    else if (record->kind == RECORD_NOTICE && !cutting->excerpt->pid_count)
        capture_add(cutting->writer, record);
    if (!subject || !is_wanted(cutting, subject))
        return;
    if (record->kind == RECORD_THREAD)
        add_thread(cutting, *record);
    else if (record->kind == RECORD_CYCLE)
        add_cycle(cutting, *record);
    else
        capture_add(cutting->writer, record);
}

static void take_history(void *context, const struct record *record)
{
    struct cutting *cutting = context;
    const struct period period = cutting->excerpt->period;
    bool is_head = cutting->is_in_head;

    cutting->is_in_head &= record->kind != RECORD_TICK;
    if ((is_head && cutting->start_ns) || record->time_ns > period.end_ns)
        return;
    if (!cutting->start_ns && !is_head && record->kind == RECORD_TICK &&
        record->time_ns >= period.start_ns && record->time_ns < cutting->detailed_start_ns)
        begin(cutting, record);
    recording_push(&cutting->history, record);
    host_threads_push(&cutting->host_threads, record);
    if (cutting->start_ns && record->time_ns >= cutting->start_ns)
        add_from_history(cutting, record);
}

static void add_from_detailed(void *context, const struct record *original)
{
    struct cutting *cutting = context;
    struct record record = *original;

    if (record.kind == RECORD_START || record.kind == RECORD_STOP || record.kind == RECORD_THREAD ||
        record.kind == RECORD_MARK || record.kind == RECORD_PROCESS || record.kind == RECORD_RANK)
        return;
    if (record.kind == RECORD_LOSS && record.loss.counter)
        record.loss.count += lost_by_history(cutting, record.loss.counter);
    if (record.kind == RECORD_TICK)
        add_cost(&record.tick, &cutting->cost);
    capture_add(cutting->writer, &record);
}

static void copy_record(void *writer, const struct record *record)
{
    capture_add(writer, record);
}

static void add_ending(struct cutting *cutting)
{
    hash_for_each (thread, cutting->host_threads.threads) {
        struct record status = {RECORD_THREAD, cutting->end_ns, .thread = thread->latest};
        uint64_t silence_ns = sub_sat(cutting->end_ns, thread->reported_ns);

        if (thread->has_exited || silence_ns < IDLE_SILENCE_NS || !is_wanted(cutting, thread->key))
            continue;
        status.thread.event = THREAD_STATUS;
        status.thread.blocked_ns += silence_ns;
        add_thread(cutting, status);
    }
    if (!cutting->detailed.has_settings || cutting->detailed.has_stopped)
        capture_add(cutting->writer, &(struct record){RECORD_STOP, cutting->end_ns,
                                                      .stop = {cutting->excerpt->job_ended}});
}

/* Else a job would seem to hang for as long as nothing watched it. */
static void end_threads(struct cutting *cutting, uint64_t time_ns)
{
    hash_for_each (thread, cutting->host_threads.threads) {
        struct record last = {RECORD_THREAD, time_ns, .thread = thread->latest};

        if (thread->has_exited || !is_wanted(cutting, thread->key))
            continue;
        last.thread.event = THREAD_EXIT;
        if (time_ns >= thread->reported_ns + IDLE_SILENCE_NS)
            last.thread.blocked_ns += time_ns - thread->reported_ns;
        add_thread(cutting, last);
    }
}

/* The next watch finds every thread anew, and its sums and counters begin at 0. */
static void end_series(struct cutting *cutting, uint64_t next_ns)
{
    uint64_t end_ns = cutting->history.period.end_ns;

    if (cutting->start_ns) {
        AUTO_FREE char *notice = format_string(
            "The daemon stopped watching for %s. A job that ran on is shown as ending there and "
            "beginning again.",
            format_duration(sub_sat(next_ns, end_ns)).text);

        end_threads(cutting, end_ns);
        capture_add(cutting->writer, &(struct record){RECORD_NOTICE, end_ns, .notice = {notice}});
        vector_for_each (loss, &cutting->history.losses)
            recording_push(
                &cutting->earlier,
                &(struct record){RECORD_LOSS,
                                 .loss = {loss->counter, lost_by_history(cutting, loss->counter)}});
        cutting->earlier.cost = cutting->cost;
    }
    host_threads_deinit(&cutting->host_threads);
    recording_deinit(&cutting->history);
    recording_deinit(&cutting->before);
    cutting->host_threads = (struct host_threads){0};
    cutting->history = cutting->before = (struct recording){0};
}

static struct error *cut(struct cutting *cutting, struct capture_reader *const *history_files,
                         size_t file_count, struct capture_reader *detailed)
{
    struct error *error = NULL;

    if (detailed) {
        error = capture_read(detailed, survey_detailed, cutting);
        cutting->detailed_start_ns = cutting->detailed.period.start_ns;
    }
    /* Without marks up to the look's end, the history would only spoil it. */
    const struct capture_reader *last = file_count ? history_files[file_count - 1] : NULL;

    if (detailed && (!last || capture_period(last).end_ns < cutting->detailed.period.end_ns))
        file_count = 0;
    for (size_t i = 0; !error && i < file_count; i++) {
        bool follows_gap = i && !history_files[i - 1];

        if (!history_files[i])
            continue;
        if (follows_gap)
            end_series(cutting, capture_period(history_files[i]).start_ns);
        cutting->is_in_head = !follows_gap || !cutting->start_ns;
        error = capture_read(history_files[i], take_history, cutting);
    }
    if (error)
        return error;
    if (!cutting->start_ns)
        return detailed ? capture_read(detailed, copy_record, cutting->writer)
                        : error_new("the history holds nothing of that time (the daemon's log says "
                                    "if it could not be written)");
    cutting->end_ns = max_u64(cutting->history.period.end_ns, cutting->detailed.period.end_ns);
    error = detailed ? capture_read(detailed, add_from_detailed, cutting) : NULL;
    add_ending(cutting);
    return error;
}

struct error *excerpt_write(const struct excerpt *excerpt,
                            struct capture_reader *const *history_files, size_t file_count,
                            struct capture_reader *detailed, int fd)
{
    CLEANUP(cutting_deinit)
    struct cutting cutting = {excerpt, capture_writer_create(fd), .detailed_start_ns = UINT64_MAX};
    struct error *error = cut(&cutting, history_files, file_count, detailed);
    int failure = error ? 0 : capture_flush(cutting.writer);

    return failure ? error_system(failure, "cannot write the capture") : error;
}
