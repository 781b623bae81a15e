// SPDX-License-Identifier: BSD-2-Clause
/* Turns a running, runnable or blocked interval into a segment with a state and its evidence. */
#include "analyze/attribute/classify.h"

#include "analyze/attribute/contention.h"
#include "base/text.h"

/*
 * Shortens `period` to its longest suffix that is wholly inside or wholly outside the set. Returns
 * true if inside.
 */
static bool ends_in(const struct period_set *set, struct period *period)
{
    size_t begun = set ? vector_partition(&set->periods, each, each->start_ns < period->end_ns) : 0;

    if (!begun)
        return false;
    struct period last = set->periods.items[begun - 1];
    bool is_inside = last.end_ns >= period->end_ns;

    period->start_ns = max_u64(period->start_ns, is_inside ? last.start_ns : last.end_ns);
    return is_inside;
}

enum activity last_marked_activity(const struct marked_time *marks, struct period *period)
{
    if (ends_in(marks->input, period))
        return ACTIVITY_INPUT;
    return ends_in(marks->optimizer, period) ? ACTIVITY_OPTIMIZER : ACTIVITY_OTHER;
}

static struct segment segment_at(const struct path_position *position,
                                 const struct stack_sample *sample)
{
    return (struct segment){
        .period = position->period,
        .marked = position->marked,
        .is_input = position->is_input,
        .thread = position->thread,
        .python = sample ? sample->python : NULL,
        .native = sample ? sample->native : NULL,
        .step_python = sample && is_on_step_thread(position) ? sample->python : NULL,
        .seen_ns = sample ? sample->period.end_ns : 0,
    };
}

/*
 * A sample must be close in time. On the step thread it must also be in the same marked activity,
 * because marks say exactly where an activity ends.
 */
static bool is_usable(const struct path_position *position, const struct stack_sample *sample)
{
    uint64_t time_ns = sample->period.end_ns;

    if (sub_sat(time_ns, position->period.end_ns) + sub_sat(position->period.start_ns, time_ns) >
        SAMPLE_REACH_NS)
        return false;
    return !is_on_step_thread(position) ||
           last_marked_activity(&position->context->marks,
                                &(struct period){time_ns, time_ns + 1}) == position->marked;
}

/*
 * CPU time is attributed to the nearest usable sample. Returns the sample for the end of `period`,
 * or NULL, and shortens `period` to the part that the sample covers.
 */
static const struct stack_sample *nearest_sample(const struct path_position *position,
                                                 struct period *period)
{
    const struct stack_sample *samples = position->past->samples.items;
    size_t count = position->past->samples.count;
    size_t nearest = vector_partition(&position->past->samples, sample,
                                      sample + 1 < samples + count &&
                                          (sample->period.end_ns + sample[1].period.end_ns) / 2 <
                                              period->end_ns);

    if (nearest && nearest < count) {
        uint64_t halfway_ns =
            (samples[nearest - 1].period.end_ns + samples[nearest].period.end_ns) / 2;

        if (halfway_ns < period->end_ns)
            period->start_ns = max_u64(period->start_ns, halfway_ns);
    }
    /* Search outwards from the nearest sample, alternating between later and earlier ones. */
    for (size_t i = 0; i < SAMPLES_SEARCHED; i++) {
        size_t index = i % 2 ? nearest + (i + 1) / 2 : nearest - i / 2;

        if (index < count && is_usable(position, &samples[index]))
            return &samples[index];
    }
    return NULL;
}

/*
 * Returns the file that a nearby page fault waited for, or NULL. CPU time in the neighbouring
 * faults is part of the cost of reading the file.
 */
static const char *file_being_faulted_in(const struct thread_past *past, uint64_t time_ns)
{
    const struct stack_sample *fault =
        sample_of_similar_wait(past, &(struct past_interval){.period = {time_ns, time_ns}});

    return fault && sample_distance_ns(fault, time_ns) <= SAMPLE_PERIOD_NS / 4 ? fault->resource
                                                                               : NULL;
}

static bool is_allocating(const struct stack_sample *sample)
{
    return (sample->flags & STACK_IN_FAULT) ||
           (sample->syscall && wait_kind_of(sample->syscall, NULL, false, false) == WAIT_MEMORY);
}

static bool share_a_site(const struct stack *a, const struct stack *b)
{
    return a && b ? is_same_function(stack_site(a), stack_site(b)) : a == b;
}

/*
 * All work on large arrays has some page faults. The state is PATH_PAGE_FAULTS only if at least 60%
 * of the nearby samples of the same function are in a fault or a memory syscall.
 */
