// SPDX-License-Identifier: BSD-2-Clause
/* Merges the records of the history and of a detailed capture. */
#include "daemon/runs/excerpt.h"

#include "base/units.h"
#include "capture/writer.h"
#include "model/recording.h"
#include "policy/host_threads.h"

/* An active thread is reported every second, so a thread with no report for this long is idle. */
#define IDLE_AFTER_NS (1500 * MILLISECOND)

struct excerpt_thread {
    uint32_t key; /* tid */
    /*
     * When the detailed capture first saw the thread, and when it saw it exit. Each is 0 if unseen.
     */
    uint64_t found_ns;
    uint64_t exit_ns;
    uint64_t born_ns; /* according to the history; it changes if the tid is reused */
    /*
     * A thread record holds running totals. In the history, the totals begin when the monitor's
     * collector started. In the excerpt, they must begin at the excerpt's start. `base` is the
     * difference.
     */
    struct thread_record base;
    bool needs_base; /* `base` is provisional, until the thread's first report in the excerpt */
    UT_hash_handle hh;
};

struct builder {
    const struct excerpt *excerpt;
    struct capture_writer *writer;
    struct host_threads host_threads;
    struct excerpt_thread *threads;
    struct recording history;      /* up to the current record */
    struct recording before_start; /* the history up to the excerpt's start */
    /* The lost events and the cost between the excerpt's start and the monitor's last restart. */
    struct recording ended_series;
    struct recording detailed;
    uint64_t start_ns;          /* the excerpt's start; 0 until the history has reached it */
    uint64_t detailed_start_ns; /* UINT64_MAX if there is no detailed capture */
    uint64_t end_ns;
    bool is_in_preamble;     /* a history file's preamble repeats what is already known */
    struct tick_record cost; /* from the last history tick that was added to the excerpt */
};

static void builder_deinit(struct builder *builder)
{
    capture_writer_destroy(builder->writer);
    host_threads_deinit(&builder->host_threads);
    hash_destroy(builder->threads, free);
    recording_deinit(&builder->history);
    recording_deinit(&builder->before_start);
    recording_deinit(&builder->ended_series);
    recording_deinit(&builder->detailed);
}

static void scan_detailed(void *context, const struct record *record)
{
    struct builder *builder = context;

    recording_push(&builder->detailed, record);
    if (record->kind != RECORD_THREAD)
        return;
    struct excerpt_thread *thread = hash_ensure(builder->threads, record->thread.tid);

    if (!thread->found_ns)
        thread->found_ns = record->thread.born_ns;
    if (record->thread.event == THREAD_EXIT)
        thread->exit_ns = record->time_ns;
}

static bool belongs_in_excerpt(const struct builder *builder, uint32_t tid)
{
    const struct excerpt *excerpt = builder->excerpt;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (host_threads_is_within(&builder->host_threads, tid, excerpt->pids[i]))
            return true;
    return !excerpt->pid_count || hash_find(builder->threads, tid);
}

/*
 * Returns the thread's handover: the time from which its cycles and stacks come from the detailed
 * capture, not the history. Returns UINT64_MAX if that capture never saw the thread.
 */
static uint64_t handover_ns(const struct builder *builder, uint32_t tid)
{
    const struct excerpt_thread *thread = hash_find(builder->threads, tid);

    return thread && thread->found_ns ? thread->found_ns : UINT64_MAX;
}

static void add_thread(struct builder *builder, struct record record)
{
    struct thread_record *totals = &record.thread;
    struct excerpt_thread *thread = hash_ensure(builder->threads, totals->tid);

    if (thread->born_ns != totals->born_ns) { /* the tid has been reused */
        thread->born_ns = totals->born_ns;
        thread->needs_base = false;
        thread->base = (struct thread_record){0};
    }
    /*
     * This is the thread's first report in the excerpt. It has been blocked since the excerpt
     * began: an active thread would have been reported at the start.
     */
    if (thread->needs_base) {
        thread->needs_base = false;
        thread->base = *totals;
        thread->base.blocked_ns = sub_sat(totals->blocked_ns, record.time_ns - builder->start_ns);
    }
    totals->born_ns = max_u64(totals->born_ns, builder->start_ns);
    totals->running_ns = sub_sat(totals->running_ns, thread->base.running_ns);
    totals->runnable_ns = sub_sat(totals->runnable_ns, thread->base.runnable_ns);
    totals->blocked_ns = sub_sat(totals->blocked_ns, thread->base.blocked_ns);
    totals->switches = sub_sat(totals->switches, thread->base.switches);
    if (totals->event == THREAD_EXIT) /* the detailed capture's last cycle ends a moment later */
        record.time_ns = max_u64(record.time_ns, thread->exit_ns);
    capture_add(builder->writer, &record);
}

