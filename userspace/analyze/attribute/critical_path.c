// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/critical_path.h"

#include "analyze/attribute/classify.h"

#define MAX_HOPS 16
#define MAX_PIECES_BEFORE_WAIT 20000
#define MAX_INTERVALS_SEARCHED 4096
#define LONG_WAIT_NS MILLISECOND

/* A thread on the path, which it leaves again at from_ns for the one that was waiting for it. */
struct hop {
    const struct thread *thread;
    uint64_t from_ns;
    const struct stack *awaited_in;
};

/* The following of one wait of the step thread's. */
struct walk {
    const struct path_context *setting;
    const struct segment *wait;
    struct step_detail *detail;
    struct hop hops[MAX_HOPS];
    size_t depth;
    uint64_t time_ns;
};

bool is_worker_process(const struct history *history, const struct thread *leader)
{
    return !leader->has_execed || history_of(history, leader)->runs_python;
}

/*
 * Looks at what the thread did just before place->period ends, and shortens the period to fit.
 * Leaves place->interval NULL where that is not known.
 */
static void find_interval(struct path_place *place)
{
    size_t begun = intervals_begun_by(place->past, place->period.end_ns);
    const struct past_interval *last = begun ? &place->past->intervals.items[begun - 1] : NULL;

    if (!last)
        return;
    place->interval = last->period.end_ns >= place->period.end_ns ? last : NULL;
    place->period.start_ns = max_u64(place->period.start_ns,
                                     place->interval ? last->period.start_ns : last->period.end_ns);
}

static bool is_starting(const struct path_context *setting, const struct segment *segment)
{
    const struct thread *leader = segment->thread ? segment->thread->leader : NULL;

    if (!leader || leader->pid == setting->thread->pid || !leader->creator || leader->was_found ||
        leader->born_ns < setting->new_workers_from_ns)
        return false;
    uint64_t delivered_ns = history_of(setting->history, leader)->delivered_ns;

    return is_worker_process(setting->history, leader) &&
           (!delivered_ns || segment->period.end_ns <= delivered_ns);
}

static void add_piece(struct walk *walk, struct segment piece)
{
    if (piece.is_input && piece.part != PART_CPU_QUOTA && is_starting(walk->setting, &piece))
        piece.part = PART_WORKER_STARTUP;
    if (!piece.python)
        piece.awaited_in = walk->hops[walk->depth - 1].awaited_in;
    vector_push(&walk->detail->segments, piece);
    walk->time_ns = piece.period.start_ns;
}

static bool can_hop(const struct walk *walk, const struct thread *thread)
{
    return thread != walk->setting->thread && walk->depth < MAX_HOPS;
}

/* Returns false where the path is lost, or leads back to the step thread. */
static bool take_step(struct walk *walk, struct period *lost)
{
    const struct hop *hop = &walk->hops[walk->depth - 1];
    const struct thread *awaited = NULL;
    const struct stack *awaited_in = hop->awaited_in;
    struct path_place place = {
        .setting = walk->setting,
        .thread = hop->thread,
        .past = history_of(walk->setting->history, hop->thread),
        .period = {hop->from_ns, walk->time_ns},
        .is_input = walk->wait->is_input,
    };

    find_interval(&place);
    if (place.interval) {
        struct segment piece = judge_interval(&place, &awaited);

        if (!awaited && piece.part != PART_INPUT && piece.part != PART_UNKNOWN) {
            add_piece(walk, piece);
            return true;
        }
        awaited_in = piece.python ?: awaited_in;
    } else if (hop->thread->born_ns >= walk->time_ns) {
        awaited = hop->thread->was_found ? NULL : hop->thread->creator;
    } else {
        place.period.start_ns = max_u64(place.period.start_ns, hop->thread->born_ns);
    }
    *lost = place.period;
    if (!awaited || !can_hop(walk, awaited))
        return false;
    walk->hops[walk->depth++] = (struct hop){awaited, place.period.start_ns, awaited_in};
    return true;
}

/*
 * A batch takes longer to make than the step thread waits for it, and its last stage is no more to
 * blame than its first. So the producer is judged since it last delivered, or was last idle.
 */
static uint64_t start_of_making(const struct path_place *place, const struct thread *producer)
{
    const struct past_interval *first = place->past->intervals.items;
    uint64_t earliest_ns = excess(place->period.start_ns, place->setting->look_back_ns);

    for (size_t i = (size_t)(place->interval - first), left = MAX_INTERVALS_SEARCHED;
         i-- && left-- && first[i].period.end_ns > earliest_ns;)
        if (first[i].state == STATE_BLOCKED &&
            reason_for(place->past, &first[i])->other == producer)
            return first[i].period.end_ns;
    return earliest_ns;
}

