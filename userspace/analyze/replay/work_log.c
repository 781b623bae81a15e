// SPDX-License-Identifier: BSD-2-Clause
/* Turns a step's segments and the window's intervals into pieces, and keeps the log bounded. */
#include "analyze/replay/work_log.h"

#include "analyze/attribute/classify.h"
#include "analyze/attribute/critical_path.h"
#include "base/text.h"

#define STRETCH_STEPS 32
#define MAX_STEPS 1024
/* A step costs one for each piece, and one for every few intervals that had to be examined. */
#define MAX_COST (1 << 17)
#define INTERVALS_PER_COST 4
#define MAX_KEPT_IN_CAPTURE (1 << 20)
#define MAX_EXAMINED_IN_CAPTURE (1 << 25)
/* Pieces are merged only within a slice of a step, so that the log keeps their rough order. */
#define SLICES_PER_STEP 16
#define PIECES_SEARCHED 16

/* Appends one owner's pieces to a list. */
struct writer {
    piece_list *pieces;
    size_t slice; /* the index of the current slice's first piece */
    uint64_t slice_start_ns;
    uint64_t slice_ns;
};

struct delivery {
    const struct thread *worker;
    uint64_t time_ns;
};

/* The state for logging one step. */
struct logging {
    struct work_log *log;
    struct logged_step *step;
    struct path_context context;
    struct period evaluation; /* spans the evaluation in the step and its gap */
    VECTOR(struct delivery) deliveries;
    segment_list segments; /* working space */
    size_t examined;
};

static struct writer writer_for(piece_list *pieces, struct period step)
{
    return (struct writer){
        .pieces = pieces,
        .slice = pieces->count,
        .slice_start_ns = step.start_ns,
        .slice_ns = period_length(step) / SLICES_PER_STEP,
    };
}

static bool are_alike(const struct piece *a, const struct piece *b)
{
    return a->owner == b->owner && a->other == b->other && a->line == b->line &&
           a->kind == b->kind && a->category == b->category && a->gpu_category == b->gpu_category &&
           a->flags == b->flags;
}

static void write_piece(struct writer *writer, uint64_t start_ns, struct piece piece)
{
    piece_list *pieces = writer->pieces;

    if (!piece.time_ns && piece.kind != PIECE_DELIVERY)
        return;
    if (piece.kind == PIECE_DELIVERY ||
        sub_sat(start_ns, writer->slice_start_ns) > writer->slice_ns) {
        writer->slice = pieces->count;
        writer->slice_start_ns = start_ns;
    }
    for (size_t i = max_u64(writer->slice, sub_sat(pieces->count, PIECES_SEARCHED));
         i < pieces->count; i++) {
        if (are_alike(&pieces->items[i], &piece)) {
            pieces->items[i].time_ns += piece.time_ns;
            return;
        }
    }
    if (pieces->count < MAX_COST)
        vector_push(pieces, piece);
}

const struct thread *owner_of(const struct thread_window *window, const struct thread *step_thread,
                              const struct thread *thread)
{
    if (!thread || thread->pid == step_thread->pid)
        return thread;
    const struct thread *worker = NULL;

    /* Reused ids or a forged capture could make the creators form a loop. */
    for (const struct thread *leader = thread->leader;
         leader->creator && leader->creator->leader->index < leader->index;
         leader = leader->creator->leader) {
        if (!worker && thread_recent_past_of(window, leader)->is_loader_worker)
            worker = leader;
        if (leader->creator->pid == step_thread->pid)
            return worker ?: leader;
    }
    return NULL;
}

static const struct thread *owner_in(const struct logging *logging, const struct thread *thread)
{
    return owner_of(logging->context.window, logging->context.thread, thread);
}

static unsigned gil_flags(const struct segment *segment)
{
    const char *file = segment->native ? innermost(segment->native)->file : NULL;

    if (!file || starts_with(file, "libc.") || starts_with(file, "["))
        return 0;
    return starts_with(file, "libpython") || starts_with(file, "python") ? PIECE_HOLDS_GIL
                                                                         : PIECE_FREES_GIL;
}

/* The critical path. */

