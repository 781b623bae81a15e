// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/analysis.h"

#include "analyze/attribute/accounting.h"
#include "analyze/steps/inferred.h"
#include "analyze/steps/marked.h"
#include "analyze/steps/tf.h"
#include "analyze/steps/torch.h"
#include "analyze/window/memory_history.h"
#include "base/hash.h"

/* Every thread is reported each second, so what has not come by then was lost. */
#define INTERVAL_TIMEOUT_NS (3 * SECOND)
/* A loader's workers make marks too, and never a step. Their past is not kept for ever. */
#define FIRST_STEP_TIMEOUT_NS (120 * SECOND)
#define LONGEST_GAP_NS (120 * SECOND)   /* between two steps, that is searched for stalls */
#define SNAPSHOT_NS (100 * MILLISECOND) /* from a tick to the last of its reports */
#define YIELD_PERIOD_NS MILLISECOND

/* A thread that has made a mark, or a main thread that has been sampled. */
struct track {
    size_t key; /* the thread's index */
    const struct thread *thread;
    struct period_set inputs;
    struct marked_steps marked;
    struct torch_steps torch;
    struct inferred_steps inferred;
    struct tf_steps tf; /* for the whole process, on its main thread's track */
    uint64_t needs_from_ns;
    UT_hash_handle hh;
};

struct process {
    uint32_t key; /* pid */
    struct gpu_history gpu;
    struct host_activity activity;
    bool has_marked_steps;
    uint64_t needs_from_ns;
    UT_hash_handle hh;
};

struct analysis {
    struct model model;
    struct loop_table loops;
    struct track *tracks;
    struct process *processes;
    struct history history;
    struct memory_history memory;
    struct progress_table progress;
    struct system_view system;
    bool has_marked_steps; /* anywhere in the recording */
    struct step_detail detail;
    uint64_t yielded_ns;
    uint64_t trimmed_ns;
    step_sink *sink;
    void *context;
};

static struct track *track_of(struct analysis *analysis, const struct thread *thread)
{
    struct track *track = hash_ensure(analysis->tracks, thread->index);
    struct loop_table *loops = &analysis->loops;

    if (!track->thread) {
        track->thread = thread;
        track->marked =
            (struct marked_steps){.loops = loops, .thread = thread, .inputs = &track->inputs};
        track->tf =
            (struct tf_steps){.loops = loops, .main_thread = thread, .main_inputs = &track->inputs};
        track->inferred =
            (struct inferred_steps){.loops = loops, .thread = thread, .inputs = &track->inputs};
        torch_steps_init(&track->torch, loops, thread, &track->inputs);
        hash_ensure(analysis->processes, thread->pid);
    }
    return track;
}

static void track_destroy(struct track *track)
{
    inferred_steps_deinit(&track->inferred);
    period_set_deinit(&track->inputs);
    torch_steps_deinit(&track->torch);
    tf_steps_deinit(&track->tf);
    free(track);
}

static void finish_track(struct track *track, bool has_ended, uint64_t latest_ns)
{
    if (has_ended)
        marked_steps_finish(&track->marked, latest_ns);
    torch_steps_finish(&track->torch, has_ended, latest_ns);
    tf_steps_finish(&track->tf, has_ended, latest_ns);
    inferred_steps_finish(&track->inferred, has_ended);
}

static void on_interval(void *context, const struct thread *thread, const struct interval *interval)
{
    struct analysis *analysis = context;

    history_add_interval(&analysis->history, thread, interval);
    progress_add_interval(&analysis->progress, thread, interval);
    if (analysis_system(analysis))
        system_view_add_interval(&analysis->system, &analysis->history, thread, interval);
}

/* Then none need be inferred. Among many jobs, each is a process and its descendants. */
static bool is_in_marked_job(const struct analysis *analysis, const struct thread *thread)
{
    if (!analysis->has_marked_steps ||
        !scope_has_many_jobs(analysis->model.recording.settings.scope))
        return analysis->has_marked_steps;
    for (; thread; thread = thread->creator) {
        const struct process *process = hash_find(analysis->processes, thread->pid);

        if (process && process->has_marked_steps)
            return true;
    }
    return false;
}

static void add_glimpse(struct analysis *analysis, const struct thread *thread,
                        struct glimpse glimpse)
{
    const struct track *track = hash_find(analysis->tracks, thread->index);
    /* A JAX job may use another framework only to prepare its data. */
    bool calls_jax = glimpse.kind == GLIMPSE_JITTED || (track && track->inferred.calls_jax);

