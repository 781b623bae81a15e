// SPDX-License-Identifier: BSD-2-Clause
/*
 * Routes the model's events to the windows and the step finders, accounts for each step once its
 * records have arrived, and trims the windows to what later steps will need.
 */
#include "analyze/analysis.h"

#include "analyze/accounting.h"
#include "analyze/steps/sources.h"
#include "analyze/window/memory_window.h"
#include "base/hash.h"

/*
 * The probes report every thread each second, so an interval still missing after this long is lost.
 */
#define INTERVAL_TIMEOUT_NS (3 * SECOND)
/* How long the probes may take to report all threads. */
#define REPORT_ALL_THREADS_NS (100 * MILLISECOND)
#define MAX_WALKED_SEGMENTS (1 << 18)
/* This long after a step ends, the step has been found and usually accounted for. */
#define STEP_FOUND_DELAY_NS (4 * SECOND)

/* A thread that may run a loop: it has made a mark, or a step source wanted one of its samples. */
struct track {
    size_t key; /* the thread's index */
    const struct thread *thread;
    struct thread_marks marks;
    void **finders;                        /* one finder for each entry of step_sources */
    const struct loop_state *last_loop;    /* the most trusted loop that has had a step, or NULL */
    const struct loop_state *last_tf_loop; /* the tf.data training loop with the latest step */
    bool has_marked_steps;
    struct walked_path walked;
    uint64_t needs_from_ns; /* the thread's time from here on is not yet accounted for */
    uint64_t next_start_ns; /* like needs_from_ns, but ignoring the gaps before steps */
    UT_hash_handle hh;
};

struct process {
    uint32_t key; /* pid */
    struct gpu_window gpu;
    struct host_activity activity;
    bool has_marked_steps;
    uint64_t needs_from_ns;    /* the earliest needs_from_ns among the process's tracks */
    uint64_t last_boundary_ns; /* the latest known start or end of a step in this process */
    UT_hash_handle hh;
};

struct analysis {
    struct model model;
    struct loop_table loops;
    struct track *tracks;
    struct process *processes;
    struct thread_window window;
    struct memory_window memory;
    struct progress_table progress;
    struct run_profile profile;
    struct system_view system;
    struct collective_log *collectives;
    bool has_marked_steps; /* some thread in the recording has had marked steps */
    struct step_detail detail;
    uint64_t dropped_segments;
    uint64_t accounted_ns; /* when account_for_complete_steps last ran */
    uint64_t trimmed_ns;   /* when trim_windows last ran */
    step_sink *sink;
    void *context;
};

/* Finds the thread's track, or creates it. */
static struct track *track_of(struct analysis *analysis, const struct thread *thread)
{
    struct track *track = hash_ensure(analysis->tracks, thread->index);

    if (track->thread)
        return track;
    struct finder_context context = {
        .loops = &analysis->loops,
        .thread = thread,
        .marks = &track->marks,
        .settings = &analysis->model.recording.settings,
    };

    track->thread = thread;
    track->finders = allocate(step_source_count, sizeof(void *));
    for (size_t i = 0; i < step_source_count; i++) {
        track->finders[i] = allocate(1, step_sources[i]->finder_bytes);
        step_sources[i]->init(track->finders[i], &context);
    }
    hash_ensure(analysis->processes, thread->pid);
    return track;
}

/* Calls `function` of every step source that defines it, passing the track's finder. */
#define CALL_FINDERS(track, function, ...)                                                         \
    do {                                                                                           \
        for (size_t i_ = 0; i_ < step_source_count; i_++)                                          \
            if (step_sources[i_]->function)                                                        \
                step_sources[i_]->function((track)->finders[i_], __VA_ARGS__);                     \
    } while (0)

static void track_destroy(struct track *track)
{
    for (size_t i = 0; i < step_source_count; i++) {
        if (step_sources[i]->deinit)
            step_sources[i]->deinit(track->finders[i]);
        free(track->finders[i]);
    }
    free(track->finders);
    period_set_deinit(&track->marks.inputs);
    period_set_deinit(&track->marks.optimizer);
    period_set_deinit(&track->marks.evaluations);
    vector_deinit(&track->walked.segments);
    free(track);
}

