// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/classify.h"

#include "analyze/attribute/contention.h"
#include "base/text.h"

/* Shortens the period to its last stretch that is all in the set, or all not. Returns which. */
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

static struct segment segment_at(const struct path_position *place,
                                 const struct stack_sample *sample)
{
    return (struct segment){
        .period = place->period,
        .marked = place->marked,
        .is_input = place->is_input,
        .thread = place->thread,
        .python = sample ? sample->python : NULL,
        .native = sample ? sample->native : NULL,
        .step_python = sample && is_on_step_thread(place) ? sample->python : NULL,
        .seen_ns = sample ? sample->period.end_ns : 0,
    };
}

/* Marks say exactly where an activity ends, so a sample from the other side of that is no use. */
static bool is_usable(const struct path_position *place, const struct stack_sample *sample)
{
    uint64_t time_ns = sample->period.end_ns;

    if (sub_sat(time_ns, place->period.end_ns) + sub_sat(place->period.start_ns, time_ns) >
        SAMPLE_REACH_NS)
        return false;
    return !is_on_step_thread(place) ||
           last_marked_activity(&place->context->marks, &(struct period){time_ns, time_ns + 1}) ==
               place->marked;
}

/* Each moment on a CPU goes to the nearest sample. Shortens `period` to what this one has. */
static const struct stack_sample *nearest_sample(const struct path_position *place,
                                                 struct period *period)
{
    const struct stack_sample *samples = place->past->samples.items;
    size_t count = place->past->samples.count;
    size_t nearest = vector_partition(&place->past->samples, sample,
                                      sample + 1 < samples + count &&
                                          (sample->period.end_ns + sample[1].period.end_ns) / 2 <
                                              period->end_ns);

    if (nearest && nearest < count) {
        uint64_t halfway_ns =
            (samples[nearest - 1].period.end_ns + samples[nearest].period.end_ns) / 2;

        if (halfway_ns < period->end_ns)
            period->start_ns = max_u64(period->start_ns, halfway_ns);
    }
    for (size_t i = 0; i < SAMPLES_SEARCHED; i++) {
        size_t index = i % 2 ? nearest + (i + 1) / 2 : nearest - i / 2;

        if (index < count && is_usable(place, &samples[index]))
            return &samples[index];
    }
    return NULL;
}

/* Amid faults that wait for a file, the time in faults is the cost of reading it. */
static const char *file_being_faulted_in(const struct thread_past *past, uint64_t time_ns)
{
    const struct stack_sample *fault =
        sample_of_similar_wait(past, &(struct past_interval){.period = {time_ns, time_ns}});

    return fault && sample_distance_ns(fault, time_ns) <= SAMPLE_PERIOD_NS / 4 ? fault->resource
                                                                               : NULL;
}

static bool is_getting_memory(const struct stack_sample *sample)
{
    return (sample->flags & STACK_IN_FAULT) ||
           (sample->syscall && wait_kind_of(sample->syscall, NULL, false, false) == WAIT_MEMORY);
}

static bool share_a_site(const struct stack *a, const struct stack *b)
{
    return a && b ? is_same_function(stack_site(a), stack_site(b)) : a == b;
}

/* Any work on large arrays has some faults. They are its state only where they are most of it. */
static bool is_mostly_getting_memory(const struct thread_past *past,
                                     const struct stack_sample *sample)
{
    size_t index = (size_t)(sample - past->samples.items), alike = 0, faults = 0;

    for (size_t i = sub_sat(index, SAMPLES_SEARCHED);
         i < index + SAMPLES_SEARCHED && i < past->samples.count; i++) {
        if (share_a_site(past->samples.items[i].python, sample->python)) {
            alike++;
            faults += is_getting_memory(&past->samples.items[i]);
        }
    }
    return 5 * faults >= 3 * alike;
}

static void classify_memory_work(const struct path_position *place,
                                 const struct stack_sample *sample, struct segment *segment)
{
    segment->resource = file_being_faulted_in(place->past, sample->period.end_ns);
    if (segment->resource)
        segment->state = PATH_FILE_READ;
    /* A framework's own compute threads have no line to change. */
    else if ((segment->is_input || segment->python) &&
             is_mostly_getting_memory(place->past, sample))
        segment->state = PATH_PAGE_FAULTS;
}

