// SPDX-License-Identifier: BSD-2-Clause
/* Walks backwards in time along the chain of threads that a step thread waited for. */
#include "analyze/attribute/critical_path.h"

#include "analyze/attribute/classify.h"
#include "base/text.h"

#define MAX_HOPS 16

/*
 * A thread on the path. When the walk gets back to from_ns, it returns to the thread that waited
 * for this one.
 */
struct hop {
    const struct thread *thread;
    uint64_t from_ns;
    const struct stack *awaited_in; /* the Python stack of the nearest thread that waits for it */
};

/* The state of the walk that explains one wait of the step thread. */
struct walk {
    const struct path_context *context;
    const struct segment *wait;
    segment_list *segments;
    struct hop hops[MAX_HOPS];
    size_t depth;
    uint64_t time_ns; /* how far back the walk has got */
};

/*
 * Finds the thread's interval at the end of the position's period, and shortens the period to fit
 * it. Leaves the position's interval NULL if none was recorded.
 */
static void find_interval(struct path_position *position)
{
    size_t begun = intervals_begun_by(position->past, position->period.end_ns);
    const struct past_interval *last = begun ? &position->past->intervals.items[begun - 1] : NULL;

    if (!last)
        return;
    position->interval = last->period.end_ns >= position->period.end_ns ? last : NULL;
    position->period.start_ns =
        max_u64(position->period.start_ns,
                position->interval ? last->period.start_ns : last->period.end_ns);
}

static bool is_in_first_batch(const struct path_context *context, const struct segment *segment)
{
    const struct thread *leader = segment->thread ? segment->thread->leader : NULL;

    if (!leader || leader->pid == context->thread->pid || !leader->creator ||
        leader->predates_attach || leader->born_ns < context->new_workers_from_ns)
        return false;
    uint64_t delivered_ns = thread_past_of(context->window, leader)->first_delivery_ns;

    return is_worker_process(context->window, leader) &&
           (!delivered_ns || segment->period.end_ns <= delivered_ns);
}

/*
 * Whether the thread reads from a peer that sends without being asked, as in a download. Such a
 * thread waits many times per request, and makes less than one request per two batches.
 */
static bool reads_a_stream(const struct thread_window *window, const struct thread *thread,
                           uint64_t batch_ns)
{
    const struct thread_past *past = thread_past_of(window, thread);
    uint64_t requests = 0;

    /*
     * Writes count as requests only in Python, whose ssl module sends with write(). A helper
     * program's writes only pass data on.
     */
    vector_for_each (call, &thread->syscalls)
        if (is_listed(" connect sendto sendmsg ", call->name) ||
            (past->runs_python && is_write(call->name)))
            requests += call->count;
    uint64_t lifetime_ns = sub_sat(thread->known_until_ns, thread->born_ns);
    bool requests_rarely = 2.0 * (double)requests * (double)batch_ns < (double)lifetime_ns;

    return thread->syscalls.count && requests < past->peer_waits / 4 && requests_rarely;
}

static void add_piece(struct walk *walk, struct segment piece)
{
    piece.is_in_first_batch = piece.is_input && is_in_first_batch(walk->context, &piece);
    piece.is_writing_output = walk->wait->is_writing_output;
    piece.step_python = walk->wait->step_python;
    if (!piece.python)
        piece.awaited_in = walk->hops[walk->depth - 1].awaited_in;
    vector_push(walk->segments, piece);
    walk->time_ns = piece.period.start_ns;
}

static bool can_hop(const struct walk *walk, const struct thread *thread)
{
    return thread != walk->context->thread && walk->depth < MAX_HOPS;
}

/* The sampler may see where a thread waited, but not what for. That place is still evidence. */
static bool is_unnamed_wait(const struct path_position *position, const struct segment *piece)
{
    return piece->python && position->interval->woken_by == WOKEN_BY_INTERRUPT &&
           is_listed(" " SYSCALL_NAME_UNKNOWN " ",
                     wait_reason_of(position->past, position->interval)->syscall);
}

/*
 * Makes one move backwards: adds a segment, or hops to the awaited thread. Returns false if the
 * path is lost or leads back to the step thread, and then sets `lost` to the unexplained period.
 */
static bool walk_back(struct walk *walk, struct period *lost)
{
    const struct hop *hop = &walk->hops[walk->depth - 1];
    const struct thread *awaited = NULL;
    const struct stack *awaited_in = hop->awaited_in;
    struct path_position position = {
        .context = walk->context,
        .thread = hop->thread,
        .past = thread_past_of(walk->context->window, hop->thread),
        .period = {hop->from_ns, walk->time_ns},
        .wait_end_ns = walk->wait->period.end_ns,
        .marked = walk->wait->marked,
        .is_input = walk->wait->is_input,
    };

    find_interval(&position);
    if (position.interval) {
        struct segment piece = classify_interval(&position, &awaited);

        if (!awaited && (piece.state != PATH_WAITING || is_unnamed_wait(&position, &piece))) {
            add_piece(walk, piece);
            return true;
        }
        awaited_in = piece.python ?: awaited_in;
    } else if (hop->thread->born_ns >= walk->time_ns) {
        awaited = hop->thread->predates_attach ? NULL : hop->thread->creator;
    } else {
        position.period.start_ns = max_u64(position.period.start_ns, hop->thread->born_ns);
    }
    *lost = position.period;
    if (!awaited || !can_hop(walk, awaited))
        return false;
    walk->hops[walk->depth++] = (struct hop){
        .thread = awaited,
        .from_ns = position.period.start_ns,
        .awaited_in = awaited_in,
    };
    return true;
}