static void on_interval(void *context, const struct thread *thread, const struct interval *interval)
{
    struct analysis *analysis = context;

    thread_window_add_interval(&analysis->window, thread, interval);
    progress_add_interval(&analysis->progress, thread, interval);
    run_profile_add_interval(&analysis->profile, thread, interval);
    if (analysis_system(analysis))
        system_view_add_interval(&analysis->system, &analysis->window, thread, interval);
}

/*
 * Whether the thread's job has marked steps. In a recording of many jobs, a job is a process and
 * its descendants.
 */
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

static void add_loop_sample(struct analysis *analysis, const struct thread *thread,
                            struct loop_sample sample)
{
    const struct start_record *settings = &analysis->model.recording.settings;
    const struct track *track = hash_find(analysis->tracks, thread->index);

    if (thread->has_exited || (!sample.stack && thread->tid != thread->pid))
        return;
    /*
     * A thread that has marked steps is never treated as a helper, whose samples inference ignores:
     * the thread may go on to run an unmarked loop.
     */
    sample.is_of_helper = is_in_marked_job(analysis, thread) && !(track && track->has_marked_steps);
    sample.is_from_sampler = recording_is_sampled(&analysis->model.recording);
    for (size_t i = 0; i < step_source_count; i++) {
        const struct step_source *source = step_sources[i];

        if (source->wants_sample &&
            source->wants_sample(track ? track->finders[i] : NULL, settings, &sample))
            source->sample(track_of(analysis, thread)->finders[i], &sample);
    }
}

static void on_syscall(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    const struct syscall_record *call = &record->syscall;
    const struct thread_past *past = thread_recent_past_of(&analysis->window, thread);
    struct period period = {sub_sat(record->time_ns, call->duration_ns), record->time_ns};

    thread_window_add_syscall(&analysis->window, thread, record);
    progress_add_syscall(&analysis->progress, thread, record);
    if (analysis_system(analysis))
        system_view_add_syscall(&analysis->system, &analysis->window, thread, record);
    if (!past->runs_python && call->result > 0 && is_channel_read(call->name, call->resource))
        add_loop_sample(analysis, thread,
                        (struct loop_sample){.period = period, .kind = SAMPLE_OF_READ});
}

static void on_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    enum stack_trigger trigger = record->stack.trigger;
    struct stack_sample stack_sample = thread_window_add_stack(&analysis->window, thread, record);
    struct loop_sample sample = {
        .period = stack_sample.period,
        .stack = stack_sample.python,
        .loop_frame = (uint16_t)record->stack.lap,
        .kind = SAMPLE_IN_CALL,
    };

    if (trigger == TRIGGER_CPU)
        sample.kind = SAMPLE_ON_CPU;
    else if (trigger == TRIGGER_JITTED)
        sample.kind = SAMPLE_JITTED;
    progress_add_stack(&analysis->progress, &analysis->window, thread, record, &stack_sample);
    run_profile_add_sample(&analysis->profile, thread, &stack_sample, trigger == TRIGGER_CPU);
    if (trigger != TRIGGER_ASLEEP)
        add_loop_sample(analysis, thread, sample);
}

static void on_gpu_call(void *context, const struct gpu_call *call,
                        const struct gpu_call_record *record)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, record->pid);

    if (record->kind == GPU_CALL_WAIT)
        thread_window_add_gpu_wait(&analysis->window, call->thread, call->period);
    if (process)
        gpu_window_add_call(&process->gpu, call, record);
    if (call->name && strstr(call->name, "GraphLaunch")) {
        struct track *track = hash_find(analysis->tracks, call->thread->index);

        if (track)
            CALL_FINDERS(track, graph_launch, call->period.start_ns);
    }
    /* If the probes did not see the thread, its CUDA calls are evidence that it was running. */
    if (process && !call->thread->has_sums)
        host_activity_add_call(&process->activity, call->period);
}

static void on_gpu_memory(void *context, uint32_t pid, const struct gpu_memory_use *use)
{
    struct analysis *analysis = context;

    gpu_window_add_memory(&hash_ensure(analysis->processes, pid)->gpu, use);
}