    if (thread->tid == thread->pid && !thread->has_exited &&
        (calls_jax || !is_in_marked_job(analysis, thread)))
        inferred_steps_add(&track_of(analysis, thread)->inferred, glimpse);
}

static void on_syscall(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    const struct syscall_record *call = &record->syscall;
    const struct thread_history *past = history_of(&analysis->history, thread);

    history_add_syscall(&analysis->history, thread, record);
    progress_add_syscall(&analysis->progress, thread, record);
    if (analysis_system(analysis))
        system_view_add_syscall(&analysis->system, &analysis->history, thread, record);
    if (!past->runs_python && call->result > 0 && is_channel_read(call->name, call->resource))
        add_glimpse(analysis, thread,
                    (struct glimpse){{excess(record->time_ns, call->duration_ns), record->time_ns},
                                     .kind = GLIMPSE_READ});
}

static void on_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    const struct stack_record *stack = &record->stack;
    uint64_t duration_ns = stack->trigger == TRIGGER_SYSCALL ? stack->duration_ns : 0;
    struct glimpse glimpse = {
        .period = {excess(record->time_ns, duration_ns), record->time_ns},
        .stack = history_add_stack(&analysis->history, thread, record),
        .lap = (uint16_t)stack->lap,
        .kind = stack->trigger == TRIGGER_CPU      ? GLIMPSE_SAMPLE
                : stack->trigger == TRIGGER_JITTED ? GLIMPSE_JITTED
                                                   : GLIMPSE_CALL,
    };

    progress_add_stack(&analysis->progress, &analysis->history, thread, record);
    if (stack->trigger != TRIGGER_ASLEEP)
        add_glimpse(analysis, thread, glimpse);
}

static void on_gpu_call(void *context, const struct gpu_call *call,
                        const struct gpu_call_record *record)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, record->pid);

    if (record->kind == GPU_CALL_WAIT)
        history_add_gpu_wait(&analysis->history, call->thread, call->period);
    if (process && record->kind == GPU_CALL_WAIT)
        gpu_history_add_sync(&process->gpu, call);
    if (process && !call->thread->has_sums)
        host_activity_add_call(&process->activity, call->period);
}

static void on_gpu_memory(void *context, uint32_t pid, const struct gpu_memory_use *use)
{
    struct analysis *analysis = context;

    gpu_history_add_memory(&hash_ensure(analysis->processes, pid)->gpu, use);
}

static void on_host_op(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, record->host_op.pid);

    if (process)
        host_activity_add_op(&process->activity, record);
}

static void on_thread_start(void *context, const struct thread *thread)
{
    struct analysis *analysis = context;

    history_add_thread(&analysis->history, thread);
}

static void on_mark(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    const struct thread *main_thread = thread_find(&analysis->model.threads, record->mark.pid);

    if (record->mark.source == SOURCE_TENSORFLOW)
        tf_steps_mark(&track_of(analysis, main_thread ?: thread)->tf, record);
    else if (record->mark.source == SOURCE_PYTORCH)
        torch_steps_mark(&track_of(analysis, thread)->torch, record);
    else if (record->mark.source == SOURCE_API || record->mark.source == SOURCE_IMPORTED)
        marked_steps_mark(&track_of(analysis, thread)->marked, record);
}

static void on_span_begin(void *context, const struct span *span)
{
    struct analysis *analysis = context;

    if (span->source == SOURCE_PYTORCH)
        torch_steps_span_begin(&track_of(analysis, span->thread)->torch, span);
    else if (span->source == SOURCE_NVTX)
        marked_steps_span_begin(&track_of(analysis, span->thread)->marked, span,
                                analysis->model.recording.settings.step_range);
}

static void on_span_end(void *context, const struct span *span)
{
    struct analysis *analysis = context;

    if (span->source == SOURCE_PYTORCH)
        torch_steps_span_end(&track_of(analysis, span->thread)->torch, span);
    else if (span->source == SOURCE_NVTX)
        marked_steps_span_end(&track_of(analysis, span->thread)->marked, span);
}

static void on_thread_exit(void *context, const struct thread *thread, uint64_t time_ns)
{
    struct analysis *analysis = context;
    struct track *track = hash_find(analysis->tracks, thread->index);

    if (track)
        finish_track(track, true, time_ns);
}

