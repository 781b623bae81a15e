// SPDX-License-Identifier: BSD-2-Clause
/* Adds the operators of imported profiles to a timeline, under the names that XProf expects. */
#include "export/timeline/timeline_operators.h"

#include <ctype.h>

#include "base/text.h"
#include "export/timeline/timeline_steps.h"

#define NAME_BYTES 256

static bool is_from(const struct host_op_record *op, const char *framework)
{
    return op->framework && strcmp(op->framework, framework) == 0;
}

/*
 * Copies letters, digits and the characters in `kept`. Each run of other characters between them
 * becomes one `separator`. Returns the end of the output, which is not terminated.
 */
static char *copy_words(char *out, const char *text, size_t max_bytes, const char *kept,
                        char separator)
{
    const char *start = out;

    for (bool has_gap = false; *text && (size_t)(out - start) + 2 <= max_bytes; text++) {
        if (!isalnum((unsigned char)*text) && !strchr(kept, *text)) {
            has_gap = out != start;
            continue;
        }
        if (has_gap)
            *out++ = separator;
        *out++ = *text;
        has_gap = false;
    }
    return out;
}

/*
 * XProf's Op Stats page lists events named NAME:Type, so aten::mm becomes aten.mm:Mm. XProf would
 * treat a name that starts with "train" or "test" as a step, unless the name has a slash, so such
 * names get the prefix "op/".
 */
static const char *name_for_op_stats(const char *name, char out[2 * NAME_BYTES + 16])
{
    const char *last_colon = strrchr(name, ':');
    bool needs_no_prefix = isalpha((unsigned char)*name) && !starts_with(name, "train") &&
                           !starts_with(name, "test") && !starts_with(name, "TraceContext");
    char *type = copy_words(stpcpy(out, needs_no_prefix ? "" : "op/"), name, NAME_BYTES, "_/", '.');

    *type++ = ':';
    char *end = copy_words(type, last_colon ? last_colon + 1 : name, NAME_BYTES, "_", '_');
    if (end == type || isdigit((unsigned char)*type))
        end = stpcpy(type, "Op");
    *end = '\0';
    *type = (char)toupper((unsigned char)*type);
    return out;
}

/* XProf recognises TensorFlow's operators and tf.data's iterators by their original names. */
static bool is_known_to_xprof(const struct host_op_record *op, const char *name)
{
    const char *colon = strchr(name, ':');

    return is_from(op, "TensorFlow") &&
           (starts_with(name, "Iterator::") || (colon && colon[1] && !strpbrk(colon + 1, ": ")));
}

/*
 * Tags the operator with its step, so that XProf counts it as that step's compute. This is only for
 * a recording without threads, which has no on-CPU time for XProf to count.
 */
static void add_to_step(struct timeline *timeline, struct row *row, const struct record *record,
                        const char *name, uint64_t start_ns)
{
    const struct loop_summary *loop = timeline->main_loop;
    bool looks_like_step =
        !strchr(name, '/') && (starts_with(name, "train") || starts_with(name, "test"));

    if (!loop || loop->loop->thread->pid != record->host_op.pid)
        return;
    if (record->host_op.is_annotation || looks_like_step ||
        recording_has_threads(&timeline->model->recording))
        return;
    size_t step = timeline_step_at(loop, start_ns);
    if (step < loop->steps.count)
        timeline_add_step_id(row, loop, step);
}

static enum thread_row row_kind_of(const struct host_op_record *op)
{
    if (is_from(op, "Python"))
        return ROW_STACKS;
    if (is_from(op, "CUDA"))
        return ROW_CUDA_CALLS;
    return ROW_OPERATORS;
}

void timeline_add_host_op(void *context, const struct thread *thread, const struct record *record)
{
    const struct host_op_record *op = &record->host_op;
    struct period period = {sub_sat(record->time_ns, op->duration_ns), record->time_ns};
    const char *label = op->name ?: "unnamed";
    char buffer[2 * NAME_BYTES + 16];

    if (!timeline_shows(context, period))
        return;
    struct row *row = timeline_thread_row(context, thread, row_kind_of(op));
    const char *name = label;

    if (!is_known_to_xprof(op, label))
        name = op->is_annotation ? "range" : name_for_op_stats(label, buffer);
    row_add_event(row, period, name, label);
    add_to_step(context, row, record, name, period.start_ns);
}