/*
 * Estimates when the producer began this batch. The step thread may wait only during the batch's
 * last stage, but the earlier stages delayed it just as much. So the producer is followed back to
 * when it last delivered, or was last idle.
 */
static uint64_t batch_start_ns(const struct path_position *position, const struct thread *producer)
{
    const struct past_interval *first = position->past->intervals.items;
    uint64_t earliest_ns = sub_sat(position->period.start_ns, position->context->look_back_ns);

    for (size_t i = (size_t)(position->interval - first), left = INTERVALS_SEARCHED;
         i-- && left-- && first[i].period.end_ns > earliest_ns;)
        if (first[i].state == STATE_BLOCKED &&
            wait_reason_of(position->past, &first[i])->other == producer)
            return first[i].period.end_ns;
    return earliest_ns;
}

static int compare_by_state(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;

    if (a->state != b->state)
        return COMPARE(b->state, a->state);
    return COMPARE(b->period.start_ns, a->period.start_ns);
}

/*
 * A network stream keeps arriving while its reader works. If the reader still has to wait, the
 * network is the bottleneck and speeding up other stages gains nothing. In that case, keeps only
 * the waits for the stream. Returns how many pieces are left.
 */
static size_t keep_slowest_stage(const struct thread_window *window, struct segment *pieces,
                                 size_t count)
{
    uint64_t total_ns = 0, stream_ns = 0;
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        total_ns += period_length(pieces[i].period);
    for (struct segment *piece = pieces; piece < pieces + count; piece++) {
        piece->is_from_stream = piece->state == PATH_PEER && !piece->is_running &&
                                reads_a_stream(window, piece->thread, total_ns);
        stream_ns += piece->is_from_stream ? period_length(piece->period) : 0;
    }
    if (stream_ns <= total_ns / MINOR_DIVISOR)
        return count;
    for (size_t i = 0; i < count; i++)
        if (pieces[i].is_from_stream)
            pieces[kept++] = pieces[i];
    return kept;
}

/*
 * Scales the pieces so that together they cover the wait exactly. They are grouped by state, and
 * stored latest first.
 */
static void scale_to_wait(struct segment *pieces, size_t count, struct period wait)
{
    uint64_t total_ns = 0, passed_ns = 0, end_ns = wait.end_ns;

    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        total_ns += period_length(pieces[i].period);
    qsort(pieces, count, sizeof(*pieces), compare_by_state);
    for (size_t i = 0; i < count && total_ns; i++) {
        passed_ns += period_length(pieces[i].period);
        pieces[i].period.end_ns = end_ns;
        pieces[i].period.start_ns = end_ns =
            wait.end_ns - (uint64_t)((unsigned __int128)period_length(wait) * passed_ns / total_ns);
    }
}

/* Appends segments that explain one wait of the step thread, latest first. */
static void follow_wait(const struct path_position *position, const struct segment *wait,
                        const struct thread *awaited, segment_list *segments)
{
    struct period period = wait->period, lost;
    bool covers_whole_batch = wait->is_input && period_length(period) >= BRIEF_NS;
    struct walk walk = {
        .context = position->context,
        .wait = wait,
        .segments = segments,
        .hops = {{
            .thread = awaited,
            .from_ns = covers_whole_batch ? batch_start_ns(position, awaited) : period.start_ns,
            .awaited_in = wait->python,
        }},
        .depth = 1,
        .time_ns = period.end_ns,
    };
    size_t first = segments->count;

    while (walk.depth) {
        bool is_before_wait = walk.time_ns <= period.start_ns;

        if (walk.time_ns <= walk.hops[walk.depth - 1].from_ns) {
            walk.depth--;
        } else if (is_before_wait && segments->count - first > INTERVALS_SEARCHED) {
            break;
        } else if (!walk_back(&walk, &lost)) {
            struct segment unexplained = *wait;

            unexplained.period = period_clip(lost, period);
            if (!is_before_wait)
                add_piece(&walk, unexplained);
            if (walk.time_ns <= period.start_ns)
                break;
        }
    }
    if (covers_whole_batch)
        segments->count =
            first + keep_slowest_stage(position->context->window, segments->items + first,
                                       segments->count - first);
    scale_to_wait(segments->items + first, segments->count - first, period);
}

/*
 * Appends the segments for the last interval of `period`, latest first. Returns the time at which
 * they begin.
 */
