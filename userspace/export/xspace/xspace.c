// SPDX-License-Identifier: BSD-2-Clause
/* Writes an XSpace file: the verdict and warnings, then the planes of the timeline. */
#include "export/xspace/xspace.h"

#include <errno.h>

#include "analyze/hangs/hang_evidence.h"
#include "analyze/summary/warnings.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "export/timeline/timeline_fill.h"
#include "export/timeline/timeline_steps.h"
#include "export/xspace/plane_writer.h"
#include "xplane.pb-c.h"

struct request {
    const struct summary *summary;
    struct capture_reader *reader;
    uint64_t event_budget;
    struct xspace_alignment alignment;
    char **omission;
};

static void add_environment(struct timeline *timeline, struct xspace_alignment alignment)
{
    const struct recording *recording = &timeline->summary->model->recording;
    struct plane *environment =
        plane_set_add(&timeline->plane_set, 0, copy_string("Task Environment"));

    plane_add_number(environment, STAT_START_TIME, alignment.realtime_ns);
    plane_add_number(environment, STAT_STOP_TIME,
                     alignment.realtime_ns + alignment.delay_ns + period_length(recording->period));
}

/*
 * Shifts the events rather than the origin, since an earlier origin could be before the zero of
 * this host's clock.
 */
static void shift_events_later(struct plane_set *plane_set, uint64_t delay_ns)
{
    vector_for_each (plane, &plane_set->planes) {
        vector_for_each (row, &(*plane)->rows) {
            vector_for_each (event, &(*row)->events) {
                event->period.start_ns += min_u64(delay_ns, UINT64_MAX - event->period.start_ns);
                event->period.end_ns += min_u64(delay_ns, UINT64_MAX - event->period.end_ns);
            }
        }
    }
}

static void put_warning(struct proto_stream *stream, const char *prefix, const char *text)
{
    AUTO_FREE char *joined = format_string("%s%s", prefix, text), *valid = text_as_utf8(joined);
    Xplane__Space fragment = XPLANE__SPACE__INIT;

    fragment.n_warnings = 1;
    fragment.warnings = &valid;
    proto_put(stream, &fragment.base);
}

/* Writes a verdict, its evidence and its advice as one warning. Frees `verdict`. */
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
                         category_info[finding->cause].phrase);
}

/* Call this after writing the findings, so that the largest finding is the first warning. */
static void put_total_loss(struct proto_stream *stream, const struct summary *summary)
{
    const struct loop_summary *loop = summary->loops.items;

    if (!summary->loops.count || loop->verdict != VERDICT_SLOW)
        return;
    AUTO_FREE char *total = format_string(
        "%s of the loop is lost in all, and its steps cover %s of the run.",
        format_share(loop->lost_ns, loop->totals.whole_ns).text,
        format_share(loop_summary_covered_ns(loop), period_length(summary->model->recording.period))
            .text);

    put_warning(stream, "SLOW: ", total);
}

/* Writes the verdict as warnings, the only free text that XProf's overview page shows. */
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
        put_verdict(stream, describe_hang(hang), &hang->evidence, hang->info->advice);
    vector_for_each (finding, &summary->findings)
        put_verdict(stream, describe_verdict(summary, finding), &finding->evidence,
                    finding->advice);
    put_total_loss(stream, summary);
    vector_for_each (warning, &summary->warnings)
        put_warning(stream, "", *warning);
    if (summary->uses_gpu && summary->no_gpu_reason)
        put_warning(stream, "No GPU data: ", summary->no_gpu_reason);
    if (losses_matter(summary))
        put_warning(stream, "", losses);
    if (omission)
        put_warning(stream, "", omission);
}

static struct error *produce_xspace(FILE *out, void *context)
{
    const struct request *request = context;
    const struct summary *summary = request->summary;
    CLEANUP(proto_stream_deinit) struct proto_stream stream = {.out = out};
    CLEANUP(timeline_deinit) struct timeline timeline = {0};

    if (ftello(out) < 0)
        return error_new("an XSpace cannot be written to a pipe or a terminal (name a file)");
    struct error *error = timeline_fill(&timeline, summary, request->reader, request->event_budget);
    if (error)
        return error;
    add_environment(&timeline, request->alignment);
    *request->omission = timeline_omission(&timeline, timeline_add_steps(&timeline));
    shift_events_later(&timeline.plane_set, request->alignment.delay_ns);

    put_preamble(&stream, summary, *request->omission);
    plane_set_write(&timeline.plane_set, &stream);
    /*
     * A seek flushes the buffer, so a full disk shows as a failed seek. In that case ferror is set,
     * and write_file reports the errno that is restored here.
     */
    if (!stream.failure)
        return NULL;
    errno = stream.failure;
    if (ferror(out))
        return NULL;
    return error_system(stream.failure, "cannot seek in the XSpace file");
}

struct error *xspace_save(const struct summary *summary, struct capture_reader *reader,
                          uint64_t event_budget, const struct xspace_alignment *alignment,
                          const char *path, char **omission)
{
    struct xspace_alignment unaligned = {.realtime_ns =
                                             summary->model->recording.settings.realtime_ns};
    struct request request = {
        .summary = summary,
        .reader = reader,
        .event_budget = event_budget,
        .alignment = alignment ? *alignment : unaligned,
        .omission = omission,
    };

    *omission = NULL;
    return write_file(path, produce_xspace, &request);
}