static void on_host_op(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, record->host_op.pid);

    if (process)
        host_activity_add_op(&process->activity, record);
    if (process && record->host_op.python)
        host_activity_add_frame(
            &process->activity, thread,
            (struct period){sub_sat(record->time_ns, record->host_op.duration_ns), record->time_ns},
            stack_parse(&analysis->window.stacks, record->host_op.python));
}

static void on_thread_start(void *context, const struct thread *thread)
{
    struct analysis *analysis = context;

    thread_window_add_thread(&analysis->window, thread);
}

static void on_mark(void *context, const struct thread *thread, const struct record *record)
{
    struct analysis *analysis = context;
    const struct thread *main_thread = thread_find(&analysis->model.threads, record->mark.pid);

    for (size_t i = 0; i < step_source_count; i++) {
        const struct step_source *source = step_sources[i];
        const struct thread *owner = source->is_per_process && main_thread ? main_thread : thread;

        if (source->mark && has_mark_source(source->mark_sources, record->mark.source))
            source->mark(track_of(analysis, owner)->finders[i], record);
    }
}

static void on_span_begin(void *context, const struct span *span)
{
    for (size_t i = 0; i < step_source_count; i++) {
        const struct step_source *source = step_sources[i];

        if (source->span_begin && has_mark_source(source->span_sources, span->source))
            source->span_begin(track_of(context, span->thread)->finders[i], span);
    }
}

static void on_span_end(void *context, const struct span *span)
{
    for (size_t i = 0; i < step_source_count; i++) {
        const struct step_source *source = step_sources[i];

        if (source->span_end && has_mark_source(source->span_sources, span->source))
            source->span_end(track_of(context, span->thread)->finders[i], span);
    }
}

static void on_thread_exit(void *context, const struct thread *thread, uint64_t time_ns)
{
    struct analysis *analysis = context;
    struct track *track = hash_find(analysis->tracks, thread->index);

    if (track)
        CALL_FINDERS(track, finish, true, time_ns);
}

static void on_gpu_op(void *context, const struct gpu_op *op)
{
    struct analysis *analysis = context;
    struct process *process = hash_find(analysis->processes, op->record->pid);

    if (process)
        gpu_window_add(&process->gpu, op);
    collective_log_add_kernel(&analysis->collectives, op);
}

static void on_collective(void *context, const struct collective_record *call)
{
    struct analysis *analysis = context;

    collective_log_add_call(&analysis->collectives, call);
}

static void on_memory(void *context, const struct memory_process *process,
                      const struct memory_reading *reading)
{
    struct analysis *analysis = context;

    memory_window_add(&analysis->memory, process, reading);
}

struct analysis *analysis_create(step_sink *sink, void *context)
{
    struct analysis *analysis = allocate(1, sizeof(*analysis));

    analysis->sink = sink;
    analysis->context = context;
    analysis->window.recording = &analysis->model.recording;
    analysis->window.threads = &analysis->model.threads;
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
                                     .collective = on_collective,
                                     .gpu_memory = on_gpu_memory,
                                     .host_op = on_host_op,
                                     .memory = on_memory,
                                 });
    return analysis;
}

static void process_destroy(struct process *process)
{
    gpu_window_deinit(&process->gpu);
    host_activity_deinit(&process->activity);
    free(process);
}

void analysis_destroy(struct analysis *analysis)
{
    hash_destroy(analysis->tracks, track_destroy);
    hash_destroy(analysis->processes, process_destroy);
    loop_table_deinit(&analysis->loops);
    step_detail_deinit(&analysis->detail);
    progress_table_deinit(&analysis->progress);
    run_profile_deinit(&analysis->profile);
    system_view_deinit(&analysis->system);
    collective_logs_destroy(&analysis->collectives);
    thread_window_deinit(&analysis->window);
    memory_window_deinit(&analysis->memory);
    model_deinit(&analysis->model);
    free(analysis);
}

const struct model *analysis_model(const struct analysis *analysis)
{
    return &analysis->model;
}

const struct thread_window *analysis_window(const struct analysis *analysis)
{
    return &analysis->window;
}

const struct progress_table *analysis_progress(const struct analysis *analysis)
{
    return &analysis->progress;
}