static void on_gpu_op(void *context, const struct gpu_op *op)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, op->record->pid);

    if (process)
        gpu_history_add(&process->gpu, op);
}

static void on_memory(void *context, const struct memory_process *process,
                      const struct memory_reading *reading)
{
    struct analysis *analysis = context;

    memory_history_add(&analysis->memory, process, reading);
}

struct analysis *analysis_create(step_sink *sink, void *context)
{
    struct analysis *analysis = allocate(1, sizeof(*analysis));

    analysis->sink = sink;
    analysis->context = context;
    analysis->history.threads = &analysis->model.threads;
    model_init(&analysis->model, &(struct observer){
                                     .context = analysis,
                                     .interval = on_interval,
                                     .syscall = on_syscall,
                                     .stack = on_stack,
                                     .mark = on_mark,
                                     .thread_start = on_thread_start,
                                     .span_begin = on_span_begin,
                                     .span_end = on_span_end,
                                     .thread_exit = on_thread_exit,
                                     .gpu_call = on_gpu_call,
                                     .gpu_op = on_gpu_op,
                                     .gpu_memory = on_gpu_memory,
                                     .host_op = on_host_op,
                                     .memory = on_memory,
                                 });
    return analysis;
}

static void process_destroy(struct process *process)
{
    gpu_history_deinit(&process->gpu);
    host_activity_deinit(&process->activity);
    free(process);
}

void analysis_destroy(struct analysis *analysis)
{
    hash_destroy(analysis->tracks, track_destroy);
    hash_destroy(analysis->processes, process_destroy);
    loop_table_deinit(&analysis->loops);
    period_set_deinit(&analysis->detail.inputs);
    vector_deinit(&analysis->detail.waits);
    vector_deinit(&analysis->detail.segments);
    progress_table_deinit(&analysis->progress);
    system_view_deinit(&analysis->system);
    history_deinit(&analysis->history);
    memory_history_deinit(&analysis->memory);
    model_deinit(&analysis->model);
    free(analysis);
}

const struct model *analysis_model(const struct analysis *analysis)
{
    return &analysis->model;
}

const struct history *analysis_history(const struct analysis *analysis)
{
    return &analysis->history;
}

const struct progress_table *analysis_progress(const struct analysis *analysis)
{
    return &analysis->progress;
}

const struct system_view *analysis_system(const struct analysis *analysis)
{
    return scope_is_open(analysis->model.recording.settings.scope) ? &analysis->system : NULL;
}

static bool is_settled(const struct analysis *analysis, const struct loop *loop, struct period step)
{
    const struct model *model = &analysis->model;
    /* What the other threads were doing meanwhile is known only once all have been reported. */
    bool are_others_known =
        model->threads.all.count == 1 ||
        (model->recording.reported_until_ns >= step.end_ns &&
         model_now_ns(model) >= model->recording.reported_until_ns + SNAPSHOT_NS);
    bool has_intervals = (loop->thread->known_until_ns >= step.end_ns && are_others_known) ||
                         model_now_ns(model) >= step.end_ns + INTERVAL_TIMEOUT_NS;

    return has_intervals && (!gpu_was_traced(&model->gpu, loop->thread->pid, step) ||
                             gpu_settled_ns(&analysis->model.gpu) >= step.end_ns);
}

static void stop_inferring(struct analysis *analysis, const struct thread *step_thread)
{
    hash_ensure(analysis->processes, step_thread->pid)->has_marked_steps = true;
    analysis->has_marked_steps = true;
    hash_for_each (track, analysis->tracks)
        if (!track->inferred.calls_jax && is_in_marked_job(analysis, track->thread))
            inferred_steps_give_up(&track->inferred);
}

static void yield_step(struct analysis *analysis, struct loop_state *state,
                       const struct found_step *found)
{
    const struct loop *loop = &state->loop;
    const struct gpu *gpu = &analysis->model.gpu;
    const struct process *process = hash_ensure(analysis->processes, loop->thread->pid);
    struct step_sources sources = {
        .history = &analysis->history,
        .activity = &process->activity,
        .gpu = gpu_was_traced(gpu, loop->thread->pid, found->period) ? &process->gpu : NULL,
        .gpu_has_holes = period_set_overlap(&gpu->losses.holes, found->period) > 0,
    };
    struct step step = account_for_step(&sources, state, found, &analysis->detail);

    step.memory = memory_of_step(&analysis->memory, loop->thread->pid, step.period);
    if (loop->method < METHOD_TORCH_EVALUATION && state->steps_found > 1 &&
        !is_in_marked_job(analysis, loop->thread))
        stop_inferring(analysis, loop->thread);
    analysis->sink(analysis->context, loop, &step, &analysis->detail);
}