static struct segment classify_running(const struct path_position *place)
{
    struct period period = place->period;
    const struct stack_sample *sample = nearest_sample(place, &period);
    struct segment segment = segment_at(place, sample);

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
        attribute_spinning(place, pool, &segment);
    } else if (!segment.is_input && stack_has_activity(sample->native, ACTIVITY_COMMUNICATION)) {
        segment.state = PATH_COLLECTIVE; /* MPI spins while it waits */
    } else if (stack_activity(sample->python) == ACTIVITY_HANDOFF) {
        return segment; /* its files and sockets are shared memory and the way to pass that */
    } else if (kind == WAIT_FILE_READ || kind == WAIT_FILE_WRITE) {
        segment.state = kind == WAIT_FILE_READ ? PATH_FILE_READ : PATH_FILE_WRITE;
        segment.resource = sample->resource;
    } else if (kind == WAIT_PEER) {
        segment.state = PATH_PEER;
        segment.resource = sample->resource;
    } else if (is_getting_memory(sample)) {
        classify_memory_work(place, sample, &segment);
    }
    return segment;
}

/* A logger's own thread costs the loop the GIL or its CPU, and the remedy is to log less. */
static bool attribute_to_logger(const struct path_position *place, const struct thread *holder,
                                struct segment *segment)
{
    const struct stack_sample *sample =
        holder && holder->pid == place->thread->pid && is_on_step_thread(place)
            ? cpu_sample_near(thread_past_of(place->context->window, holder),
                              segment->period.end_ns)
            : NULL;

    if (!sample || stack_activity(sample->python) != ACTIVITY_LOGGING)
        return false;
    segment->state = PATH_RUNNING;
    segment->thread = holder;
    segment->python = sample->python;
    return true;
}

static struct segment classify_runnable(const struct path_position *place)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    struct segment running = classify_running(place), segment = segment_at(place, NULL);

    segment.period = running.period;
    segment.step_python = running.step_python;
    if (!wait->is_throttled) {
        /* Waking up takes a moment even on an idle CPU. */
        if (!reason->resource && period_length(wait->period) < BRIEF_NS)
            return running;
        if (attribute_to_logger(place, reason->other, &segment) ||
            attribute_to_preemptor(place, reason, &segment))
            return segment;
        if (is_same_pool(place, reason->other))
            return running;
    }
    segment.state = wait->is_throttled ? PATH_THROTTLED : PATH_PREEMPTED;
    segment.resource = reason->resource;
    segment.number = reason->number;
    segment.holder = reason->other;
    return segment;
}

/* A wait may time out and be begun again many times. */
static const struct past_interval *last_retry(const struct path_position *place)
{
    const struct past_interval *first = place->interval, *last = first;
    const struct past_interval *end = place->past->intervals.items + place->past->intervals.count;
    uint64_t running_ns = 0;

    for (const struct past_interval *next = first + 1;
         last->waking != WOKEN_BY_THREAD && next < end && next - first < INTERVALS_SEARCHED;
         next++) {
        if (next->state == STATE_RUNNING)
            running_ns += period_length(next->period);
        if (next->state != STATE_BLOCKED || (next->kind == WAIT_GIL && first->kind != WAIT_GIL))
            continue;
        /* A helper that times out and then wakes the loop goes on to a wait for something else. */
        if (running_ns > BRIEF_NS ||
            (!is_on_step_thread(place) && next->period.end_ns > place->delivered_ns) ||
            reason_for(place->past, next)->syscall != reason_for(place->past, first)->syscall ||
            next->kind != first->kind)
            break;
        last = next;
        running_ns = 0;
    }
    return last;
}

static const struct thread *eventual_waker(const struct path_position *place)
{
    return reason_for(place->past, last_retry(place))->other;
}

/* The thread's last wait for the GIL that another thread ended within the period, or NULL. */
static const struct past_interval *last_gil_handover(const struct thread_past *past,
                                                     struct period period)
{
    const struct past_interval *intervals = past->intervals.items;

    for (size_t i = intervals_begun_by(past, period.end_ns), left = INTERVALS_SEARCHED;
         i-- && left-- && intervals[i].period.end_ns > period.start_ns;)
        if (intervals[i].state == STATE_BLOCKED && intervals[i].kind == WAIT_GIL &&
            intervals[i].waking == WOKEN_BY_THREAD && intervals[i].period.end_ns < period.end_ns)
            return &intervals[i];
    return NULL;
}

/*
 * Who held the GIL in the middle of the wait. The thread that hands it over may have got it only a
 * moment before, so earlier handovers are followed back.
 */