/* Adds one of the records that introduce a thread which exists when the excerpt begins. */
static void add_introduction(void *context, const struct record *record)
{
    struct builder *builder = context;

    if (record->kind != RECORD_THREAD) {
        capture_add(builder->writer, record);
        return;
    }
    struct excerpt_thread *thread = hash_ensure(builder->threads, record->thread.tid);

    thread->born_ns = record->thread.born_ns;
    thread->base = record->thread;
    add_thread(builder, *record);
    thread->needs_base = true;
}

static void add_start(struct builder *builder, const struct record *tick)
{
    const struct excerpt *excerpt = builder->excerpt;
    bool has_detailed = builder->detailed.has_settings;
    struct start_record start =
        has_detailed ? builder->detailed.settings : builder->history.settings;

    start.realtime_ns = tick->tick.realtime_ns;
    if (excerpt->pid_count) {
        start.scope = excerpt->pid_count == 1 ? SCOPE_PROCESS : SCOPE_PROCESSES;
        start.pid = excerpt->pids[0];
        start.title = excerpt->title;
        start.owner = excerpt->owner[0] ? excerpt->owner : NULL;
    }
    if (has_detailed && !excerpt->includes_history_steps)
        start.verdict_from_ns = builder->detailed_start_ns;
    capture_add(builder->writer,
                &(struct record){.kind = RECORD_START, .time_ns = tick->time_ns, .start = start});
    if (!has_detailed)
        capture_add(
            builder->writer,
            &(struct record){.kind = RECORD_GPU_STATUS,
                             .time_ns = tick->time_ns,
                             .gpu_status = {.state = GPU_UNAVAILABLE,
                                            .detail = "the daemon's history has no GPU work"}});
}

/* Begins the excerpt at a tick, since every active thread is reported just after a tick. */
static void begin_excerpt(struct builder *builder, const struct record *tick)
{
    builder->start_ns = tick->time_ns;
    add_start(builder, tick);
    recording_push(&builder->before_start, tick);
    vector_for_each (loss, &builder->history.losses)
        recording_push(&builder->before_start,
                       &(struct record){.kind = RECORD_LOSS,
                                        .loss = {.counter = loss->counter, .count = loss->count}});
    hash_for_each (thread, builder->host_threads.threads)
        if (!thread->has_exited && belongs_in_excerpt(builder, thread->key))
            host_threads_emit_records(thread, tick->time_ns, add_introduction, builder);
}

/* Adds the part of a cycle that lies between the excerpt's start and the thread's handover. */
static void add_cycle(struct builder *builder, struct record record)
{
    struct cycle_record *cycle = &record.cycle;
    struct period kept = {builder->start_ns,
                          min_u64(handover_ns(builder, cycle->tid), record.time_ns)};
    uint64_t woken_ns = sub_sat(record.time_ns, cycle->runnable_ns);
    uint64_t switched_out_ns = sub_sat(woken_ns, cycle->blocked_ns);

    cycle->running_ns = period_overlap(
        kept, (struct period){sub_sat(switched_out_ns, cycle->running_ns), switched_out_ns});
    cycle->blocked_ns = period_overlap(kept, (struct period){switched_out_ns, woken_ns});
    cycle->runnable_ns = period_overlap(kept, (struct period){woken_ns, record.time_ns});
    cycle->throttled_ns = min_u64(cycle->throttled_ns, cycle->runnable_ns);
    if (kept.end_ns < record.time_ns) {
        record.time_ns = kept.end_ns;
        cycle->flags |= CYCLE_OPEN;
        cycle->wake_context = WAKE_UNKNOWN;
        cycle->waker_tid = 0;
    }
    if (cycle->running_ns || cycle->blocked_ns || cycle->runnable_ns)
        capture_add(builder->writer, &record);
}

static void add_cost(struct tick_record *tick, const struct tick_record *more)
{
    tick->collector_cpu_ns += more->collector_cpu_ns;
    tick->uprobe_cost_ns += more->uprobe_cost_ns;
    tick->stack_cost_ns += more->stack_cost_ns;
}