static void yield_steps(struct analysis *analysis, bool is_final)
{
    for (size_t i = analysis->loops.busy.count; i--;) {
        struct loop_state *state = analysis->loops.busy.items[i];
        size_t done = 0;

        while (done < state->waiting.count &&
               (is_final || is_settled(analysis, &state->loop, state->waiting.items[done].period)))
            yield_step(analysis, state, &state->waiting.items[done++]);
        vector_remove(&state->waiting, 0, done);
        if (!state->waiting.count)
            vector_remove(&analysis->loops.busy, i, 1);
    }
}

static void find_needs(struct analysis *analysis, uint64_t now_ns)
{
    hash_for_each (track, analysis->tracks)
        track->needs_from_ns =
            min_u64(excess(now_ns, LOOK_BACK_NS), inferred_steps_needs_from(&track->inferred));
    hash_for_each (process, analysis->processes)
        process->needs_from_ns = now_ns;
    hash_for_each (track, analysis->tracks) {
        struct process *process = hash_ensure(analysis->processes, track->thread->pid);

        process->needs_from_ns = min_u64(process->needs_from_ns, track->needs_from_ns);
    }
    vector_for_each (state, &analysis->loops.loops) {
        const struct loop *loop = &(*state)->loop;
        struct track *track = track_of(analysis, loop->thread);
        struct process *process = hash_ensure(analysis->processes, loop->thread->pid);
        uint64_t from_ns = loop_needs_from(*state);
        bool may_never_step = *state == track->torch.state && !(*state)->steps_found &&
                              !track->torch.last_backward_ns;

        if (may_never_step)
            from_ns = loop->thread->has_exited
                          ? NEVER
                          : max_u64(from_ns, excess(now_ns, FIRST_STEP_TIMEOUT_NS));
        if ((*state)->last_step.end_ns > excess(now_ns, LONGEST_GAP_NS))
            from_ns = min_u64(from_ns, (*state)->last_step.end_ns);
        track->needs_from_ns = min_u64(track->needs_from_ns, from_ns);
        process->needs_from_ns = min_u64(process->needs_from_ns, from_ns);
    }
}

static void forget_the_past(struct analysis *analysis, uint64_t now_ns)
{
    uint64_t needs_from_ns = excess(now_ns, LOOK_BACK_NS);

    find_needs(analysis, now_ns);
    hash_for_each (track, analysis->tracks) {
        needs_from_ns = min_u64(needs_from_ns, track->needs_from_ns);
        period_set_forget_before(&track->inputs, track->needs_from_ns);
        tf_steps_trim(&track->tf);
    }
    hash_for_each (process, analysis->processes) {
        gpu_history_forget_before(&process->gpu, process->needs_from_ns);
        host_activity_forget_before(&process->activity, process->needs_from_ns);
    }
    history_forget_before(&analysis->history, needs_from_ns);
    memory_history_forget_before(&analysis->memory, needs_from_ns);
}

void analysis_push(struct analysis *analysis, const struct record *record)
{
    model_push(&analysis->model, record);
    uint64_t now_ns = model_now_ns(&analysis->model);

    if (now_ns - analysis->yielded_ns < YIELD_PERIOD_NS)
        return;
    analysis->yielded_ns = now_ns;
    yield_steps(analysis, false);
    if (now_ns - analysis->trimmed_ns >= SECOND || history_is_full(&analysis->history)) {
        analysis->trimmed_ns = now_ns;
        forget_the_past(analysis, now_ns);
    }
}

void analysis_finish(struct analysis *analysis)
{
    const struct model *model = &analysis->model;

    model_finish(&analysis->model);
    hash_for_each (track, analysis->tracks)
        if (!track->thread->has_exited)
            finish_track(track, model->recording.job_ended, model_now_ns(model));
    yield_steps(analysis, true);
    if (analysis_system(analysis))
        system_view_finish(&analysis->system, &model->threads);
}