static bool is_mostly_allocating(const struct thread_past *past, const struct stack_sample *sample)
{
    size_t index = (size_t)(sample - past->samples.items), same_site = 0, faults = 0;

    for (size_t i = sub_sat(index, SAMPLES_SEARCHED);
         i < index + SAMPLES_SEARCHED && i < past->samples.count; i++) {
        if (share_a_site(past->samples.items[i].python, sample->python)) {
            same_site++;
            if (is_allocating(&past->samples.items[i]))
                faults++;
        }
    }
    return 5 * faults >= 3 * same_site;
}

static void classify_memory_work(const struct path_position *position,
                                 const struct stack_sample *sample, struct segment *segment)
{
    segment->resource = file_being_faulted_in(position->past, sample->period.end_ns);
    if (segment->resource)
        segment->state = PATH_FILE_READ;
    /* Skip a framework's own compute threads: the user has no line to change there. */
    else if ((segment->is_input || segment->python) && is_mostly_allocating(position->past, sample))
        segment->state = PATH_PAGE_FAULTS;
}

static struct segment classify_running(const struct path_position *position)
{
    struct period period = position->period;
    const struct stack_sample *sample = nearest_sample(position, &period);
    struct segment segment = segment_at(position, sample);

    segment.period = period;
    segment.is_running = true;
    segment.state = PATH_RUNNING;
    if (!sample)
        return segment;
    enum wait_kind kind =
        wait_kind_of(sample->syscall, sample->resource, sample->flags & STACK_ON_STREAM, false);
    const char *pool = spinning_pool(sample->native, sample->syscall);

    if (sample->flags & STACK_COLLECTING) {
        segment.is_collecting = true;
        segment.number = sample->generations;
    } else if (pool) {
        attribute_spinning(position, pool, &segment);
    } else if (recording_is_sampled(position->context->window->recording) && sample->python &&
               (sample->python->activities & MODEL_ACTIVITIES)) {
        attribute_unseen_spinning(position, &segment);
    } else if (!segment.is_input && stack_has_activity(sample->native, ACTIVITY_COMMUNICATION)) {
        segment.state = PATH_COLLECTIVE; /* MPI spins while it waits for other ranks */
    } else if (stack_activity(sample->python) == ACTIVITY_HANDOFF) {
        /* A hand-off's files and sockets only pass shared memory, so they are not I/O. */
        return segment;
    } else if (kind == WAIT_FILE_READ || kind == WAIT_FILE_WRITE) {
        segment.state = kind == WAIT_FILE_READ ? PATH_FILE_READ : PATH_FILE_WRITE;
        segment.resource = sample->resource;
    } else if (kind == WAIT_PEER) {
        segment.state = PATH_PEER;
        segment.resource = sample->resource;
    } else if (is_allocating(sample)) {
        classify_memory_work(position, sample, &segment);
    }
    return segment;
}

/*
 * If a logging thread held the step thread's GIL or CPU, attributes the segment to that thread,
 * because the remedy is to log less. Returns whether it did.
 */
static bool attribute_to_logger(const struct path_position *position, const struct thread *holder,
                                struct segment *segment)
{
    if (!holder || holder->pid != position->thread->pid || !is_on_step_thread(position))
        return false;
    const struct stack_sample *sample =
        cpu_sample_near(thread_past_of(position->context->window, holder), segment->period.end_ns);

    if (!sample || stack_activity(sample->python) != ACTIVITY_LOGGING)
        return false;
    segment->state = PATH_RUNNING;
    segment->thread = holder;
    segment->python = sample->python;
    return true;
}

static struct segment classify_runnable(const struct path_position *position)
{
    const struct past_interval *wait = position->interval;
    const struct wait_reason *reason = wait_reason_of(position->past, wait);
    struct segment running = classify_running(position), segment = segment_at(position, NULL);

    segment.period = running.period;
    segment.step_python = running.step_python;
    if (!wait->is_throttled) {
        /* Waking up takes a moment even on an idle CPU. */
        if (!reason->resource && period_length(wait->period) < BRIEF_NS)
            return running;
        if (attribute_to_logger(position, reason->other, &segment) ||
            attribute_to_preemptor(position, reason, &segment))
            return segment;
        if (shares_task_with(position, reason->other))
            return running;
    }
    segment.state = wait->is_throttled ? PATH_THROTTLED : PATH_PREEMPTED;
    segment.resource = reason->resource;
    segment.number = reason->number;
    segment.holder = reason->other;
    return segment;
}

