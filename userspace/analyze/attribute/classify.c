// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/classify.h"

#include "analyze/attribute/collectives.h"

#define SAMPLE_REACH_NS SECOND
#define SAMPLES_SEARCHED 32
#define WAKE_UP_LATENCY_NS MILLISECOND /* a wait for a CPU that needs no rival to explain it */
#define RETRY_GAP_NS MILLISECOND
#define MAX_RETRY_INTERVALS 4096
#define AMID_FAULTS_NS (5 * MILLISECOND)
#define BRIEF_WAIT_NS MILLISECOND

static bool is_on_step_thread(const struct path_place *place)
{
    return place->thread == place->setting->thread;
}

/* Where marks show the input, a wait on some other queue or future is for something else. */
static bool is_fetching(const struct path_place *place, const struct stack *python)
{
    return python && is_on_step_thread(place) && is_fetching_for(python, place->setting->anchor) &&
           !(place->setting->inputs && python->awaits);
}

static struct segment segment_at(const struct path_place *place, const struct stack_sample *sample)
{
    const struct stack *python = sample ? sample->python : NULL;

    return (struct segment){
        .period = place->period,
        .is_input = place->is_input || is_fetching(place, python),
        .thread = place->thread,
        .python = python,
        .native = sample ? sample->native : NULL,
        .seen_ns = sample ? sample->period.end_ns : 0,
    };
}

/* Marks say exactly where input ends, so a sample from the other side of that says nothing. */
static bool speaks_for(const struct path_place *place, const struct stack_sample *sample)
{
    const struct period_set *inputs = place->setting->inputs;
    uint64_t time_ns = sample->period.end_ns;

    if (excess(time_ns, place->period.end_ns) + excess(place->period.start_ns, time_ns) >
        SAMPLE_REACH_NS)
        return false;
    return !inputs || !is_on_step_thread(place) ||
           period_set_overlap(inputs, (struct period){time_ns, time_ns + 1}) == place->is_input;
}

/* Each moment on a CPU goes to the nearest sample. Shortens `period` to what this one has. */
static const struct stack_sample *nearest_sample(const struct path_place *place,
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

        if (index < count && speaks_for(place, &samples[index]))
            return &samples[index];
    }
    return NULL;
}

/* With no marks, a wait for a thread that saves in the background is taken for input at first. */
static enum part part_of_file_work(const struct path_place *place, enum wait_kind kind,
                                   bool is_input)
{
    bool may_be_saver = !place->setting->inputs && !is_on_step_thread(place) &&
                        place->thread->pid == place->setting->thread->pid;

    return kind == WAIT_FILE_WRITE && (!is_input || may_be_saver) ? PART_CHECKPOINT : PART_STORAGE;
}

