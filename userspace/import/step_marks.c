// SPDX-License-Identifier: BSD-2-Clause
/* Turns a profile's step markers and fetches into mark records. */
#include "import/step_marks.h"

#define MAX_PENDING_FETCHES 1024

/* Returns the track with the most events of this role, or NULL if there are no such events. */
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
    enum event_role marker_role = ROLE_NONE;

    if (track_with_most(profile, ROLE_STEP))
        marker_role = ROLE_STEP;
    else if (track_with_most(profile, ROLE_INFERRED_STEP))
        marker_role = ROLE_INFERRED_STEP;
    const struct track *step_track =
        marker_role ? track_with_most(profile, marker_role) : profile_main_track(profile);

    *marks = (struct step_marks){
        .profile = profile,
        .writer = writer,
        .pid = pid,
        .step_track = step_track,
        .marker_role = marker_role,
        .counts_all_fetches = profile->steps_await_other_threads && step_track &&
                              !step_track->roles[ROLE_FETCH] &&
                              !step_track->roles[ROLE_EMPTY_FETCH],
        .has_backward = track_with_most(profile, ROLE_BACKWARD) != NULL,
        .step_ends_ns = allocate(profile->tracks.count, sizeof(*marks->step_ends_ns)),
    };
}

void step_marks_deinit(struct step_marks *marks)
{
    free(marks->step_ends_ns);
    vector_deinit(&marks->pending_fetches);
}

static void write_mark(struct step_marks *marks, const struct track *track, enum mark_kind kind,
                       uint64_t time_ns, int64_t number)
{
    bool is_recovered = kind == MARK_STEP_BEGIN && !marks->marker_role;
    struct mark_record fields = {
        .tid = track->tid,
        .pid = marks->pid,
        .source = SOURCE_IMPORTED,
        .kind = kind,
        .key = is_recovered ? 1 : 0,
        .value = number,
    };

    capture_add(marks->writer,
                &(struct record){.kind = RECORD_MARK, .time_ns = time_ns, .mark = fields});
}

static void add_marker(struct step_marks *marks, const struct event *event)
{
    const struct track *track = &marks->profile->tracks.items[event->host.track];
    uint64_t *end_ns = &marks->step_ends_ns[event->host.track];

    if (event->period.end_ns <= *end_ns) /* nested in the previous step */
        return;
    /*
     * A step's beginning also ends the previous step. So write an end mark only if that step ended
     * earlier: at the same time, the end mark could be sorted after the new step's beginning.
     */
    if (*end_ns && *end_ns < event->period.start_ns)
        write_mark(marks, track, MARK_STEP_END, *end_ns, 0);
    write_mark(marks, track, MARK_STEP_BEGIN, event->period.start_ns, event->host.step);
    *end_ns = event->period.end_ns;
}

static void mark_fetch(struct step_marks *marks)
{
    if (!marks->has_fetch)
        return;
    write_mark(marks, marks->step_track, MARK_INPUT_BEGIN, marks->fetch.start_ns, 0);
    write_mark(marks, marks->step_track, MARK_INPUT_END, marks->fetch.end_ns, 0);
}

static void add_fetch(struct step_marks *marks, const struct event *event)
{
    struct period fetch = event->period;

    marks->last_fetch_was_empty =
        event->role == ROLE_EMPTY_FETCH && marks->profile->reports_empty_fetches;
    if (marks->has_fetch && fetch.start_ns <= marks->fetch.end_ns) {
        marks->fetch.end_ns = max_u64(marks->fetch.end_ns, fetch.end_ns);
        if (marks->pending_fetches.count)
            *vector_last(&marks->pending_fetches) = marks->fetch;
        return;
    }
    mark_fetch(marks);
    marks->fetch = fetch;
    marks->has_fetch = true;
    if (marks->marker_role)
        return;
    /* Drop the second oldest. The oldest says where the previous step ended. */
    if (marks->pending_fetches.count == MAX_PENDING_FETCHES)
        vector_remove(&marks->pending_fetches, 1, 1);
    vector_push(&marks->pending_fetches, fetch);
}

/*
 * A step begins at the first of the consecutive fetches that precede its work. Fetches are
 * consecutive if the gap between them is under half the time from the last fetch to the work, which
 * is about one forward pass. Fetches before a longer gap, such as an evaluation's, are not part of
 * the step.
 */
static void begin_recovered_step(struct step_marks *marks, uint64_t work_ns)
{
    const struct period *fetches = marks->pending_fetches.items;
    size_t first = marks->pending_fetches.count - 1;
    uint64_t forward_ns = work_ns - fetches[first].end_ns;

    while (first && fetches[first].start_ns - fetches[first - 1].end_ns < forward_ns / 2)
        first--;
    if (marks->is_in_step && first)
        write_mark(marks, marks->step_track, MARK_STEP_END, fetches[0].start_ns, 0);
    write_mark(marks, marks->step_track, MARK_STEP_BEGIN, fetches[first].start_ns, 0);
    marks->is_in_step = true;
    marks->pending_fetches.count = 0;
}

static void add_work(struct step_marks *marks, const struct event *event)
{
    if (event->period.start_ns < marks->fetch.end_ns || marks->last_fetch_was_empty)
        return;
    if (marks->pending_fetches.count && (event->role == ROLE_BACKWARD || !marks->has_backward))
        begin_recovered_step(marks, event->period.start_ns);
    marks->work_end_ns = max_u64(marks->work_end_ns, event->period.end_ns);
}

void step_marks_add(struct step_marks *marks, const struct event *event)
{
    const struct track *track = &marks->profile->tracks.items[event->host.track];
    bool is_fetch = event->role == ROLE_FETCH || event->role == ROLE_EMPTY_FETCH;

    if (marks->marker_role && event->role == marks->marker_role)
        add_marker(marks, event);
    else if (is_fetch && (track == marks->step_track || marks->counts_all_fetches))
        add_fetch(marks, event);
    else if (!marks->marker_role && event->kind == EVENT_OPERATOR && !is_fetch)
        add_work(marks, event);
}

void step_marks_finish(struct step_marks *marks)
{
    mark_fetch(marks);
    for (size_t i = 0; i < marks->profile->tracks.count; i++)
        if (marks->step_ends_ns[i])
            write_mark(marks, &marks->profile->tracks.items[i], MARK_STEP_END,
                       marks->step_ends_ns[i], 0);
    if (marks->is_in_step)
        write_mark(marks, marks->step_track, MARK_STEP_END,
                   marks->pending_fetches.count ? marks->pending_fetches.items[0].start_ns
                                                : marks->work_end_ns,
                   0);
}