const struct run_profile *analysis_profile(const struct analysis *analysis)
{
    return &analysis->profile;
}

const struct collective_log *analysis_collectives(const struct analysis *analysis)
{
    return analysis->collectives;
}

const struct system_view *analysis_system(const struct analysis *analysis)
{
    return scope_can_be_entered(analysis->model.recording.settings.scope) ? &analysis->system
                                                                          : NULL;
}

/* Whether all the records about a step have arrived, or the wait for them has timed out. */
static bool is_step_complete(const struct analysis *analysis, const struct loop *loop,
                             struct period step)
{
    const struct model *model = &analysis->model;
    /* What the other threads did during the step is known only once all have been reported. */
    bool are_others_known =
        model->threads.all.count == 1 ||
        (model->recording.reported_until_ns >= step.end_ns &&
         model_now_ns(model) >= model->recording.reported_until_ns + REPORT_ALL_THREADS_NS);
    bool has_intervals = (loop->thread->known_until_ns >= step.end_ns && are_others_known) ||
                         model_now_ns(model) >= step.end_ns + INTERVAL_TIMEOUT_NS;

    return has_intervals && (!gpu_was_traced(&model->gpu, loop->thread->pid, step) ||
                             gpu_complete_until_ns(&model->gpu, loop->thread->pid) >= step.end_ns);
}

/*
 * Tells the finders that marks cover this step, so that they do not infer it too. At a job's first
 * marked step, the job's other threads stop inferring steps altogether.
 */
static void handle_marked_step(struct analysis *analysis, struct track *track, struct period step)
{
    bool was_marked_job = is_in_marked_job(analysis, track->thread);

    track->has_marked_steps = analysis->has_marked_steps = true;
    hash_ensure(analysis->processes, track->thread->pid)->has_marked_steps = true;
    CALL_FINDERS(track, marked_until, step.end_ns);
    if (was_marked_job)
        return;
    hash_for_each (other, analysis->tracks)
        if (other != track && is_in_marked_job(analysis, other->thread))
            CALL_FINDERS(other, marked_until, NEVER);
}

static struct accounting_data accounting_data_of(struct analysis *analysis,
                                                 const struct track *track)
{
    return (struct accounting_data){
        .window = &analysis->window,
        .activity = &hash_ensure(analysis->processes, track->thread->pid)->activity,
        .optimizer = &track->marks.optimizer,
        .evaluations = &track->marks.evaluations,
        .walked = &track->walked,
    };
}

/*
 * Skips a step if it or its gap overlaps a period whose detail was thinned away. The marks on the
 * two sides of such a period do not belong to one step.
 */
static bool skip_if_thinned(const struct thinned *thinned, struct loop_state *state,
                            struct period step)
{
    bool has_gap = period_length(state->last_step) && !state->loop.is_evaluation;
    uint64_t from_ns = has_gap ? min_u64(state->last_step.end_ns, step.start_ns) : step.start_ns;

    if (!lacks_detail(thinned, (struct period){from_ns, step.end_ns}))
        return false;
    state->last_step = step;
    state->skipped_steps++;
    return true;
}

/*
 * Thinning keeps only the times of some steps, so the finders miss them. Increases this step's
 * number by the count of those that came before it.
 */
static void renumber_past_thinned_steps(const struct thinned *thinned,
                                        const struct loop_state *state, struct found_step *found)
{
    const timed_steps_list *timed = timed_steps_of(thinned, state->loop.thread->pid);

    if (timed && found->is_numbered_by_position && !state->loop.is_evaluation)
        found->number += (int64_t)sub_sat(timed_steps_before(timed, found->period.start_ns),
                                          (uint64_t)state->skipped_steps);
}

/*
 * If a long step's earlier kernels were packed, packs its last seconds too. Otherwise each of those
 * kernels would become segments of its own. Another loop's waiting step could begin among them.
 */
static void pack_rest_of_step(struct analysis *analysis, const struct loop_state *state,
                              struct period step)
{
    uint32_t pid = state->loop.thread->pid;
    struct gpu_window *window = &hash_ensure(analysis->processes, pid)->gpu;

