// SPDX-License-Identifier: BSD-2-Clause
#include "export/xspace.h"

#include <errno.h>

#include "analyze/hang_evidence.h"
#include "analyze/warnings.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "export/event_budget.h"
#include "export/scene_writer.h"
#include "export/timeline.h"
#include "xplane.pb-c.h"

struct request {
    const struct summary *summary;
    struct capture_reader *reader;
    uint64_t event_budget;
    struct xspace_place place;
    char **omission;
};

static void push_record(void *model, const struct record *record)
{
    model_push(model, record);
}

static struct error *add_details(struct timeline *timeline, struct capture_reader *reader)
{
    CLEANUP(model_deinit) struct model model;

    model_init(&model, &(struct observer){
                           .context = timeline,
                           .interval = timeline_add_interval,
                           .syscall = timeline_add_syscall,
                           .stack = timeline_add_stack,
                           .mark = timeline_add_mark,
                           .span_end = timeline_add_span,
                           .host_op = timeline_add_host_op,
                           .gpu_call = timeline_add_gpu_call,
                           .gpu_op = timeline_add_gpu_op,
                           .memory = timeline_add_memory,
                       });
    timeline->model = &model;
    struct error *error = capture_read(reader, push_record, &model);
    if (!error)
        model_finish(&model);
    timeline->model = NULL;
    return error;
}

static void add_planes(struct timeline *timeline, struct xspace_place place)
{
    const struct recording *recording = &timeline->summary->model->recording;
    struct scene *scene = &timeline->scene;

    /* XProf silently drops planes with any other names than these. */
    scene->origin_ns = recording->period.start_ns;
    timeline->host = scene_add_plane(scene, 0, copy_string("/host:CPU"));
    timeline->cpus = scene_add_plane(scene, 0, copy_string("/device:CUSTOM:CPUs"));
    timeline_add_gpu_planes(timeline);

    struct plane *environment = scene_add_plane(scene, 0, copy_string("Task Environment"));
    plane_add_number(environment, STAT_START_TIME, place.realtime_ns);
    plane_add_number(environment, STAT_STOP_TIME,
                     place.realtime_ns + place.delay_ns + period_length(recording->period));
}

/* The origin may lie before this host's clock began, so it is the events that move. */
static void delay_events(struct scene *scene, uint64_t delay_ns)
{
    vector_for_each (plane, &scene->planes) {
        vector_for_each (row, &(*plane)->rows) {
            vector_for_each (event, &(*row)->events) {
                event->period.start_ns += min_u64(delay_ns, UINT64_MAX - event->period.start_ns);
                event->period.end_ns += min_u64(delay_ns, UINT64_MAX - event->period.end_ns);
            }
        }
    }
}

/* XProf's step pages have one loop for a host. Of its ranks, the one that delays most says most. */
static const struct loop_summary *choose_main_loop(const struct summary *summary)
{
    const struct loop_summary *chosen = summary->loops.count ? summary->loops.items : NULL;

    vector_for_each (loop, &summary->loops)
        if (summary_joined_loop(summary, loop->loop)->caused_ns >
            summary_joined_loop(summary, chosen->loop)->caused_ns)
            chosen = loop;
    return chosen;
}

static char *describe_omission(const struct timeline *timeline, size_t steps_left_out)
{
    struct period whole = timeline->summary->period;
    uint64_t detailed_ns = period_set_overlap(&timeline->detailed, whole);

    if (detailed_ns == period_length(whole) && !timeline->has_hit_limit && !steps_left_out)
        return NULL;
    AUTO_FREE char *steps = steps_left_out ? format_string(", and lacks %s late steps",
                                                           format_count(steps_left_out).text)
                                           : copy_string("");
    return format_string(
        "To stay small enough to open, the timeline shows threads and kernels for "
        "%s%s of the %s recorded%s%s. The capture has everything.",
        timeline->has_hit_limit ? "less than " : "", format_duration(detailed_ns).text,
        format_duration(period_length(whole)).text,
        timeline->main_loop ? " (the slowest steps, and some from the middle)" : "", steps);
}