static enum piece_kind kind_on_path(const struct segment *host)
{
    if (host->state == PATH_THROTTLED)
        return PIECE_THROTTLED;
    if (host->is_displacing || (host->state == PATH_PREEMPTED && !host->pool))
        return PIECE_PREEMPTED;
    if (host->state == PATH_GIL)
        return PIECE_GIL_WAIT;
    return host->is_running || host->pool ? PIECE_CPU : PIECE_WAIT;
}

static struct piece piece_on_path(const struct logging *logging, const struct segment *host)
{
    struct piece piece = {
        .owner = owner_in(logging, host->thread),
        .kind = (uint8_t)kind_on_path(host),
        .category = (uint8_t)host_category_of(host->state, host->activity),
    };
    bool evaluates = piece.category == CATEGORY_EVALUATION && host->marked != ACTIVITY_INPUT;

    if (piece.kind == PIECE_PREEMPTED)
        piece.other = host->is_displacing ? host->thread : host->holder;
    if (piece.kind == PIECE_CPU)
        piece.flags |= gil_flags(host);
    if (host->is_input && !host->is_displacing)
        piece.flags |= PIECE_OF_INPUT;
    else if (piece.category == CATEGORY_COMPUTE || (evaluates && piece.kind == PIECE_CPU))
        piece.flags |= PIECE_OF_MODEL;
    return piece;
}

/* Adds the part of a host's segment that lies in `split`, which is one of the step's segments. */
static void log_split_segment(struct logging *logging, struct writer *writer,
                              const struct segment *host, const struct segment *split)
{
    const struct thread_past *past =
        thread_recent_past_of(logging->context.window, logging->context.thread);
    struct period period = period_clip(host->period, split->period);
    struct piece piece = piece_on_path(logging, host);
    bool is_gpu_at_work = split->gpu == GPU_LABEL_WORKING || split->gpu == GPU_LABEL_COLLECTIVE ||
                          split->gpu == GPU_LABEL_QUEUED || split->gpu == GPU_LABEL_TRANSFERRING;
    struct piece wait = {.kind = PIECE_GPU_WAIT, .gpu_category = CATEGORY_GPU_BUSY};

    if (is_gpu_at_work) {
        piece.gpu_category = wait.gpu_category = (uint8_t)split->category;
        wait.time_ns = stack_has_role(host->step_python, FRAME_GPU_WAIT)
                           ? period_length(period)
                           : period_set_overlap(&past->gpu_waits, period);
    } else if (split->gpu == GPU_LABEL_NONE) {
        wait.time_ns = period_set_overlap(&past->gpu_waits, period);
    } else if (split->category != piece.category) {
        piece.category = (uint8_t)split->category;
        piece.flags &= ~PIECE_OF_MODEL;
    }
    piece.time_ns = sub_sat(period_length(period), wait.time_ns);
    write_piece(writer, period.start_ns, piece);
    write_piece(writer, period.start_ns, wait);
}

static void log_path(struct logging *logging, const struct step_detail *detail)
{
    struct writer writer = writer_for(&logging->step->path, logging->step->period);
    const segment_list *splits = &detail->segments;
    bool was_fetching = false;
    size_t first = 0;

    vector_for_each (host, &detail->host_segments) {
        bool is_fetching = host->marked == ACTIVITY_INPUT;

        if (is_fetching && !was_fetching && host->activity != ACTIVITY_EVALUATION)
            logging->step->fetches++;
        was_fetching = is_fetching;
        if (host->activity == ACTIVITY_EVALUATION) {
            logging->evaluation.start_ns = logging->evaluation.start_ns ?: host->period.start_ns;
            logging->evaluation.end_ns = host->period.end_ns;
        }
        if (host->state == PATH_THROTTLED)
            logging->log->quota_millicpus = host->number;
        while (first < splits->count && splits->items[first].period.end_ns <= host->period.start_ns)
            first++;
        for (size_t i = first;
             i < splits->count && splits->items[i].period.start_ns < host->period.end_ns; i++)
            log_split_segment(logging, &writer, host, &splits->items[i]);
    }
    logging->examined += splits->count;
}

/* The other threads. */

#define for_each_interval(interval, past, within)                                                  \
    for (const struct past_interval *(interval) = first_interval_in(past, within); interval;       \
         (interval) = next_interval_in(past, within, interval))

static const struct past_interval *first_interval_in(const struct thread_past *past,
                                                     struct period period)
{
    size_t first = vector_partition(&past->intervals, old, old->period.end_ns <= period.start_ns);