    vector_for_each (other, &analysis->loops.with_waiting_steps)
        if (*other != state && (*other)->loop.thread->pid == pid)
            return;
    if (window->packed_until_ns > step.start_ns)
        gpu_window_pack(window, step);
}

static void account_and_send_step(struct analysis *analysis, struct loop_state *state,
                                  struct found_step found)
{
    const struct loop *loop = &state->loop;
    const struct gpu *gpu = &analysis->model.gpu;
    struct track *track = track_of(analysis, loop->thread);
    struct accounting_data data = accounting_data_of(analysis, track);

    if (skip_if_thinned(&analysis->model.thinned, state, found.period))
        return;
    renumber_past_thinned_steps(&analysis->model.thinned, state, &found);
    if (gpu_was_traced(gpu, loop->thread->pid, found.period)) {
        pack_rest_of_step(analysis, state, found.period);
        data.gpu = &hash_ensure(analysis->processes, loop->thread->pid)->gpu;
    }
    data.gpu_lost_records = period_set_overlap(&gpu->losses.lossy_periods, found.period) > 0;
    /* Each tf.data dataset is a loop, so one loop's gap may contain another loop's steps. */
    if (is_tf_data_method(loop->method) && track->last_tf_loop)
        found.earliest_gap_start_ns = track->last_tf_loop->last_step.end_ns;
    struct step step = account_for_step(&data, state, &found, &analysis->detail);

    step.memory = memory_of_step(&analysis->memory, loop->thread->pid, step.period);
    if (is_tf_data_method(loop->method) && loop->is_evaluation && !loop->may_be_unrelated_calls)
        period_set_add(&track->marks.evaluations, step.period);
    else if (is_tf_data_method(loop->method) && !loop->is_evaluation)
        track->last_tf_loop = state;
    if (!track->last_loop || loop->method <= track->last_loop->loop.method)
        track->last_loop = state;
    bool is_marked = loop->method < METHOD_TORCH_EVALUATION;

    if (is_marked && state->steps_found > 1 && !loop->may_be_unrelated_calls)
        handle_marked_step(analysis, track, step.period);
    analysis->sink(analysis->context, loop, &step, &analysis->detail);
}

/* The end of the loop's next step, if that step is ready to be accounted for. Otherwise NEVER. */
static uint64_t next_complete_step_ns(const struct analysis *analysis,
                                      const struct loop_state *state, bool is_final)
{
    if (state->accounted == state->waiting.count)
        return NEVER;
    struct period step = state->waiting.items[state->accounted].period;

    return is_final || is_step_complete(analysis, &state->loop, step) ? step.end_ns : NEVER;
}

/*
 * Takes the steps in order of their ends, so that evaluation steps are known before the training
 * gap that contains them.
 */
static void account_for_complete_steps(struct analysis *analysis, bool is_final)
{
    for (;;) {
        struct loop_state *first = NULL;
        uint64_t first_ns = NEVER;

        vector_for_each (state, &analysis->loops.with_waiting_steps) {
            uint64_t end_ns = next_complete_step_ns(analysis, *state, is_final);

            if (end_ns < first_ns) {
                first = *state;
                first_ns = end_ns;
            }
        }
        if (!first)
            break;
        account_and_send_step(analysis, first, first->waiting.items[first->accounted++]);
    }
    for (size_t i = analysis->loops.with_waiting_steps.count; i--;) {
        struct loop_state *state = analysis->loops.with_waiting_steps.items[i];

        vector_remove(&state->waiting, 0, state->accounted);
        state->accounted = 0;
        if (!state->waiting.count)
            vector_remove(&analysis->loops.with_waiting_steps, i, 1);
    }
}

/* Works out how far back each track still needs data. */
static void find_needed_times(struct analysis *analysis, uint64_t now_ns)
{
    hash_for_each (track, analysis->tracks) {
        uint64_t from_ns = now_ns;

        for (size_t i = 0; i < step_source_count; i++)
            if (step_sources[i]->needs_from_ns)
                from_ns = min_u64(from_ns, step_sources[i]->needs_from_ns(track->finders[i]));
        track->needs_from_ns = track->next_start_ns = from_ns;
    }
    vector_for_each (state, &analysis->loops.loops) {
        const struct thread *thread = (*state)->loop.thread;
        struct track *track = track_of(analysis, thread);
        uint64_t earliest_ns = 0;

        if ((*state)->is_unconfirmed && !(*state)->steps_found)
            earliest_ns = thread->has_exited ? NEVER : sub_sat(now_ns, FIRST_STEP_TIMEOUT_NS);
        track->needs_from_ns =
            min_u64(track->needs_from_ns, max_u64(earliest_ns, loop_needs_from(*state, now_ns)));
        track->next_start_ns =
            min_u64(track->next_start_ns, max_u64(earliest_ns, loop_next_start_ns(*state)));
    }
}