static void add_tick(struct builder *builder, struct record record)
{
    const struct tick_record *base = &builder->before_start.cost;

    record.tick.collector_cpu_ns = sub_sat(record.tick.collector_cpu_ns, base->collector_cpu_ns);
    record.tick.uprobe_cost_ns = sub_sat(record.tick.uprobe_cost_ns, base->uprobe_cost_ns);
    record.tick.stack_cost_ns = sub_sat(record.tick.stack_cost_ns, base->stack_cost_ns);
    add_cost(&record.tick, &builder->ended_series.cost);
    builder->cost = record.tick;
    capture_add(builder->writer, &record);
}

static uint64_t recording_loss(const struct recording *recording, const char *counter)
{
    vector_for_each (loss, &recording->losses)
        if (strcmp(loss->counter, counter) == 0)
            return loss->count;
    return 0;
}

/* How many events the monitor has lost within the excerpt so far. */
static uint64_t lost_by_history(const struct builder *builder, const char *counter)
{
    return recording_loss(&builder->ended_series, counter) +
           sub_sat(recording_loss(&builder->history, counter),
                   recording_loss(&builder->before_start, counter));
}

/* The thread or process that a history record is about, or 0 if the record is not one to copy. */
static uint32_t subject_of(const struct builder *builder, const struct record *record)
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
        return record->time_ns < handover_ns(builder, record->stack.tid) ? record->stack.tid : 0;
    case RECORD_MEMORY:
        return record->time_ns < handover_ns(builder, record->memory.pid) ? record->memory.pid : 0;
    default:
        return 0;
    }
}

static void add_from_history(struct builder *builder, const struct record *record)
{
    uint32_t subject = subject_of(builder, record);
    bool is_before_detailed = record->time_ns < builder->detailed_start_ns;

    if (record->kind == RECORD_TICK && is_before_detailed)
        add_tick(builder, *record);
    else if (record->kind == RECORD_LOSS && record->loss.counter && is_before_detailed)
        capture_add(
            builder->writer,
            &(struct record){.kind = RECORD_LOSS,
                             .time_ns = record->time_ns,
                             .loss = {.counter = record->loss.counter,
                                      .count = lost_by_history(builder, record->loss.counter)}});
    else if (record->kind == RECORD_NOTICE && !builder->excerpt->pid_count)
        capture_add(builder->writer, record);
    if (!subject || !belongs_in_excerpt(builder, subject))
        return;
    if (record->kind == RECORD_THREAD)
        add_thread(builder, *record);
    else if (record->kind == RECORD_CYCLE)
        add_cycle(builder, *record);
    else
        capture_add(builder->writer, record);
}

static void on_history_record(void *context, const struct record *record)
{
    struct builder *builder = context;
    const struct period period = builder->excerpt->period;
    bool is_preamble = builder->is_in_preamble;

    if (record->kind == RECORD_TICK)
        builder->is_in_preamble = false;
    if ((is_preamble && builder->start_ns) || record->time_ns > period.end_ns)
        return;
    if (!builder->start_ns && !is_preamble && record->kind == RECORD_TICK &&
        record->time_ns >= period.start_ns && record->time_ns < builder->detailed_start_ns)
        begin_excerpt(builder, record);
    recording_push(&builder->history, record);
    host_threads_push(&builder->host_threads, record);
    if (builder->start_ns && record->time_ns >= builder->start_ns)
        add_from_history(builder, record);
}

static void add_from_detailed(void *context, const struct record *original)
{
    struct builder *builder = context;
    struct record record = *original;

    if (record.kind == RECORD_START || record.kind == RECORD_STOP || record.kind == RECORD_THREAD ||
        record.kind == RECORD_MARK || record.kind == RECORD_PROCESS || record.kind == RECORD_RANK)
        return;
    if (record.kind == RECORD_LOSS && record.loss.counter)
        record.loss.count += lost_by_history(builder, record.loss.counter);
    if (record.kind == RECORD_TICK)
        add_cost(&record.tick, &builder->cost);
    capture_add(builder->writer, &record);
}

static void copy_record(void *writer, const struct record *record)
{
    capture_add(writer, record);
}

/* Brings the idle threads' blocked time up to the excerpt's end, and adds the stop record. */
static void add_ending(struct builder *builder)
{
    hash_for_each (thread, builder->host_threads.threads) {
        struct record status = {
            .kind = RECORD_THREAD, .time_ns = builder->end_ns, .thread = thread->latest};
        uint64_t unreported_ns = sub_sat(builder->end_ns, thread->reported_ns);

        if (thread->has_exited || unreported_ns < IDLE_AFTER_NS ||
            !belongs_in_excerpt(builder, thread->key))
            continue;
        status.thread.event = THREAD_STATUS;
        status.thread.blocked_ns += unreported_ns;
        add_thread(builder, status);
    }
    if (!builder->detailed.has_settings || builder->detailed.has_stopped)
        capture_add(builder->writer,
                    &(struct record){.kind = RECORD_STOP,
                                     .time_ns = builder->end_ns,
                                     .stop = {.job_ended = builder->excerpt->job_ended}});
}