/* A wait may time out and be retried many times. Returns the last try. */
static const struct past_interval *last_retry(const struct path_position *position)
{
    const struct past_interval *first = position->interval, *last = first;
    const struct past_interval *end =
        position->past->intervals.items + position->past->intervals.count;
    uint64_t running_ns = 0;

    for (const struct past_interval *next = first + 1;
         last->woken_by != WOKEN_BY_THREAD && next < end && next - first < INTERVALS_SEARCHED;
         next++) {
        if (next->state == STATE_RUNNING)
            running_ns += period_length(next->period);
        if (next->state != STATE_BLOCKED || (next->kind == WAIT_GIL && first->kind != WAIT_GIL))
            continue;
        /*
         * On a thread other than the step thread, a wait is not a retry if it ends after the step
         * thread's wait.
         */
        if (running_ns > BRIEF_NS ||
            (!is_on_step_thread(position) && next->period.end_ns > position->wait_end_ns) ||
            wait_reason_of(position->past, next)->syscall !=
                wait_reason_of(position->past, first)->syscall ||
            next->kind != first->kind)
            break;
        last = next;
        running_ns = 0;
    }
    return last;
}

static const struct thread *eventual_waker(const struct path_position *position)
{
    return wait_reason_of(position->past, last_retry(position))->other;
}

/* The thread's last wait for the GIL that another thread ended within the period, or NULL. */
static const struct past_interval *last_gil_handover(const struct thread_past *past,
                                                     struct period period)
{
    const struct past_interval *intervals = past->intervals.items;

    for (size_t i = intervals_begun_by(past, period.end_ns), left = INTERVALS_SEARCHED;
         i-- && left-- && intervals[i].period.end_ns > period.start_ns;)
        if (intervals[i].state == STATE_BLOCKED && intervals[i].kind == WAIT_GIL &&
            intervals[i].woken_by == WOKEN_BY_THREAD && intervals[i].period.end_ns < period.end_ns)
            return &intervals[i];
    return NULL;
}

/*
 * Finds the thread that held the GIL in the middle of the wait. The thread that finally released
 * the GIL may have had it for only a moment, so earlier handovers are followed backwards.
 */
static const struct thread *gil_holder(const struct path_position *position)
{
    const struct past_interval *handover = last_retry(position);
    const struct thread *holder = wait_reason_of(position->past, handover)->other;
    struct period wait = position->interval->period;
    uint64_t middle_ns = wait.start_ns + period_length(wait) / 2;

    for (size_t left = INTERVALS_SEARCHED; holder && left--;) {
        const struct thread_past *past = thread_past_of(position->context->window, holder);

        handover = last_gil_handover(past, (struct period){middle_ns, handover->period.end_ns});
        const struct thread *earlier = handover ? wait_reason_of(past, handover)->other : NULL;

        if (!earlier || earlier == position->thread)
            break;
        holder = earlier;
    }
    return holder;
}

static const struct stack_sample *sample_of_holder(const struct path_position *position,
                                                   const struct thread *holder)
{
    /* The holder is certain to have held the lock only near the end of the wait. */
    struct period wait = position->interval->period;
    uint64_t time_ns = wait.end_ns - min_u64(period_length(wait) / 2, BRIEF_NS);

    return holder ? sample_near(thread_past_of(position->context->window, holder), time_ns) : NULL;
}

static void classify_lock(const struct path_position *position, struct segment *segment)
{
    segment->state = PATH_LOCK;
    segment->holder = wait_reason_of(position->past, position->interval)->other;
    const struct stack_sample *holder_sample = sample_of_holder(position, segment->holder);

    segment->holder_python = holder_sample ? holder_sample->python : NULL;
}

/*
 * Attributes a wait for the GIL to its holder. In a worker process, or among loader threads that
 * run the same code, the holder is simply doing the awaited work. In that case, returns the holder
 * for the path to follow. Otherwise returns NULL.
 */
static const struct thread *classify_gil(const struct path_position *position,
                                         struct segment *segment)
{
    const struct thread *leader = position->thread->leader,
                        *step_thread = position->context->thread;
    const struct thread *holder = gil_holder(position);

    if (!holder && leader != position->thread && leader->pid != step_thread->pid)
        holder = leader;
    const struct stack_sample *holder_sample = sample_of_holder(position, holder);