/* Amid faults that wait for a file, the time in faults is the cost of reading it. */
static const char *file_being_faulted_in(const struct thread_history *past, uint64_t time_ns)
{
    const struct stack_sample *fault =
        sample_of_similar_wait(past, &(struct past_interval){.period = {time_ns, time_ns}});

    return fault && sample_distance_ns(fault, time_ns) <= AMID_FAULTS_NS ? fault->resource : NULL;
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

/*
 * Any work on large arrays has some faults. They are a cause only where they are most of the work,
 * and never in a framework's own compute threads.
 */
static bool is_mostly_getting_memory(const struct thread_history *past,
                                     const struct stack_sample *sample)
{
    size_t index = (size_t)(sample - past->samples.items), alike = 0, faults = 0;

    for (size_t i = excess(index, SAMPLES_SEARCHED);
         i < index + SAMPLES_SEARCHED && i < past->samples.count; i++) {
        if (share_a_site(past->samples.items[i].python, sample->python)) {
            alike++;
            faults += is_getting_memory(&past->samples.items[i]);
        }
    }
    return 5 * faults >= 3 * alike;
}

static struct segment judge_running(const struct path_place *place)
{
    struct period period = place->period;
    const struct stack_sample *sample = nearest_sample(place, &period);
    struct segment segment = segment_at(place, sample);

    segment.period = period;
    segment.is_running = true;
    segment.part = segment.is_input ? PART_INPUT_CPU : PART_COMPUTE;
    if (!sample)
        return segment;
    enum wait_kind kind =
        wait_kind_of(sample->syscall, sample->resource, sample->flags & STACK_ON_STREAM, false);

    if (sample->flags & STACK_COLLECTING) {
        segment.part = PART_GC;
        segment.number = sample->generations;
    } else if (!segment.is_input && is_in_mpi(sample->native)) {
        segment.part = PART_COLLECTIVE;
    } else if (segment.is_input && segment.python && segment.python->hands_off) {
        segment.part = PART_HANDOFF;
    } else if (kind == WAIT_FILE_READ || kind == WAIT_FILE_WRITE) {
        segment.part = part_of_file_work(place, kind, segment.is_input);
        segment.resource = sample->resource;
    } else if (kind == WAIT_PEER) {
        segment.part = PART_NETWORK;
        segment.resource = sample->resource;
    } else if (is_getting_memory(sample)) {
        segment.resource = file_being_faulted_in(place->past, sample->period.end_ns);
        if (segment.resource)
            segment.part = PART_STORAGE;
        else if ((segment.is_input || segment.python) &&
                 is_mostly_getting_memory(place->past, sample))
            segment.part = PART_PAGE_FAULTS;
    }
    return segment;
}

/* Threads that share out one task are no rivals: there is simply more work than there are CPUs. */
static bool is_colleague(const struct path_place *place, const struct thread *rival)
{
    const struct thread *thread = place->thread, *step_thread = place->setting->thread;

    if (!rival)
        return false;
    if (thread == step_thread)
        return rival->pid == thread->pid &&
               !history_of(place->setting->history, rival)->runs_python;
    return rival->pid == thread->pid || rival->pid == step_thread->pid ||
           (thread->pid != step_thread->pid && rival->leader->creator == thread->leader->creator &&
            rival->leader->has_execed == thread->leader->has_execed &&
            (!rival->leader->has_execed || rival->name == thread->name));
}

static struct segment judge_runnable(const struct path_place *place)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    struct segment segment = segment_at(place, NULL);

    if (!wait->is_throttled &&
        (reason->resource ? is_colleague(place, reason->other)
                          : period_length(wait->period) < WAKE_UP_LATENCY_NS))
        return judge_running(place);
    segment.part = wait->is_throttled ? PART_CPU_QUOTA : PART_CPU_CONTENTION;
    segment.resource = reason->resource;
    segment.number = reason->number;
    segment.holder = reason->other;
    return segment;
}

/* A wait that times out and is begun again was for whoever ends the last of them. */
static const struct thread *eventual_waker(const struct path_place *place)
{
    const struct past_interval *first = place->interval, *last = first;
    const struct past_interval *end = place->past->intervals.items + place->past->intervals.count;
    uint64_t running_ns = 0;

    for (const struct past_interval *next = first + 1;
         last->waking != WOKEN_BY_THREAD && next < end && next - first < MAX_RETRY_INTERVALS;
         next++) {
        if (next->state == STATE_RUNNING)
            running_ns += period_length(next->period);
        if (next->state != STATE_BLOCKED || (next->kind == WAIT_GIL && first->kind != WAIT_GIL))
            continue;
        if (running_ns > RETRY_GAP_NS ||
            reason_for(place->past, next)->syscall != reason_for(place->past, first)->syscall ||
            next->kind != first->kind)
            break;
        last = next;
        running_ns = 0;
    }
    return reason_for(place->past, last)->other;
}

static const struct stack_sample *sample_of_holder(const struct path_place *place,
                                                   const struct thread *holder)
{
    /* It is sure to have held the lock only towards the end. */
    struct period wait = place->interval->period;
    uint64_t time_ns = wait.end_ns - min_u64(period_length(wait) / 2, BRIEF_WAIT_NS);

    return holder ? sample_near(history_of(place->setting->history, holder), time_ns) : NULL;
}

static void judge_lock(const struct path_place *place, struct segment *segment)
{
    const struct stack_sample *holding =
        sample_of_holder(place, reason_for(place->past, place->interval)->other);

    segment->part = PART_LOCK;
    segment->holder = reason_for(place->past, place->interval)->other;
    segment->holder_python = holding ? holding->python : NULL;
}