/*
 * The time up to which a thread's critical path can be walked now. The walk must stop at a wait
 * that has not ended, because the waker is not known yet.
 */
static uint64_t walkable_until_ns(const struct analysis *analysis, const struct track *track,
                                  uint64_t now_ns)
{
    const struct thread_past *past = thread_recent_past_of(&analysis->window, track->thread);
    uint64_t until_ns =
        min_u64(sub_sat(now_ns, INTERVAL_TIMEOUT_NS), track->thread->known_until_ns);
    const struct past_interval *last = past->intervals.count ? vector_last(&past->intervals) : NULL;
    bool is_still_waiting = last && last->state == STATE_BLOCKED && last->woken_by == WOKEN_UNSEEN;

    /* Only the kinds up to WAIT_SEMAPHORE are followed to their wakers. */
    if (is_still_waiting && last->kind <= WAIT_SEMAPHORE && track->last_loop)
        until_ns = min_u64(until_ns, last->period.start_ns);
    for (size_t i = 0; i < step_source_count; i++)
        if (step_sources[i]->open_fetch_ns)
            until_ns = min_u64(until_ns, step_sources[i]->open_fetch_ns(track->finders[i]));
    return until_ns;
}

/*
 * Walks the critical path of a step that has not ended. Otherwise a long step would keep every
 * thread's past in the window, which takes much more memory than the path.
 */
static void walk_ahead(struct analysis *analysis, struct track *track, uint64_t now_ns)
{
    struct accounting_data data = accounting_data_of(analysis, track);
    struct path_context context = path_context_of(&data, track->thread, track->last_loop);
    uint64_t until_ns = walkable_until_ns(analysis, track, now_ns);

    if (!context.marks.input && track->marks.inputs.periods.count)
        context.marks.input = &track->marks.inputs;
    if (until_ns > track->needs_from_ns)
        walked_path_extend(&track->walked, &context, track->needs_from_ns, until_ns);
    size_t excess = sub_sat(track->walked.segments.count, MAX_WALKED_SEGMENTS);

    analysis->dropped_segments += excess;
    vector_remove(&track->walked.segments, 0, excess);
}

static void find_last_step_boundaries(struct analysis *analysis)
{
    vector_for_each (each, &analysis->loops.loops) {
        const struct loop_state *state = *each;
        struct process *process = hash_ensure(analysis->processes, state->loop.thread->pid);
        uint64_t boundary_ns = state->last_step.end_ns;

        if (state->waiting.count)
            boundary_ns = vector_last(&state->waiting)->period.end_ns;
        if (state->open_ns != NEVER)
            boundary_ns = max_u64(boundary_ns, state->open_ns);
        process->last_boundary_ns = max_u64(process->last_boundary_ns, boundary_ns);
    }
}

/* How much of the past to keep. When the window is filling, keep only what the loops will use. */
static uint64_t look_back_ns(const struct analysis *analysis)
{
    uint64_t longest_ns = SECOND;

    if (!thread_window_is_filling(&analysis->window))
        return LOOK_BACK_NS;
    vector_for_each (state, &analysis->loops.loops)
        longest_ns = max_u64(longest_ns, loop_look_back_ns(*state));
    return min_u64(longest_ns, LOOK_BACK_NS);
}