    segment->state = PATH_GIL;
    segment->resource = NULL;
    if (attribute_to_logger(position, holder, segment))
        return NULL;
    if (holder && !is_on_step_thread(position) &&
        (holder->pid != step_thread->pid || holder == step_thread ||
         (holder_sample && segment->python &&
          share_a_site(holder_sample->python, segment->python))))
        return holder;
    segment->thread = holder;
    segment->python = holder_sample ? holder_sample->python : NULL;
    segment->native = NULL;
    if (holder_sample && (holder_sample->flags & STACK_COLLECTING)) {
        segment->state = PATH_RUNNING;
        segment->is_collecting = true;
        segment->number = holder_sample->generations;
    }
    return NULL;
}

/*
 * A local socket to another program counts as a network peer. The job's own processes also use
 * sockets, to hand batches over, and the path follows those waits instead.
 */
static bool is_local_server(const struct path_position *position, const struct segment *segment)
{
    const struct thread *waker = wait_reason_of(position->past, position->interval)->other;

    return period_length(position->interval->period) >= BRIEF_NS &&
           !stack_has_activity(segment->python, ACTIVITY_HANDOFF) &&
           (!waker || (waker->leader->has_execed && waker->pid != position->thread->pid));
}

/*
 * Whether the stack joins a thread or a future. That is usually a wait for part of the step's own
 * work, not for input.
 */
static bool is_joining(const struct stack *stack)
{
    for (size_t i = stack->depth; i-- && !stack->frames[i].is_user_defined;)
        if (is_listed(" join result ", frame_method(&stack->frames[i])))
            return true;
    return false;
}

static const struct thread *classify_wait_for_thread(const struct path_position *position,
                                                     struct segment *segment)
{
    const struct past_interval *wait = position->interval;
    const struct wait_reason *reason = wait_reason_of(position->past, wait);
    const struct thread *waker = eventual_waker(position);
    bool is_on_channel = wait->kind == WAIT_PIPE || wait->kind == WAIT_LOCAL_SOCKET;
    bool awaits = segment->python && segment->python->awaits && !is_joining(segment->python);

    segment->state = PATH_WAITING;
    if (is_on_step_thread(position)) {
        segment->is_writing_output = is_write(reason->syscall) && !awaits;
        /* Without input marks, a wait on a pipe, socket or queue is assumed to be for input. */
        if (!position->context->marks.input)
            segment->is_input = awaits || (is_on_channel && !is_write(reason->syscall));
    }
    if (waker || is_on_channel)
        return waker;
    if (wait->woken_by == WOKEN_BY_SOFTIRQ && is_multiplexing(reason->syscall)) {
        segment->state = PATH_PEER;
        segment->resource = NULL;
    } else if (wait->woken_by == WOKEN_BY_INTERRUPT &&
               (is_multiplexing(reason->syscall) || is_listed(" futex ", reason->syscall))) {
        segment->state = PATH_SLEEP;
        segment->resource = NULL;
    }
    return NULL;
}

/* Returns the thread that the path should follow next, or NULL. */
static const struct thread *classify_wait(const struct path_position *position,
                                          const struct stack_sample *sample, bool is_own_sample,
                                          struct segment *segment)
{
    const struct past_interval *wait = position->interval;
    const struct wait_reason *reason = wait_reason_of(position->past, wait);

    switch (wait->kind) {
    case WAIT_FAULT:
        segment->resource = sample ? sample->resource : NULL;
        segment->state = segment->resource || wait->woken_by != WOKEN_BY_THREAD ? PATH_FILE_READ
                                                                                : PATH_PAGE_FAULTS;
        return NULL;
    case WAIT_FILE_READ:
        segment->state = PATH_FILE_READ;
        return NULL;
    case WAIT_FILE_WRITE:
        segment->state = PATH_FILE_WRITE;
        return NULL;
    case WAIT_MEMORY:
        /*
         * A framework's compute threads contend with each other for the lock on their address
         * space. That wait counts as compute.
         */
        segment->is_running =
            !position->is_input && is_framework_thread(position->thread, position->context->thread,
                                                       position->past->runs_python);
        segment->state = segment->is_running ? PATH_RUNNING : PATH_PAGE_FAULTS;
        return NULL;
    case WAIT_SLEEP:
        segment->state = PATH_SLEEP;
        return NULL;
    case WAIT_STOPPED:
        segment->state = PATH_STOPPED;
        segment->resource = NULL;
        segment->holder = reason->other;
        return NULL;
    case WAIT_PEER:
        segment->state = PATH_PEER;
        return NULL;
    case WAIT_LOCK:
        classify_lock(position, segment);
        return NULL;
    case WAIT_GIL:
        return classify_gil(position, segment);
    case WAIT_LOCAL_SOCKET:
        if (!is_local_server(position, segment))
            break;
        segment->state = PATH_PEER;
        return NULL;
    case WAIT_SEMAPHORE: /* a Python lock, unless it is inside a queue or a future */
        if (!segment->python || segment->python->awaits || !reason->other ||
            (!is_own_sample && sample->resource != reason->resource))
            break;
        classify_lock(position, segment);
        return NULL;
    default:
        break;
    }
    return classify_wait_for_thread(position, segment);
}