/* Among loaders that do the same work, or in a worker, the GIL's holder is just the one working. */
static const struct thread *judge_gil(const struct path_place *place, struct segment *segment)
{
    const struct thread *leader = place->thread->leader;
    const struct thread *holder = eventual_waker(place);

    if (!holder && leader != place->thread && leader->pid != place->setting->thread->pid)
        holder = leader;
    const struct stack_sample *holding = sample_of_holder(place, holder);

    segment->part = PART_GIL;
    segment->resource = NULL;
    if (holder && !is_on_step_thread(place) &&
        (holder->pid != place->setting->thread->pid || holder == place->setting->thread ||
         (holding && segment->python && share_a_site(holding->python, segment->python))))
        return holder;
    segment->thread = holder;
    segment->python = holding ? holding->python : NULL;
    segment->native = NULL;
    if (holding && (holding->flags & STACK_COLLECTING)) {
        segment->part = PART_GC;
        segment->number = holding->generations;
    }
    return NULL;
}

/* A server is a peer wherever it runs. The job's own processes talk through sockets too. */
static bool is_server(const struct path_place *place, const struct segment *segment)
{
    const struct thread *waker = reason_for(place->past, place->interval)->other;

    return period_length(place->interval->period) >= BRIEF_WAIT_NS &&
           !(segment->python && segment->python->hands_off) &&
           (!waker || (waker->leader->has_execed && waker->pid != place->thread->pid));
}

static const struct thread *judge_hand_over(const struct path_place *place, struct segment *segment)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    const struct thread *waker = eventual_waker(place);
    bool is_on_channel = wait->kind == WAIT_PIPE || wait->kind == WAIT_LOCAL_SOCKET;

    /* With no marks to go by, a loop that waits on a channel or a queue waits for input. */
    if (is_on_step_thread(place) && !place->setting->inputs)
        segment->is_input |= (is_on_channel && !strstr(reason->syscall ?: "", "write")) ||
                             (segment->python && segment->python->awaits);
    segment->part = segment->is_input ? PART_INPUT : PART_UNKNOWN;
    if (waker || is_on_channel)
        return waker;
    if (wait->waking == WOKEN_BY_SOFTIRQ && is_multiplexing(reason->syscall)) {
        segment->part = PART_NETWORK;
        segment->resource = NULL;
    } else if (wait->waking == WOKEN_BY_INTERRUPT &&
               (is_multiplexing(reason->syscall) || wait->kind == WAIT_SEMAPHORE)) {
        segment->part = PART_SLEEP;
        segment->resource = NULL;
    }
    return NULL;
}

static struct segment judge_blocked(const struct path_place *place, const struct thread **awaited)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    const struct stack_sample *own = sample_of_wait(place->past, wait);
    const struct stack_sample *sample = wait->kind == WAIT_GIL
 ? sample_near(place->past, wait->period.start_ns)
 : own ?: sample_of_similar_wait(place->past, wait);
    struct segment segment = segment_at(place, sample);
    bool is_pythons_lock = segment.python && !segment.python->awaits && reason->other &&
                           (own || sample->resource == reason->resource);

    segment.resource = reason->resource ?: own ? own->resource : NULL;
    if (is_collective_wait(place, sample, own)) {
        segment.part = PART_COLLECTIVE;
        segment.resource = NULL;
    } else if (wait->kind == WAIT_FAULT) {
        segment.resource = sample ? sample->resource : NULL;
        segment.part =
            segment.resource || wait->waking != WOKEN_BY_THREAD ? PART_STORAGE : PART_PAGE_FAULTS;
    } else if (wait->kind == WAIT_FILE_READ || wait->kind == WAIT_FILE_WRITE) {
        segment.part = part_of_file_work(place, wait->kind, segment.is_input);
    } else if (wait->kind == WAIT_MEMORY) {
        segment.part = PART_PAGE_FAULTS;
    } else if (wait->kind == WAIT_SLEEP) {
        segment.part = PART_SLEEP;
    } else if (wait->kind == WAIT_PEER ||
               (wait->kind == WAIT_LOCAL_SOCKET && is_server(place, &segment))) {
        segment.part = PART_NETWORK;
    } else if (wait->kind == WAIT_LOCK || (wait->kind == WAIT_SEMAPHORE && is_pythons_lock)) {
        judge_lock(place, &segment);
    } else {
        *awaited = (wait->kind == WAIT_GIL ? judge_gil : judge_hand_over)(place, &segment);
    }
    return segment;
}

struct segment judge_interval(const struct path_place *place, const struct thread **awaited)
{
    *awaited = NULL;
    if (place->interval->state == STATE_RUNNING)
        return judge_running(place);
    return place->interval->state == STATE_RUNNABLE ? judge_runnable(place)
                                                    : judge_blocked(place, awaited);
}
