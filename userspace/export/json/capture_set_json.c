// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the JSON report of several captures. The long lists (loops, memory and threads) are
 * buffered in temporary files, to save memory.
 */
#include <errno.h>

#include "base/files.h"
#include "export/json/gpu_json.h"
#include "export/json/report_json.h"
#include "export/json/system_json.h"
#include "export/report.h"

struct extent {
    off_t start;
    off_t end;
};

/* The report so far. The three files hold the items of the long lists, as JSON text. */
struct merged {
    FILE *loops;
    struct extent *loop_extents; /* where each loop is in `loops`, indexed by rank_loop.position */
    FILE *memory;
    FILE *threads;
    json_t *captures;
    json_t *devices;
    enum verdict_kind verdict; /* the worst of the captures' verdicts */
    VECTOR(json_t *) findings;
};

static void merged_deinit(struct merged *merged)
{
    fclose_indirect(&merged->loops);
    fclose_indirect(&merged->memory);
    fclose_indirect(&merged->threads);
    free(merged->loop_extents);
    json_decref(merged->captures);
    json_decref(merged->devices);
    vector_for_each (finding, &merged->findings)
        json_decref(*finding);
    vector_deinit(&merged->findings);
}

static json_t *tag_with_capture(json_t *object, const struct summary *summary)
{
    json_object_set_new(object, "host", text(summary->model->recording.settings.host));
    json_object_set_new(object, "capture", number(summary->join.capture));
    return object;
}

static void put_item(FILE *list, json_t *item)
{
    put_json(list, ftello(list) ? ",\n " : "\n ", item, 0);
}

static void merge_capture(struct merged *merged, const char *path, const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    json_t *findings = describe_findings(summary), *gpu = describe_gpu(summary), *item;
    size_t i;

    merged->verdict = max_u64(merged->verdict, summary_verdict(summary));
    json_array_foreach(findings, i, item)
        vector_push(&merged->findings, json_incref(tag_with_capture(item, summary)));
    json_decref(findings);
    json_array_foreach(json_object_get(gpu, "devices"), i, item)
        json_array_append(merged->devices, tag_with_capture(item, summary));
    json_object_del(gpu, "devices");
    json_array_append_new(
        merged->captures,
        OBJECT({"path", text(path)}, {"complete", json_boolean(recording_is_complete(recording))},
               {"recording", describe_recording(recording)}, {"phases", describe_phases(summary)},
               {"system", describe_system(summary)}, {"gpu", gpu},
               {"lost", describe_lost(recording)}, {"overhead", describe_overhead(summary)}));
    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
        off_t start = ftello(merged->loops);

        put_loop(merged->loops, summary, loop);
        merged->loop_extents[joined->position] =
            (struct extent){.start = start, .end = ftello(merged->loops)};
    }
    vector_for_each (process, &summary->model->memory.processes)
        put_item(merged->memory, tag_with_capture(describe_memory(*process), summary));
    vector_for_each (thread, &summary->model->threads.all)
        put_item(merged->threads, tag_with_capture(describe_thread(summary, *thread), summary));
}

static json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static int compare_most_lost_first(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

    if (integer_at(a, "lost_ns") != integer_at(b, "lost_ns"))
        return COMPARE(integer_at(b, "lost_ns"), integer_at(a, "lost_ns"));
    if (integer_at(a, "loop") != integer_at(b, "loop"))
        return COMPARE(integer_at(a, "loop"), integer_at(b, "loop"));
    return COMPARE(integer_at(a, "capture"), integer_at(b, "capture"));
}

static double cpu_share_of(const json_t *overhead)
{
    return json_is_object(overhead) ? json_real_value(json_object_get(overhead, "cpu_share")) : -1;
}

/*
 * Describes everything but the long lists. The captures' times cannot be merged, so `recording` and
 * `phases` are those of the first capture. `overhead` is the highest of any capture.
 */