static bool is_gloo_thread(const struct thread *thread)
{
    return is_listed(" pt_gloo_runloop gloo_tcp_loop ", thread->name);
}

/*
 * Older versions of PyTorch do not name gloo's threads. So assume that a rank's framework thread is
 * gloo's if it waits in epoll.
 */
static bool is_unnamed_gloo_thread(const struct path_position *position)
{
    const struct path_context *context = position->context;

    return is_framework_thread(position->thread, context->thread, position->past->runs_python) &&
           !position->is_input && wait_reason_of(position->past, position->interval)->syscall &&
           starts_with(wait_reason_of(position->past, position->interval)->syscall, "epoll_") &&
           thread_rank(context->window->threads, context->thread);
}

/*
 * Whether a host thread is blocked in an exchange between ranks. NCCL waits on the GPU, so this
 * function does not detect NCCL's waits. `sample` may be NULL. Unless `is_own_sample` is set, the
 * sample comes from a similar wait.
 */
static bool is_collective_wait(const struct path_position *position,
                               const struct stack_sample *sample, bool is_own_sample)
{
    const struct past_interval *wait = position->interval;
    const struct wait_reason *reason = wait_reason_of(position->past, wait);
    const struct thread *waker = reason->other;

    if (wait->kind == WAIT_GIL || wait->kind == WAIT_FAULT || wait->kind == WAIT_FILE_READ ||
        wait->kind == WAIT_FILE_WRITE)
        return false;
    /* DDP waits at the end of a backward pass. No frame shows that, but the waker's name does. */
    if ((waker && waker->pid == position->thread->pid && is_gloo_thread(waker)) ||
        is_gloo_thread(position->thread) || is_unnamed_gloo_thread(position))
        return true;
    /*
     * Futex waits all look alike, so do not trust a similar wait's stack if the wait was for input
     * or the waker runs Python.
     */
    bool has_python_waker = waker && thread_past_of(position->context->window, waker)->runs_python;
    bool is_sample_trusted = is_own_sample || (!position->is_input && !has_python_waker);

    return sample && is_sample_trusted &&
           (stack_has_activity(sample->python, ACTIVITY_COMMUNICATION) ||
            stack_has_activity(sample->native, ACTIVITY_COMMUNICATION));
}

/*
 * A short wait has no stack of its own, and borrows a similar wait's. Futex waits all look alike,
 * so one that the marks put outside the fetch must not borrow from one inside it.
 */
static const struct stack_sample *borrowed_sample(const struct path_position *position)
{
    const struct stack_sample *sample = sample_of_similar_wait(position->past, position->interval);
    bool is_outside_fetch = is_on_step_thread(position) && position->context->marks.input &&
                            position->marked != ACTIVITY_INPUT;

    if (sample && is_outside_fetch && stack_has_activity(sample->python, ACTIVITY_INPUT))
        return NULL;
    return sample;
}

static struct segment classify_blocked(const struct path_position *position,
                                       const struct thread **awaited)
{
    const struct past_interval *wait = position->interval;
    const struct stack_sample *own_sample = sample_of_wait(position->past, wait),
                              *sample = own_sample;

    if (wait->kind == WAIT_GIL)
        sample = sample_near(position->past, wait->period.start_ns);
    else if (!own_sample)
        sample = borrowed_sample(position);
    struct segment segment = segment_at(position, sample);

    if (is_collective_wait(position, sample, own_sample)) {
        segment.state = PATH_COLLECTIVE;
        return segment;
    }
    segment.resource = wait_reason_of(position->past, wait)->resource;
    if (!segment.resource && own_sample)
        segment.resource = own_sample->resource;
    *awaited = classify_wait(position, sample, own_sample, &segment);
    return segment;
}

struct segment classify_interval(const struct path_position *position,
                                 const struct thread **awaited)
{
    *awaited = NULL;
    if (position->interval->state == STATE_RUNNING)
        return classify_running(position);
    if (position->interval->state == STATE_RUNNABLE)
        return classify_runnable(position);
    return classify_blocked(position, awaited);
}
