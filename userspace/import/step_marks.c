// SPDX-License-Identifier: BSD-2-Clause
#include "import/step_marks.h"

#define MAX_FETCHES_A_STEP 1024

/* NULL if no thread has one. */
static const struct track *track_with_most(const struct profile *profile, enum event_role role)
{
    const struct track *best = NULL;

    vector_for_each (track, &profile->tracks)
        if (track->roles[role] > (best ? best->roles[role] : 0))
            best = track;
    return best;
}

void step_marks_init(struct step_marks *marks, const struct profile *profile, uint32_t pid,
                     struct capture_writer *writer)
{
    enum event_role marker = track_with_most(profile, ROLE_STEP)    ? ROLE_STEP
                             : track_with_most(profile, ROLE_GROUP) ? ROLE_GROUP
                                                                    : ROLE_NONE;
    const struct track *stepper =
        marker ? track_with_most(profile, marker) : profile_main_track(profile);

    *marks = (struct step_marks){
        .profile = profile,
        .writer = writer,
        .pid = pid,
        .stepper = stepper,
        .marker = marker,
        .takes_any_fetch = profile->fetches_off_thread && stepper && !stepper->roles[ROLE_FETCH] &&
                           !stepper->roles[ROLE_DRY_FETCH],
        .has_backward = track_with_most(profile, ROLE_BACKWARD),
        .step_ends_ns = allocate(profile->tracks.count, sizeof(*marks->step_ends_ns)),
    };
}

void step_marks_deinit(struct step_marks *marks)
{
    free(marks->step_ends_ns);
    vector_deinit(&marks->unworked);
}

static void mark(struct step_marks *marks, const struct track *track, enum mark_kind kind,
                 uint64_t time_ns, int64_t number)
{
    bool is_recovered = kind == MARK_STEP_BEGIN && !marks->marker;

    capture_add(marks->writer, &(struct record){RECORD_MARK, time_ns,
                                                .mark = {track->tid, marks->pid, SOURCE_IMPORTED,
                                                         kind, is_recovered, number}});
}

static void add_marker(struct step_marks *marks, const struct event *event)
{
    const struct track *track = &marks->profile->tracks.items[event->host.track];
    uint64_t *end_ns = &marks->step_ends_ns[event->host.track];

    if (event->period.end_ns <= *end_ns) /* it is inside another */
        return;
    /* A beginning also ends the step before. So no end can be sorted after it by mistake. */
    if (*end_ns && *end_ns < event->period.start_ns)
        mark(marks, track, MARK_STEP_END, *end_ns, 0);
    mark(marks, track, MARK_STEP_BEGIN, event->period.start_ns, event->host.step);
    *end_ns = event->period.end_ns;
}

static void mark_fetch(struct step_marks *marks)
{
    if (!marks->has_fetch)
        return;
    mark(marks, marks->stepper, MARK_INPUT_BEGIN, marks->fetch.start_ns, 0);
    mark(marks, marks->stepper, MARK_INPUT_END, marks->fetch.end_ns, 0);
}

static void add_fetch(struct step_marks *marks, const struct event *event)
{
    struct period fetch = event->period;

    marks->is_dry = event->role == ROLE_DRY_FETCH && marks->profile->tells_dry_fetches;
    if (marks->has_fetch && fetch.start_ns <= marks->fetch.end_ns) {
        marks->fetch.end_ns = max_u64(marks->fetch.end_ns, fetch.end_ns);
        if (marks->unworked.count)
            *vector_last(&marks->unworked) = marks->fetch;
        return;
    }
    mark_fetch(marks);
    marks->fetch = fetch;
    marks->has_fetch = true;
    if (marks->marker)
        return;
    if (marks->unworked.count == MAX_FETCHES_A_STEP)
        vector_remove(&marks->unworked, 1, 1); /* the first is where the last step ended */
    vector_push(&marks->unworked, fetch);
}

/*
 * A step begins at the first of a run of fetches that work follows. A fetch is of an earlier run,
 * such as an evaluation's, if about as much was computed after it as after the last.
 */
static void begin_recovered_step(struct step_marks *marks, uint64_t work_ns)
{
    const struct period *fetches = marks->unworked.items;
    size_t first = marks->unworked.count - 1;
    uint64_t forward_ns = work_ns - fetches[first].end_ns;

    while (first && fetches[first].start_ns - fetches[first - 1].end_ns < forward_ns / 2)
        first--;
    if (marks->is_in_step && first)
        mark(marks, marks->stepper, MARK_STEP_END, fetches[0].start_ns, 0);
    mark(marks, marks->stepper, MARK_STEP_BEGIN, fetches[first].start_ns, 0);
    marks->is_in_step = true;
    marks->unworked.count = 0;
}

static void add_work(struct step_marks *marks, const struct event *event)
{
    if (event->period.start_ns < marks->fetch.end_ns || marks->is_dry)
        return;
    if (marks->unworked.count && (event->role == ROLE_BACKWARD || !marks->has_backward))
        begin_recovered_step(marks, event->period.start_ns);
    marks->work_end_ns = max_u64(marks->work_end_ns, event->period.end_ns);
}

void step_marks_add(struct step_marks *marks, const struct event *event)
{
    const struct track *track = &marks->profile->tracks.items[event->host.track];
    bool is_fetch = event->role == ROLE_FETCH || event->role == ROLE_DRY_FETCH;

    if (marks->marker && event->role == marks->marker)
        add_marker(marks, event);
    else if (is_fetch && (track == marks->stepper || marks->takes_any_fetch))
        add_fetch(marks, event);
    else if (!marks->marker && event->kind == EVENT_OPERATOR && !is_fetch)
        add_work(marks, event);
}

void step_marks_finish(struct step_marks *marks)
{
    mark_fetch(marks);
    for (size_t i = 0; i < marks->profile->tracks.count; i++)
        if (marks->step_ends_ns[i])
            mark(marks, &marks->profile->tracks.items[i], MARK_STEP_END, marks->step_ends_ns[i], 0);
    if (marks->is_in_step)
        mark(marks, marks->stepper, MARK_STEP_END,
             marks->unworked.count ? marks->unworked.items[0].start_ns : marks->work_end_ns, 0);
}