static const struct thread *gil_holder(const struct path_position *place)
{
    const struct past_interval *handover = last_retry(place);
    const struct thread *holder = reason_for(place->past, handover)->other;
    struct period wait = place->interval->period;
    uint64_t middle_ns = wait.start_ns + period_length(wait) / 2;

    for (size_t left = INTERVALS_SEARCHED; holder && left--;) {
        const struct thread_past *past = thread_past_of(place->context->window, holder);

        handover = last_gil_handover(past, (struct period){middle_ns, handover->period.end_ns});
        const struct thread *earlier = handover ? reason_for(past, handover)->other : NULL;

        if (!earlier || earlier == place->thread)
            break;
        holder = earlier;
    }
    return holder;
}

static const struct stack_sample *sample_of_holder(const struct path_position *place,
                                                   const struct thread *holder)
{
    /* It is sure to have held the lock only towards the end. */
    struct period wait = place->interval->period;
    uint64_t time_ns = wait.end_ns - min_u64(period_length(wait) / 2, BRIEF_NS);

    return holder ? sample_near(thread_past_of(place->context->window, holder), time_ns) : NULL;
}

static void classify_lock(const struct path_position *place, struct segment *segment)
{
    segment->state = PATH_LOCK;
    segment->holder = reason_for(place->past, place->interval)->other;
    const struct stack_sample *holding = sample_of_holder(place, segment->holder);

    segment->holder_python = holding ? holding->python : NULL;
}

/* Among loaders that do the same work, or in a worker, the GIL's holder is just the one working. */
static const struct thread *classify_gil(const struct path_position *place, struct segment *segment)
{
    const struct thread *leader = place->thread->leader, *step_thread = place->context->thread;
    const struct thread *holder = gil_holder(place);

    if (!holder && leader != place->thread && leader->pid != step_thread->pid)
        holder = leader;
    const struct stack_sample *holding = sample_of_holder(place, holder);

    segment->state = PATH_GIL;
    segment->resource = NULL;
    if (attribute_to_logger(place, holder, segment))
        return NULL;
    if (holder && !is_on_step_thread(place) &&
        (holder->pid != step_thread->pid || holder == step_thread ||
         (holding && segment->python && share_a_site(holding->python, segment->python))))
        return holder;
    segment->thread = holder;
    segment->python = holding ? holding->python : NULL;
    segment->native = NULL;
    if (holding && (holding->flags & STACK_COLLECTING)) {
        segment->state = PATH_RUNNING;
        segment->is_collecting = true;
        segment->number = holding->generations;
    }
    return NULL;
}

/*
 * A local socket to another program is a peer, like a remote one. The job's own processes use
 * sockets too, to hand batches over, and those waits are followed.
 */
static bool is_local_server(const struct path_position *place, const struct segment *segment)
{
    const struct thread *waker = reason_for(place->past, place->interval)->other;

    return period_length(place->interval->period) >= BRIEF_NS &&
           !stack_has_activity(segment->python, ACTIVITY_HANDOFF) &&
           (!waker || (waker->leader->has_execed && waker->pid != place->thread->pid));
}

/* As a rule, a loop that joins a thread or a future gave it some of the step's own work. */
static bool is_joining(const struct stack *stack)
{
    for (size_t i = stack->depth; i-- && !stack->frames[i].is_users;)
        if (is_listed(" join result ", frame_method(&stack->frames[i])))
            return true;
    return false;
}

static const struct thread *classify_wait_for_thread(const struct path_position *place,
                                                     struct segment *segment)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    const struct thread *waker = eventual_waker(place);
    bool is_on_channel = wait->kind == WAIT_PIPE || wait->kind == WAIT_LOCAL_SOCKET;
    bool awaits = segment->python && segment->python->awaits && !is_joining(segment->python);

    segment->state = PATH_WAITING;
    if (is_on_step_thread(place)) {
        segment->is_writing_output = is_write(reason->syscall) && !awaits;
        /* With no marks to go by, a loop that waits on a channel or a queue waits for input. */
        if (!place->context->marks.input)
            segment->is_input = awaits || (is_on_channel && !is_write(reason->syscall));
    }
    if (waker || is_on_channel)
        return waker;
    if (wait->waking == WOKEN_BY_SOFTIRQ && is_multiplexing(reason->syscall)) {
        segment->state = PATH_PEER;
        segment->resource = NULL;
    } else if (wait->waking == WOKEN_BY_INTERRUPT &&
               (is_multiplexing(reason->syscall) || is_listed(" futex ", reason->syscall))) {
        segment->state = PATH_SLEEP;
        segment->resource = NULL;
    }
    return NULL;
}