static void trim_windows(struct analysis *analysis, uint64_t now_ns)
{
    uint64_t next_start_ns = now_ns, unwalked_from_ns = now_ns;

    find_needed_times(analysis, now_ns);
    hash_for_each (process, analysis->processes) {
        process->needs_from_ns = now_ns;
        process->last_boundary_ns = 0;
    }
    find_last_step_boundaries(analysis);
    hash_for_each (track, analysis->tracks) {
        struct process *process = hash_ensure(analysis->processes, track->thread->pid);
        uint64_t from_ns = sub_sat(track->needs_from_ns, LOOK_BACK_NS);
        /* 0 cancels the request to keep the thread's past, so a real time must be at least 1. */
        uint64_t keep_from_ns =
            track->next_start_ns < now_ns ? max_u64(track->next_start_ns, 1) : 0;

        walked_path_forget_before(&track->walked, track->needs_from_ns);
        if (thread_window_is_filling(&analysis->window) || track->walked.segments.count)
            walk_ahead(analysis, track, now_ns);
        thread_window_keep_from(&analysis->window, track->thread, keep_from_ns);
        unwalked_from_ns =
            min_u64(unwalked_from_ns,
                    max_u64(track->needs_from_ns, walked_path_period(&track->walked).end_ns));
        next_start_ns = min_u64(next_start_ns, track->next_start_ns);
        process->needs_from_ns = min_u64(process->needs_from_ns, track->needs_from_ns);
        period_set_forget_before(&track->marks.inputs, from_ns);
        period_set_forget_before(&track->marks.optimizer, from_ns);
        period_set_forget_before(&track->marks.evaluations, from_ns);
        CALL_FINDERS(track, trim, now_ns);
    }
    hash_for_each (process, analysis->processes) {
        uint64_t from_ns = sub_sat(process->needs_from_ns, LOOK_BACK_NS);

        gpu_window_forget_before(&process->gpu, sub_sat(process->needs_from_ns, SAMPLE_REACH_NS));
        gpu_window_pack(&process->gpu, (struct period){process->last_boundary_ns,
                                                       sub_sat(now_ns, STEP_FOUND_DELAY_NS)});
        host_activity_forget_before(&process->activity, from_ns);
    }
    thread_window_pack(&analysis->window);
    thread_window_forget_before(
        &analysis->window, sub_sat(unwalked_from_ns, look_back_ns(analysis)), unwalked_from_ns);
    memory_window_forget_before(&analysis->memory, sub_sat(next_start_ns, LOOK_BACK_NS));
}

void analysis_push(struct analysis *analysis, const struct record *record)
{
    model_push(&analysis->model, record);
    uint64_t now_ns = model_now_ns(&analysis->model);

    if (now_ns - analysis->accounted_ns < BRIEF_NS)
        return;
    analysis->accounted_ns = now_ns;
    account_for_complete_steps(analysis, false);
    if (now_ns - analysis->trimmed_ns >= SECOND || thread_window_is_full(&analysis->window)) {
        analysis->trimmed_ns = now_ns;
        trim_windows(analysis, now_ns);
    }
}

/*
 * Adds what the analysis dropped to the recording's loss counters, so that every report shows it.
 */
static void count_drops(struct analysis *analysis)
{
    uint64_t gpu_ops = 0;

    hash_for_each (process, analysis->processes)
        gpu_ops += process->gpu.dropped;
    const struct loss_record drops[] = {
        {LOSS_ANALYSIS_WINDOW, analysis->window.dropped_items + analysis->dropped_segments},
        {LOSS_ANALYSIS_STACKS, analysis->window.stacks.dropped},
        {LOSS_ANALYSIS_NAMES, analysis->window.dropped_names},
        {LOSS_ANALYSIS_GPU, gpu_ops},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(drops); i++)
        if (drops[i].count)
            recording_push(&analysis->model.recording,
                           &(struct record){.kind = RECORD_LOSS,
                                            .time_ns = analysis->model.recording.period.end_ns,
                                            .loss = drops[i]});
}

void analysis_finish(struct analysis *analysis)
{
    const struct model *model = &analysis->model;

    model_finish(&analysis->model);
    hash_for_each (track, analysis->tracks)
        if (!track->thread->has_exited)
            CALL_FINDERS(track, finish, model->recording.job_ended, model_now_ns(model));
    account_for_complete_steps(analysis, true);
    run_profile_finish(&analysis->profile);
    count_drops(analysis);
    if (analysis_system(analysis))
        system_view_finish(&analysis->system, &model->threads);
}