    return first < intervals_begun_by(past, period.end_ns) ? &past->intervals.items[first] : NULL;
}

static const struct past_interval *next_interval_in(const struct thread_past *past,
                                                    struct period period,
                                                    const struct past_interval *interval)
{
    bool has_next =
        interval < vector_last(&past->intervals) && interval[1].period.start_ns < period.end_ns;

    return has_next ? interval + 1 : NULL;
}

/* Each tensor's shared memory is passed over a local socket, by a thread in the worker. */
static void log_handoffs(struct logging *logging, const struct step_detail *detail)
{
    const struct thread_past *past =
        thread_past_of(logging->context.window, logging->context.thread);

    vector_for_each (input, &detail->inputs.periods) {
        for_each_interval (wait, past, *input) {
            uint64_t time_ns = period_overlap(wait->period, *input);

            if (wait->state == STATE_BLOCKED && wait->kind == WAIT_LOCAL_SOCKET)
                *(time_ns < BRIEF_NS ? &logging->step->quick_handoff_ns
                                     : &logging->step->slow_handoff_ns) += time_ns;
        }
    }
}

/* Whether the thread only passes batches on, as a queue's feeder does. */
static bool is_handoff_thread(const struct thread_past *past)
{
    const struct stack_sample *last = past->calls.count     ? vector_last(&past->calls)
                                      : past->samples.count ? vector_last(&past->samples)
                                                            : NULL;

    return past->thread != past->thread->leader && last &&
           stack_has_activity(last->python, ACTIVITY_HANDOFF);
}

/*
 * A worker wakes its queue's feeder for each batch, except the first, for which it starts it. The
 * feeder's brief waits are for the queue's locks.
 */
static void find_deliveries(struct logging *logging, const struct thread *feeder)
{
    const struct thread_past *past = thread_past_of(logging->context.window, feeder);
    struct period period = logging->step->period;

    if (feeder->born_ns >= period.start_ns && feeder->born_ns < period.end_ns)
        vector_push(&logging->deliveries, (struct delivery){feeder->leader, feeder->born_ns});
    for_each_interval (wait, past, period)
        if (wait->state == STATE_BLOCKED && wait->kind == WAIT_SEMAPHORE &&
            period_length(wait->period) >= BRIEF_NS / 2 && wait->period.end_ns <= period.end_ns &&
            wait < vector_last(&past->intervals))
            vector_push(&logging->deliveries,
                        (struct delivery){feeder->leader, wait->period.end_ns});
}

static bool is_spinning(const struct thread_past *past, uint64_t time_ns)
{
    const struct stack_sample *sample = cpu_sample_near(past, time_ns);

    return sample && spinning_pool(sample->native, sample->syscall);
}

static void log_helper(struct logging *logging, const struct thread_past *past,
                       const struct thread *owner)
{
    struct writer writer = writer_for(&logging->step->others, logging->step->period);
    enum category work = is_handoff_thread(past) ? CATEGORY_HANDOFF : CATEGORY_INPUT_CPU;

    for_each_interval (interval, past, logging->step->period) {
        struct period period = period_clip(interval->period, logging->step->period);

        logging->examined++;
        if (interval->state != STATE_RUNNING)
            continue;
        bool spins = past->is_in_pool && is_spinning(past, period.end_ns);

        write_piece(&writer, 0,
                    (struct piece){.owner = owner,
                                   .time_ns = period_length(period),
                                   .kind = PIECE_HELPER_CPU,
                                   .category = (uint8_t)(spins ? CATEGORY_CPU_CONTENTION : work)});
    }
}

static struct piece piece_of_work(const struct logging *logging, const struct thread *owner,
                                  const struct segment *segment)
{
    const struct thread_window *window = logging->context.window;
    uint64_t delivered_ns = thread_recent_past_of(window, owner)->first_delivery_ns;
    enum activity activity = ACTIVITY_INPUT;
    struct piece piece = {
        .owner = owner,
        .line = segment->python ? frame_line_id(stack_site(segment->python)) : 0,
        .time_ns = period_length(segment->period),
        .kind = segment->is_running || segment->pool ? PIECE_CPU : PIECE_WAIT,
    };

    if (segment->is_collecting)
        activity = ACTIVITY_GC;
    else if (stack_activity(segment->python) == ACTIVITY_HANDOFF)
        activity = ACTIVITY_HANDOFF;
    piece.category = (uint8_t)host_category_of(segment->state, activity);
    if (piece.kind == PIECE_CPU)
        piece.flags |= gil_flags(segment);
    if (stack_has_activity(segment->python, ACTIVITY_INPUT))
        piece.flags |= PIECE_IN_FETCH;
    if (segment->period.end_ns <= delivered_ns)
        piece.flags |= PIECE_IS_FIRST;
    if (period_overlap(segment->period, logging->evaluation))
        piece.flags |= PIECE_IN_EVALUATION;
    return piece;
}