static void put_warning(struct proto_stream *stream, const char *prefix, const char *text)
{
    AUTO_FREE char *joined = format_string("%s%s", prefix, text), *valid = text_as_utf8(joined);
    Xplane__Space fragment = XPLANE__SPACE__INIT;

    fragment.n_warnings = 1;
    fragment.warnings = &valid;
    proto_put(stream, &fragment.base);
}

/* Takes the verdict. */
static void put_verdict(struct proto_stream *stream, char *verdict, const struct evidence *evidence,
                        const char *advice)
{
    vector_for_each (line, &evidence->lines)
        text_append(&verdict, "; ", *line + strspn(*line, " "));
    text_append(&verdict, ". Try: ", advice);
    put_warning(stream, "", verdict);
    free(verdict);
}

static char *describe_verdict(const struct summary *summary, const struct finding *finding)
{
    const struct rank_loop *loop = summary_joined_loop(summary, finding->loop->loop);
    AUTO_FREE char *name =
        loop->has_rank || (loop->job && loop->job->ranks.count > 1) ? name_rank(loop) : NULL;

    return format_string("%s%s%s of step time %s", name ?: "", name ? ": " : "",
                         format_share(finding->lost_ns, finding->whole_ns).text,
                         part_words[finding->cause].verdict);
}

/* The overview page shows the warnings, and has no other place for a verdict. */
static void put_preamble(struct proto_stream *stream, const struct summary *summary,
                         const char *omission)
{
    const struct recording *recording = &summary->model->recording;
    AUTO_FREE char *host = text_as_utf8(recording->settings.host ?: "localhost");
    AUTO_FREE char *losses = describe_losses(recording);
    Xplane__Space fragment = XPLANE__SPACE__INIT;

    fragment.n_hostnames = 1;
    fragment.hostnames = &host;
    proto_put(stream, &fragment.base);
    vector_for_each (hang, &summary->hangs)
        put_verdict(stream, describe_hang(hang), &hang->evidence, hang->words->advice);
    vector_for_each (finding, &summary->findings)
        put_verdict(stream, describe_verdict(summary, finding), &finding->evidence,
                    finding->advice);
    vector_for_each (warning, &summary->warnings)
        put_warning(stream, "", *warning);
    if (summary->no_gpu_reason)
        put_warning(stream, "No GPU data: ", summary->no_gpu_reason);
    if (recording_total_loss(recording))
        put_warning(stream, "", losses);
    if (omission)
        put_warning(stream, "", omission);
}

static struct error *produce(FILE *out, void *context)
{
    const struct request *request = context;
    const struct summary *summary = request->summary;
    uint64_t event_budget = request->event_budget;
    CLEANUP(proto_stream_deinit) struct proto_stream stream = {.out = out};
    CLEANUP(timeline_deinit)
    struct timeline timeline = {
        .summary = summary,
        .main_loop = choose_main_loop(summary),
        .event_limit = 2 * event_budget + summary->model->threads.all.count * THREAD_STATES,
        .threads = allocate(summary->model->threads.all.count, sizeof(*timeline.threads)),
    };

    if (ftello(out) < 0)
        return error_new("an XSpace cannot be written to a pipe or a terminal (name a file)");
    event_budget -= timeline_plan_memory(&timeline, event_budget);
    choose_detail(summary, event_budget, &timeline.detailed);
    add_planes(&timeline, request->place);
    struct error *error = add_details(&timeline, request->reader);
    if (error)
        return error;
    timeline_add_memory_rows(&timeline);
    *request->omission = describe_omission(&timeline, timeline_add_steps(&timeline));
    delay_events(&timeline.scene, request->place.delay_ns);

    put_preamble(&stream, summary, *request->omission);
    scene_write(&timeline.scene, &stream);
    /* A seek writes out the buffer first, so this is where a full disk shows. */
    errno = stream.failure ?: errno;
    return stream.failure && !ferror(out) ? error_system(stream.failure, "cannot seek") : NULL;
}

struct error *xspace_save(const struct summary *summary, struct capture_reader *reader,
                          uint64_t event_budget, const struct xspace_place *place, const char *path,
                          char **omission)
{
    struct xspace_place alone = {0, summary->model->recording.settings.realtime_ns};

    *omission = NULL;
    return write_file(
        path, produce,
        &(struct request){summary, reader, event_budget, place ? *place : alone, omission});
}