static uint64_t follow_last_interval(const struct path_context *context, struct period period,
                                     segment_list *segments)
{
    const struct thread *awaited = NULL;
    struct path_position position = {
        .context = context,
        .thread = context->thread,
        .past = thread_past_of(context->window, context->thread),
        .period = period,
    };

    position.marked = last_marked_activity(&context->marks, &position.period);
    position.is_input = position.marked == ACTIVITY_INPUT;
    find_interval(&position);
    struct segment segment = {
        .period = position.period, .marked = position.marked, .is_input = position.is_input};

    if (position.interval)
        segment = classify_interval(&position, &awaited);
    if (awaited && awaited != context->thread)
        follow_wait(&position, &segment, awaited, segments);
    else
        vector_push(segments, segment);
    return segment.period.start_ns;
}

static void walk_period(const struct path_context *context, struct period period,
                        segment_list *segments)
{
    size_t first = segments->count;

    while (period_length(period))
        period.end_ns = follow_last_interval(context, period, segments);
    /* The walk went backwards, so reverse its segments. */
    for (size_t i = first, j = segments->count; i + 1 < j--; i++) {
        struct segment later = segments->items[i];

        segments->items[i] = segments->items[j];
        segments->items[j] = later;
    }
}

struct period walked_path_period(const struct walked_path *walked)
{
    if (!walked || !walked->segments.count)
        return (struct period){0, 0};
    return (struct period){walked->segments.items[0].period.start_ns,
                           vector_last(&walked->segments)->period.end_ns};
}

static void copy_walked(const struct walked_path *walked, struct period period,
                        segment_list *segments)
{
    for (size_t i = vector_partition(&walked->segments, old, old->period.end_ns <= period.start_ns);
         i < walked->segments.count && walked->segments.items[i].period.start_ns < period.end_ns;
         i++) {
        vector_push(segments, walked->segments.items[i]);
        vector_last(segments)->period = period_clip(walked->segments.items[i].period, period);
    }
}

void follow_critical_path(const struct path_context *context, struct period period,
                          segment_list *segments)
{
    struct period stored = period_clip(walked_path_period(context->walked), period);
    size_t first = segments->count;

    if (period_length(stored)) {
        walk_period(context, (struct period){period.start_ns, stored.start_ns}, segments);
        copy_walked(context->walked, stored, segments);
        period.start_ns = stored.end_ns;
    }
    walk_period(context, period, segments);
    for (size_t i = first; i < segments->count; i++)
        segments->items[i].lost_ns = period_length(segments->items[i].period);
}

static bool are_similar(const struct segment *a, const struct segment *b)
{
    return a->state == b->state && a->is_input == b->is_input && a->thread == b->thread &&
           a->python == b->python && a->native == b->native && a->step_python == b->step_python &&
           a->resource == b->resource && a->holder == b->holder && a->pool == b->pool &&
           a->is_running == b->is_running && a->is_collecting == b->is_collecting &&
           a->is_displacing == b->is_displacing && a->is_in_first_batch == b->is_in_first_batch;
}

/*
 * A slice is a short series of segments whose order does not matter. Merges `added` into a similar
 * segment of the last slice, which starts at index `slice`, and shifts the later segments. Appends
 * `added` if there is no similar segment.
 */
static void add_to_slice(segment_list *stored, size_t slice, const struct segment *added)
{
    uint64_t length_ns = period_length(added->period);
    size_t similar = max_u64(slice, sub_sat(stored->count, SAMPLES_SEARCHED));

    while (similar < stored->count && !are_similar(&stored->items[similar], added))
        similar++;
    if (similar == stored->count) {
        vector_push(stored, *added);
        return;
    }
    stored->items[similar].period.end_ns += length_ns;
    for (size_t i = similar + 1; i < stored->count; i++) {
        stored->items[i].period.start_ns += length_ns;
        stored->items[i].period.end_ns += length_ns;
    }
}

void walked_path_extend(struct walked_path *walked, const struct path_context *context,
                        uint64_t from_ns, uint64_t until_ns)
{
    segment_list fresh = {0}, *stored = &walked->segments;

    if (walked_path_period(walked).end_ns < from_ns)
        stored->count = 0;
    size_t slice = stored->count;

    walk_period(context,
                (struct period){max_u64(from_ns, walked_path_period(walked).end_ns), until_ns},
                &fresh);
    vector_for_each (segment, &fresh) {
        /* A step may begin at any mark, so no slice may cross one. */
        if (slice < stored->count &&
            (segment->marked != stored->items[slice].marked ||
             segment->period.end_ns > stored->items[slice].period.start_ns + SAMPLE_PERIOD_NS))
            slice = stored->count;
        add_to_slice(stored, slice, segment);
    }
    vector_deinit(&fresh);
}

void walked_path_forget_before(struct walked_path *walked, uint64_t time_ns)
{
    vector_remove(&walked->segments, 0,
                  vector_partition(&walked->segments, old, old->period.end_ns <= time_ns));
    if (!walked->segments.count)
        vector_deinit(&walked->segments);
}