static json_t *describe_set(const struct capture_set *set, struct merged *merged,
                            const char *viewer_command)
{
    json_t *findings = json_array(), *warnings = json_array(), *overhead = json_null();
    json_t *first = json_array_get(merged->captures, 0);

    vector_sort(&merged->findings, compare_most_lost_first);
    vector_for_each (finding, &merged->findings)
        json_array_append(findings, *finding);
    vector_for_each (warning, &set->warnings)
        json_array_append_new(warnings, text(*warning));
    for (size_t i = 0; i < json_array_size(merged->captures); i++) {
        json_t *candidate = json_object_get(json_array_get(merged->captures, i), "overhead");

        if (cpu_share_of(candidate) > cpu_share_of(overhead))
            overhead = candidate;
    }
    return OBJECT({"format", json_integer(REPORT_FORMAT)},
                  {"complete", json_boolean(set->is_complete)},
                  {"recording", json_incref(json_object_get(first, "recording"))},
                  {"verdict", text(verdict_keys[merged->verdict])},
                  {"phases", json_incref(json_object_get(first, "phases"))}, {"findings", findings},
                  {"system", json_null()},
                  {"gpu", OBJECT({"recorded", json_boolean(set->has_gpu)},
                                 {"reason", text(set->has_gpu ? NULL : set->no_gpu_reason)},
                                 {"devices", json_incref(merged->devices)})},
                  {"collectives", describe_collectives(&set->ranks.groups)},
                  {"lost", describe_lost(&set->sums)}, {"overhead", json_incref(overhead)},
                  {"warnings", warnings}, {"viewer", text(viewer_command)},
                  {"captures", json_incref(merged->captures)});
}

static bool copy_extent(FILE *list, struct extent extent, FILE *out)
{
    char buffer[BUFSIZ];

    for (off_t at = extent.start; at < extent.end; at += (off_t)sizeof(buffer)) {
        size_t size = min_u64(sizeof(buffer), (uint64_t)(extent.end - at));

        if (!read_all_at(fileno(list), (uint64_t)at, size, buffer))
            return false;
        fwrite(buffer, 1, size, out);
    }
    return true;
}

static bool flush_list(FILE *list)
{
    return list && fflush(list) == 0 && !ferror(list);
}

static struct error *flush_and_check_lists(const struct merged *merged, bool reads_succeeded)
{
    if (reads_succeeded && flush_list(merged->loops) && flush_list(merged->memory) &&
        flush_list(merged->threads))
        return NULL;
    return error_remedy(error_system(errno, "cannot use the report's temporary files in " P_tmpdir),
                        "free some space there, or report on fewer captures");
}

struct error *capture_set_write_json(const struct capture_set *set, const char *viewer_command,
                                     FILE *out)
{
    CLEANUP(merged_deinit)
    struct merged merged = {
        .loops = tmpfile(),
        .loop_extents = allocate(set->ranks.loops.count, sizeof(*merged.loop_extents)),
        .memory = tmpfile(),
        .threads = tmpfile(),
        .captures = json_array(),
        .devices = json_array(),
    };
    struct error *error = flush_and_check_lists(&merged, true);
    bool reads_succeeded = true;

    for (size_t i = 0; i < set->captures.count && !error; i++) {
        AUTO_SUMMARY struct summary summary = {0};

        error = capture_set_summarise(set, i, &summary);
        if (error)
            return error;
        merge_capture(&merged, set->captures.items[i].path, &summary);
        error = flush_and_check_lists(&merged, true);
    }
    if (error)
        return error;
    put_json(out, "{", describe_set(set, &merged, viewer_command), JSON_EMBED);
    fputs(",\n\"loops\": [", out);
    for (size_t i = 0; i < set->ranks.loops.count; i++) {
        fputs(i ? "," : "", out);
        reads_succeeded &= copy_extent(merged.loops, merged.loop_extents[i], out);
    }
    fputs("],\n\"memory\": [", out);
    reads_succeeded &=
        copy_extent(merged.memory, (struct extent){.end = ftello(merged.memory)}, out);
    fputs("],\n\"threads\": [", out);
    reads_succeeded &=
        copy_extent(merged.threads, (struct extent){.end = ftello(merged.threads)}, out);
    fputs("]}\n", out);
    return flush_and_check_lists(&merged, reads_succeeded);
}