static int compare_by_part(const void *left, const void *right)
{
    const struct segment *a = left, *b = right;

    return COMPARE(b->part, a->part) ?: COMPARE(b->period.start_ns, a->period.start_ns);
}

/* Gives each piece its share of the wait, the last first, with like ones side by side. */
static void share_out(struct segment *pieces, size_t count, struct period wait)
{
    uint64_t total_ns = 0, passed_ns = 0, end_ns = wait.end_ns;

    for (size_t i = 0; i < count; i++)
        total_ns += period_length(pieces[i].period);
    qsort(pieces, count, sizeof(*pieces), compare_by_part);
    for (size_t i = 0; i < count && total_ns; i++) {
        passed_ns += period_length(pieces[i].period);
        pieces[i].period.end_ns = end_ns;
        pieces[i].period.start_ns = end_ns =
            wait.end_ns - (uint64_t)((unsigned __int128)period_length(wait) * passed_ns / total_ns);
    }
}

static void follow_wait(const struct path_place *place, const struct segment *wait,
                        const struct thread *awaited, struct step_detail *detail)
{
    struct period period = wait->period, lost;
    bool looks_back = wait->is_input && period_length(period) >= LONG_WAIT_NS;
    struct walk walk = {
        .setting = place->setting,
        .wait = wait,
        .detail = detail,
        .hops = {{awaited, looks_back ? start_of_making(place, awaited) : period.start_ns,
                  wait->python}},
        .depth = 1,
        .time_ns = period.end_ns,
    };
    size_t first = detail->segments.count;

    while (walk.depth) {
        bool is_before_wait = walk.time_ns <= period.start_ns;

        if (walk.time_ns <= walk.hops[walk.depth - 1].from_ns) {
            walk.depth--;
        } else if (is_before_wait && detail->segments.count - first > MAX_PIECES_BEFORE_WAIT) {
            break;
        } else if (!take_step(&walk, &lost)) {
            struct segment unexplained = *wait;

            unexplained.period = period_clip(lost, period);
            if (!is_before_wait)
                add_piece(&walk, unexplained);
            if (walk.time_ns <= period.start_ns)
                break;
        }
    }
    share_out(detail->segments.items + first, detail->segments.count - first, period);
}

/* Shortens the period to its last stretch that is all input, or all not. Returns which. */
static bool find_input(const struct period_set *inputs, struct period *period)
{
    size_t begun =
        inputs ? vector_partition(&inputs->periods, input, input->start_ns < period->end_ns) : 0;

    if (!begun)
        return false;
    struct period last = inputs->periods.items[begun - 1];
    bool is_input = last.end_ns >= period->end_ns;

    period->start_ns = max_u64(period->start_ns, is_input ? last.start_ns : last.end_ns);
    return is_input;
}

/* Returns where the time that it has charged begins. */
static uint64_t segment_last_stretch(const struct path_context *setting, struct period period,
                                     struct step_detail *detail)
{
    const struct thread *awaited = NULL;
    struct path_place place = {setting, setting->thread,
                               history_of(setting->history, setting->thread), .period = period};

    place.is_input = find_input(setting->inputs, &place.period);
    find_interval(&place);
    struct segment segment = {place.is_input ? PART_INPUT : PART_UNKNOWN, place.period,
                              .is_input = place.is_input};

    if (place.interval)
        segment = judge_interval(&place, &awaited);
    if (awaited && awaited != setting->thread)
        follow_wait(&place, &segment, awaited, detail);
    else
        vector_push(&detail->segments, segment);
    return segment.period.start_ns;
}

void follow_critical_path(const struct path_context *setting, struct period period,
                          struct step_detail *detail)
{
    size_t first = detail->segments.count;

    while (period_length(period))
        period.end_ns = segment_last_stretch(setting, period, detail);
    for (size_t i = first, j = detail->segments.count; i < j--; i++) {
        struct segment later = detail->segments.items[i];

        later.lost_ns = period_length(later.period);
        detail->segments.items[i] = detail->segments.items[j];
        detail->segments.items[i].lost_ns = period_length(detail->segments.items[i].period);
        detail->segments.items[j] = later;
    }
}