static const struct thread *classify_wait(const struct path_position *place,
                                          const struct stack_sample *sample, bool is_own,
                                          struct segment *segment)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);

    switch (wait->kind) {
    case WAIT_FAULT:
        segment->resource = sample ? sample->resource : NULL;
        segment->state = segment->resource || wait->waking != WOKEN_BY_THREAD ? PATH_FILE_READ
                                                                              : PATH_PAGE_FAULTS;
        return NULL;
    case WAIT_FILE_READ:
        segment->state = PATH_FILE_READ;
        return NULL;
    case WAIT_FILE_WRITE:
        segment->state = PATH_FILE_WRITE;
        return NULL;
    case WAIT_MEMORY:
        /* A framework's compute threads queue for their own address space. */
        segment->is_running =
            !place->is_input &&
            is_framework_thread(place->thread, place->context->thread, place->past->runs_python);
        segment->state = segment->is_running ? PATH_RUNNING : PATH_PAGE_FAULTS;
        return NULL;
    case WAIT_SLEEP:
        segment->state = PATH_SLEEP;
        return NULL;
    case WAIT_PEER:
        segment->state = PATH_PEER;
        return NULL;
    case WAIT_LOCK:
        classify_lock(place, segment);
        return NULL;
    case WAIT_GIL:
        return classify_gil(place, segment);
    case WAIT_LOCAL_SOCKET:
        if (!is_local_server(place, segment))
            break;
        segment->state = PATH_PEER;
        return NULL;
    case WAIT_SEMAPHORE: /* a lock of Python's, unless it is inside a queue or a future */
        if (!segment->python || segment->python->awaits || !reason->other ||
            (!is_own && sample->resource != reason->resource))
            break;
        classify_lock(place, segment);
        return NULL;
    default:
        break;
    }
    return classify_wait_for_thread(place, segment);
}

static bool is_gloo_thread(const struct thread *thread)
{
    return is_listed(" pt_gloo_runloop gloo_tcp_loop ", thread->name);
}

/* Older versions leave gloo's threads unnamed. The path then ends in its loop over the sockets. */
static bool is_unnamed_transport(const struct path_position *place)
{
    const struct path_context *context = place->context;

    return is_framework_thread(place->thread, context->thread, place->past->runs_python) &&
           !place->is_input && reason_for(place->past, place->interval)->syscall &&
           starts_with(reason_for(place->past, place->interval)->syscall, "epoll_") &&
           thread_rank(context->window->threads, context->thread);
}

/* DDP waits at the end of a backward pass, where no frame shows it; but the waker does. */
/*
 * Whether a host thread is blocked in an exchange between ranks. NCCL's waits are on the GPU, and
 * not here. `sample` may be NULL, and is that of a similar wait unless `is_own`.
 */
static bool is_collective_wait(const struct path_position *place, const struct stack_sample *sample,
                               bool is_own)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    const struct thread *waker = reason->other;

    if (wait->kind == WAIT_GIL || wait->kind == WAIT_FAULT || wait->kind == WAIT_FILE_READ ||
        wait->kind == WAIT_FILE_WRITE)
        return false;
    if ((waker && waker->pid == place->thread->pid && is_gloo_thread(waker)) ||
        is_gloo_thread(place->thread) || is_unnamed_transport(place))
        return true;
    /* One futex is much like another, so a borrowed stack must not overrule a Python waker. */
    return sample &&
           (is_own || (!place->is_input &&
                       !(waker && thread_past_of(place->context->window, waker)->runs_python))) &&
           (stack_has_activity(sample->python, ACTIVITY_COMMUNICATION) ||
            stack_has_activity(sample->native, ACTIVITY_COMMUNICATION));
}

static struct segment classify_blocked(const struct path_position *place,
                                       const struct thread **awaited)
{
    const struct past_interval *wait = place->interval;
    const struct stack_sample *own = sample_of_wait(place->past, wait), *sample = own;

    if (wait->kind == WAIT_GIL)
        sample = sample_near(place->past, wait->period.start_ns);
    else if (!own)
        sample = sample_of_similar_wait(place->past, wait);
    struct segment segment = segment_at(place, sample);

    if (is_collective_wait(place, sample, own)) {
        segment.state = PATH_COLLECTIVE;
        return segment;
    }
    segment.resource = reason_for(place->past, wait)->resource;
    if (!segment.resource && own)
        segment.resource = own->resource;
    *awaited = classify_wait(place, sample, own, &segment);
    return segment;
}

struct segment classify_interval(const struct path_position *place, const struct thread **awaited)
{
    *awaited = NULL;
    if (place->interval->state == STATE_RUNNING)
        return classify_running(place);
    if (place->interval->state == STATE_RUNNABLE)
        return classify_runnable(place);
    return classify_blocked(place, awaited);
}