static struct segment classify(const struct logging *logging, const struct thread_past *past,
                               const struct past_interval *interval, struct period period,
                               const struct thread **awaited)
{
    struct path_position position = {
        .context = &logging->context,
        .thread = past->thread,
        .past = past,
        .interval = interval,
        .period = period,
        .wait_end_ns = interval->period.end_ns,
        .marked = ACTIVITY_INPUT,
        .is_input = true,
    };

    return classify_interval(&position, awaited);
}

static void log_running(struct logging *logging, struct writer *writer,
                        const struct thread_past *past, const struct past_interval *interval,
                        struct period period)
{
    const struct thread *awaited;

    logging->segments.count = 0;
    while (period_length(period)) {
        vector_push(&logging->segments, classify(logging, past, interval, period, &awaited));
        period.end_ns = vector_last(&logging->segments)->period.start_ns;
    }
    for (size_t i = logging->segments.count; i--;) {
        const struct segment *segment = &logging->segments.items[i];
        struct piece piece = piece_of_work(logging, past->thread, segment);

        piece.kind = PIECE_CPU;
        if (past->is_in_pool && is_spinning(past, segment->seen_ns))
            piece.category = CATEGORY_CPU_CONTENTION;
        write_piece(writer, segment->period.start_ns, piece);
    }
}

/* Logs what the thread's helpers did while it waited for them. */
static void log_wait_for_helper(struct logging *logging, struct writer *writer,
                                const struct thread *thread, struct period period)
{
    struct path_context context = {.window = logging->context.window, .thread = thread};

    logging->segments.count = 0;
    follow_critical_path(&context, period, &logging->segments);
    logging->examined += logging->segments.count;
    vector_for_each (segment, &logging->segments) {
        struct piece piece = piece_of_work(logging, thread, segment);

        piece.line = 0;
        piece.flags = PIECE_OF_HELPER | PIECE_IN_FETCH | PIECE_FREES_GIL |
                      (piece.flags & PIECE_IN_EVALUATION);
        if (segment->state == PATH_PREEMPTED || segment->state == PATH_THROTTLED) {
            piece.kind = segment->state == PATH_PREEMPTED ? PIECE_PREEMPTED : PIECE_THROTTLED;
            piece.other = segment->holder;
        }
        write_piece(writer, segment->period.start_ns, piece);
    }
}

/* The holder had the lock since the wait began, or since it stopped waiting for the lock itself. */
static void log_lock_holder(struct logging *logging, struct writer *writer,
                            const struct thread *holder, struct period wait)
{
    const struct thread_past *past = thread_past_of(logging->context.window, holder);
    const struct thread *awaited;

    for (size_t i = intervals_begun_by(past, wait.end_ns), left = SAMPLES_SEARCHED;
         i-- && left--;) {
        const struct past_interval *interval = &past->intervals.items[i];
        struct period period = period_clip(interval->period, wait);

        if (!period_length(period))
            break;
        if (interval->state == STATE_RUNNABLE || interval->kind == WAIT_GIL)
            continue;
        struct segment segment = classify(logging, past, interval, period, &awaited);
        struct piece piece = piece_of_work(logging, holder, &segment);

        if (segment.state == PATH_LOCK)
            break;
        piece.kind = PIECE_LOCK_HELD;
        piece.time_ns = period_length(period);
        piece.flags = 0;
        write_piece(writer, wait.start_ns, piece);
    }
}

static bool is_helper_of(const struct logging *logging, const struct thread *thread,
                         const struct thread *helper)
{
    const struct thread_window *window = logging->context.window;
    const struct thread *owner = owner_in(logging, helper);

    if (!owner || is_handoff_thread(thread_recent_past_of(window, helper)))
        return false;
    return owner == thread || (owner->creator == thread && owner->pid != thread->pid &&
                               !thread_recent_past_of(window, owner)->is_loader_worker);
}

