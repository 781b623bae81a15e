// SPDX-License-Identifier: BSD-2-Clause
/* Infers the host's state from operators, CUDA calls and imported Python frames. */
#include "analyze/window/host_activity.h"

#include "analyze/window/thread_window.h"
#include "base/text.h"

#define MAX_PERIODS (1 << 20)

struct frame_span {
    struct period period;
    const struct stack *stack;
};

static void add_capped(struct period_set *set, struct period period)
{
    if (set->periods.count >= MAX_PERIODS)
        vector_remove(&set->periods, 0, MAX_PERIODS / 4);
    period_set_add(set, period);
}

void host_activity_add_call(struct host_activity *activity, struct period call)
{
    struct period_set *set = &activity->computing;
    /*
     * Count a brief gap between two operators or calls as computing, because the interpreter runs
     * there.
     */
    size_t nearby = period_set_seek(set, sub_sat(call.start_ns, BRIEF_NS));

    if (nearby < set->periods.count)
        call.start_ns = min_u64(call.start_ns, set->periods.items[nearby].end_ns);
    add_capped(set, call);
}

void host_activity_add_op(struct host_activity *activity, const struct record *record)
{
    struct period period = {sub_sat(record->time_ns, record->host_op.duration_ns), record->time_ns};

    if (starts_with(record->host_op.name ?: "", "gloo:"))
        add_capped(&activity->exchanging, period);
    else if (!record->host_op.is_annotation)
        host_activity_add_call(activity, period);
}

static struct thread_frames *frames_of(const struct host_activity *activity,
                                       const struct thread *thread)
{
    vector_for_each (frames, &activity->frames)
        if (frames->thread == thread)
            return frames;
    return NULL;
}

static size_t first_span_ending_after(const struct thread_frames *frames, uint64_t time_ns)
{
    return vector_partition(&frames->spans, span, span->period.end_ns <= time_ns);
}

static int compare_spans(const void *left, const void *right)
{
    return COMPARE(((const struct frame_span *)left)->period.start_ns,
                   ((const struct frame_span *)right)->period.start_ns);
}

/* The frame's callees were added earlier, so the frame gets only the time between them. */
void host_activity_add_frame(struct host_activity *activity, const struct thread *thread,
                             struct period period, const struct stack *stack)
{
    if (!frames_of(activity, thread))
        vector_push(&activity->frames, (struct thread_frames){.thread = thread});
    struct thread_frames *frames = frames_of(activity, thread);
    size_t first = first_span_ending_after(frames, period.start_ns), count = frames->spans.count;

    if (count >= MAX_PERIODS)
        return;
    for (size_t i = first; i <= count; i++) {
        struct period inner =
            i < count ? frames->spans.items[i].period : (struct period){period.end_ns, 0};
        struct period between = period_clip(period, (struct period){0, inner.start_ns});

        if (period_length(between))
            vector_push(&frames->spans, (struct frame_span){.period = between, .stack = stack});
        period.start_ns = max_u64(period.start_ns, inner.end_ns);
    }
    if (frames->spans.count > count)
        qsort(frames->spans.items + first, frames->spans.count - first, sizeof(struct frame_span),
              compare_spans);
}

void host_activity_forget_before(struct host_activity *activity, uint64_t time_ns)
{
    vector_for_each (frames, &activity->frames)
        vector_remove(&frames->spans, 0, first_span_ending_after(frames, time_ns));
    period_set_forget_before(&activity->computing, time_ns);
    period_set_forget_before(&activity->exchanging, time_ns);
}

void host_activity_deinit(struct host_activity *activity)
{
    vector_for_each (frames, &activity->frames)
        vector_deinit(&frames->spans);
    vector_deinit(&activity->frames);
    period_set_deinit(&activity->computing);
    period_set_deinit(&activity->exchanging);
}

/*
 * Shortens `period` to its longest prefix that is wholly inside or wholly outside the set. Returns
 * true if inside.
 */
static bool begins_in(const struct period_set *set, struct period *period)
{
    size_t index = period_set_seek(set, period->start_ns);

    if (index == set->periods.count)
        return false;
    struct period next = set->periods.items[index];
    bool is_inside = next.start_ns <= period->start_ns;

    period->end_ns = min_u64(period->end_ns, is_inside ? next.end_ns : next.start_ns);
    return is_inside;
}

/*
 * Shortens `period` to its longest prefix that is in one frame, or in none. Returns that frame's
 * stack, or NULL.
 */
static const struct stack *begins_in_frame(const struct thread_frames *frames,
                                           struct period *period)
{
    size_t index = frames ? first_span_ending_after(frames, period->start_ns) : 0;

    if (!frames || index == frames->spans.count)
        return NULL;
    const struct frame_span *next = &frames->spans.items[index];
    bool is_inside = next->period.start_ns <= period->start_ns;

    period->end_ns =
        min_u64(period->end_ns, is_inside ? next->period.end_ns : next->period.start_ns);
    return is_inside ? next->stack : NULL;
}

void host_activity_explain(const struct host_activity *activity, const struct thread *thread,
                           segment_list *segments, size_t first)
{
    const struct thread_frames *frames = frames_of(activity, thread);
    size_t count = segments->count;

    for (size_t i = first; i < count; i++) {
        struct segment rest = segments->items[i];
        bool is_unexplained = rest.state == PATH_UNSEEN && !rest.is_input;

        for (struct segment piece = rest; period_length(rest.period); piece = rest) {
            const struct stack *stack =
                is_unexplained ? begins_in_frame(frames, &piece.period) : NULL;

            if (is_unexplained && begins_in(&activity->computing, &piece.period))
                piece.state = PATH_RUNNING;
            else if (is_unexplained && begins_in(&activity->exchanging, &piece.period))
                piece.state = PATH_COLLECTIVE;
            if (stack) {
                if (piece.state == PATH_UNSEEN)
                    piece.state = PATH_RUNNING;
                piece.thread = thread;
                piece.python = piece.step_python = stack;
            }
            piece.is_running |= piece.state == PATH_RUNNING;
            piece.lost_ns = period_length(piece.period);
            vector_push(segments, piece);
            rest.period.start_ns = piece.period.end_ns;
        }
    }
    vector_remove(segments, first, count - first);
}