/* Reports every thread as exited. Otherwise a job would seem hung while the monitor was stopped. */
static void end_threads(struct builder *builder, uint64_t time_ns)
{
    hash_for_each (thread, builder->host_threads.threads) {
        struct record last = {.kind = RECORD_THREAD, .time_ns = time_ns, .thread = thread->latest};

        if (thread->has_exited || !belongs_in_excerpt(builder, thread->key))
            continue;
        last.thread.event = THREAD_EXIT;
        if (time_ns >= thread->reported_ns + IDLE_AFTER_NS)
            last.thread.blocked_ns += time_ns - thread->reported_ns;
        add_thread(builder, last);
    }
}

/*
 * Handles a gap in the history. The next collector finds every thread anew, and its totals and
 * counters begin at 0.
 */
static void end_series(struct builder *builder, uint64_t next_ns)
{
    uint64_t end_ns = builder->history.period.end_ns;

    if (builder->start_ns) {
        AUTO_FREE char *notice = format_string(
            "The daemon's monitor was stopped for %s. A job that kept running is shown as ending "
            "there and beginning again.",
            format_duration(sub_sat(next_ns, end_ns)).text);

        end_threads(builder, end_ns);
        capture_add(
            builder->writer,
            &(struct record){.kind = RECORD_NOTICE, .time_ns = end_ns, .notice = {.text = notice}});
        vector_for_each (loss, &builder->history.losses)
            recording_push(
                &builder->ended_series,
                &(struct record){.kind = RECORD_LOSS,
                                 .loss = {.counter = loss->counter,
                                          .count = lost_by_history(builder, loss->counter)}});
        builder->ended_series.cost = builder->cost;
    }
    host_threads_deinit(&builder->host_threads);
    recording_deinit(&builder->history);
    recording_deinit(&builder->before_start);
    builder->host_threads = (struct host_threads){0};
    builder->history = builder->before_start = (struct recording){0};
}

static struct error *build(struct builder *builder, struct capture_reader *const *history_files,
                           size_t file_count, struct capture_reader *detailed)
{
    struct error *error = NULL;

    if (detailed) {
        error = capture_read(detailed, scan_detailed, builder);
        builder->detailed_start_ns = builder->detailed.period.start_ns;
    }
    /*
     * The steps come from the history's marks. If the history ends before the detailed capture
     * does, use the detailed capture alone.
     */
    const struct capture_reader *last = file_count ? history_files[file_count - 1] : NULL;

    if (detailed && (!last || capture_period(last).end_ns < builder->detailed.period.end_ns))
        file_count = 0;
    for (size_t i = 0; !error && i < file_count; i++) {
        bool follows_gap = i > 0 && !history_files[i - 1];

        if (!history_files[i])
            continue;
        if (follows_gap)
            end_series(builder, capture_period(history_files[i]).start_ns);
        builder->is_in_preamble = !follows_gap || !builder->start_ns;
        error = capture_read(history_files[i], on_history_record, builder);
    }
    if (error)
        return error;
    if (!builder->start_ns && detailed)
        return capture_read(detailed, copy_record, builder->writer);
    if (!builder->start_ns)
        return error_new("the history holds nothing of that time (the daemon's log says if it "
                         "could not be written)");
    builder->end_ns = max_u64(builder->history.period.end_ns, builder->detailed.period.end_ns);
    error = detailed ? capture_read(detailed, add_from_detailed, builder) : NULL;
    add_ending(builder);
    return error;
}

struct error *excerpt_write(const struct excerpt *excerpt,
                            struct capture_reader *const *history_files, size_t file_count,
                            struct capture_reader *detailed, int fd)
{
    CLEANUP(builder_deinit)
    struct builder builder = {
        .excerpt = excerpt, .writer = capture_writer_create(fd), .detailed_start_ns = UINT64_MAX};
    struct error *error = build(&builder, history_files, file_count, detailed);
    int failure = error ? 0 : capture_flush(builder.writer);

    return failure ? error_system(failure, "cannot write the capture") : error;
}