/* Whether a wait that is not for a helper only means that the thread had nothing to do. */
static bool is_idle(const struct past_interval *wait, const struct segment *segment)
{
    const struct stack *python = segment->python;

    if (segment->state == PATH_WAITING || segment->state == PATH_COLLECTIVE)
        return true;
    /* A wait for work may end by its timeout, which makes it look like a sleep. */
    return segment->state == PATH_SLEEP && wait->kind != WAIT_SLEEP &&
           (!python || python->awaits || stack_has_activity(python, ACTIVITY_HANDOFF));
}

static bool is_prompt(const struct logging *logging, const struct thread *thread,
                      const struct segment *idle, const struct thread *waker)
{
    const struct thread *step_thread = logging->context.thread;

    /* A process gets its work through the threads of a queue or a pool. */
    return waker && idle->python && stack_activity(idle->python) <= ACTIVITY_HANDOFF &&
           (thread->pid == step_thread->pid ? waker == step_thread
                                            : waker->pid == step_thread->pid);
}

static void log_blocked(struct logging *logging, struct writer *writer,
                        const struct thread_past *past, const struct past_interval *wait,
                        struct period period)
{
    const struct thread *awaited, *thread = past->thread;
    struct piece piece = {
        .owner = thread, .time_ns = period_length(period), .kind = PIECE_GIL_WAIT};

    if (wait->kind == WAIT_GIL) {
        write_piece(writer, period.start_ns, piece);
        return;
    }
    struct segment segment = classify(logging, past, wait, period, &awaited);

    piece = piece_of_work(logging, thread, &segment);
    if (wait->period.start_ns < logging->step->period.start_ns)
        piece.flags |= PIECE_CONTINUES;
    if (segment.state == PATH_LOCK) {
        piece.kind = PIECE_LOCK_WAIT;
        piece.other = segment.holder;
        if (segment.holder && segment.holder != logging->context.thread)
            log_lock_holder(logging, writer, segment.holder, period);
    } else if (is_helper_of(logging, thread, awaited)) {
        log_wait_for_helper(logging, writer, thread, period);
        return;
    } else if (awaited && wait->kind == WAIT_LOCAL_SOCKET &&
               thread->pid == logging->context.thread->pid) {
        piece.category = CATEGORY_HANDOFF;
    } else if (is_idle(wait, &segment)) {
        if (is_prompt(logging, thread, &segment, awaited) && wait->period.end_ns <= period.end_ns)
            vector_push(writer->pieces, (struct piece){.owner = thread, .kind = PIECE_PROMPT});
        return;
    }
    write_piece(writer, period.start_ns, piece);
}

static void log_interval(struct logging *logging, struct writer *writer,
                         const struct thread_past *past, const struct past_interval *interval,
                         struct period period)
{
    const struct wait_reason *reason = wait_reason_of(past, interval);
    struct piece piece = {.owner = past->thread, .time_ns = period_length(period)};

    if (!piece.time_ns)
        return;
    if (interval->state == STATE_RUNNING) {
        log_running(logging, writer, past, interval, period);
    } else if (interval->state == STATE_BLOCKED) {
        log_blocked(logging, writer, past, interval, period);
    } else if (interval->is_throttled) {
        piece.kind = PIECE_THROTTLED;
        logging->log->quota_millicpus = reason->number;
        write_piece(writer, period.start_ns, piece);
    } else {
        /* Waking up takes a moment even on an idle CPU, so a brief wait is nobody's fault. */
        bool is_brief = !reason->resource && period_length(interval->period) < BRIEF_NS;

        piece.kind = PIECE_PREEMPTED;
        piece.other = is_brief ? past->thread : reason->other;
        write_piece(writer, period.start_ns, piece);
    }
}

static void log_owner(struct logging *logging, const struct thread_past *past)
{
    struct writer writer = writer_for(&logging->step->others, logging->step->period);
    const struct thread *thread = past->thread;
    size_t next = vector_partition(&logging->deliveries, each, each->worker->index < thread->index);

    for_each_interval (interval, past, logging->step->period) {
        struct period rest = period_clip(interval->period, logging->step->period);

        logging->examined++;
        for (;
             next < logging->deliveries.count && logging->deliveries.items[next].worker == thread &&
             logging->deliveries.items[next].time_ns <= rest.end_ns;
             next++) {
            uint64_t time_ns = max_u64(logging->deliveries.items[next].time_ns, rest.start_ns);

            log_interval(logging, &writer, past, interval, (struct period){rest.start_ns, time_ns});
            write_piece(&writer, time_ns, (struct piece){.owner = thread, .kind = PIECE_DELIVERY});
            rest.start_ns = time_ns;
        }
        log_interval(logging, &writer, past, interval, rest);
    }
}

static int compare_deliveries(const void *left, const void *right)
{
    const struct delivery *a = left, *b = right;

    return COMPARE(a->worker->index, b->worker->index) ?: COMPARE(a->time_ns, b->time_ns);
}

static void log_other_threads(struct logging *logging)
{
    const struct thread_window *window = logging->context.window;
    const struct thread *step_thread = logging->context.thread;

    vector_for_each (past, &window->with_past) {
        const struct thread *thread = (*past)->thread;

        if (thread->creator == thread->leader && thread->pid != step_thread->pid &&
            is_handoff_thread(*past) && owner_in(logging, thread) == thread->leader)
            find_deliveries(logging, thread);
    }
    vector_sort(&logging->deliveries, compare_deliveries);
    vector_for_each (past, &window->with_past) {
        const struct thread *thread = (*past)->thread, *owner = owner_in(logging, thread);

        if (!owner || thread == step_thread)
            continue;
        if (owner != thread)
            log_helper(logging, thread_past_of(window, thread), owner);
        else if (thread->pid == step_thread->pid && (*past)->is_in_pool && !(*past)->runs_python)
            log_helper(logging, thread_past_of(window, thread), step_thread);
        else
            log_owner(logging, thread_past_of(window, thread));
    }
    logging->examined += window->with_past.count;
}

/* Keeping the log bounded. */

static bool is_wanted(const struct work_log *log, size_t position)
{
    return position / STRETCH_STEPS % ((size_t)1 << log->halvings) == 0;
}

static void logged_step_deinit(struct logged_step *step)
{
    vector_deinit(&step->path);
    vector_deinit(&step->others);
}

static bool is_full(const struct work_log *log)
{
    return log->steps.count >= MAX_STEPS || log->cost >= MAX_COST;
}

static void drop_every_other_stretch(struct work_log *log, struct log_budget *budget)
{
    size_t kept = 0;

    log->halvings++;
    vector_for_each (step, &log->steps) {
        if (is_wanted(log, step->position)) {
            log->steps.items[kept++] = *step;
            continue;
        }
        log->cost -= step->cost;
        budget->kept -= step->cost;
        logged_step_deinit(step);
    }
    log->steps.count = kept;
}

void work_log_add(struct work_log *log, struct log_budget *budget,
                  const struct thread_window *window, const struct thread *step_thread,
                  size_t index, const struct step *step, const struct step_detail *detail)
{
    size_t position = log->offered++;

    while (is_full(log) && is_wanted(log, position) &&
           vector_last(&log->steps)->position >= STRETCH_STEPS)
        drop_every_other_stretch(log, budget);
    if (is_full(log) || !is_wanted(log, position) || budget->kept >= MAX_KEPT_IN_CAPTURE ||
        budget->examined >= MAX_EXAMINED_IN_CAPTURE)
        return;
    struct logged_step logged = {
        .index = index,
        .position = position,
        .period = step_whole_period(step),
        .own_running_ns = step->work_state_ns[STATE_RUNNING],
    };
    struct logging logging = {
        .log = log, .step = &logged, .context = {.window = window, .thread = step_thread}};

    log_path(&logging, detail);
    log_handoffs(&logging, detail);
    log_other_threads(&logging);
    logged.cost =
        1 + logged.path.count + logged.others.count + logging.examined / INTERVALS_PER_COST;
    log->cost += logged.cost;
    budget->kept += logged.cost;
    budget->examined += logging.examined;
    vector_push(&log->steps, logged);
    vector_deinit(&logging.deliveries);
    vector_deinit(&logging.segments);
}

void work_log_deinit(struct work_log *log)
{
    vector_for_each (step, &log->steps)
        logged_step_deinit(step);
    vector_deinit(&log->steps);
}
