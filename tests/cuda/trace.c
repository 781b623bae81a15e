// SPDX-License-Identifier: BSD-2-Clause
#include "trace.h"

#include <err.h>
#include <jansson.h>
#include <zlib.h>

#include "base/hash.h"
#include "base/text.h"

#define ORPHANS_TID INT64_MIN /* plays the work whose launch the trace lacks */

struct work {
    int64_t key; /* correlation id */
    VECTOR(struct double_op) ops;
    bool has_call;
    UT_hash_handle hh;
};

static size_t read_compressed(void *buffer, size_t size, void *file)
{
    return (size_t)gzread(file, buffer, (unsigned)size);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* Older traces write ids as strings. */
static int64_t number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_string(value) ? strtoll(json_string_value(value), NULL, 10)
                                 : (int64_t)json_number_value(value);
}

/* A `double` cannot hold an epoch time in nanoseconds, so the fraction is converted separately. */
static uint64_t nanoseconds_at(const json_t *object, const char *key)
{
    double microseconds = json_number_value(json_object_get(object, key));
    uint64_t whole = (uint64_t)microseconds;

    return whole * 1000 + (uint64_t)((microseconds - (double)whole) * 1000 + 0.5);
}

static bool is_either(const char *category, const char *old_name, const char *new_name)
{
    return strcmp(category, old_name) == 0 || strcmp(category, new_name) == 0;
}

static CUpti_ActivityMemoryKind memory_named(const char *text)
{
    if (text && starts_with(text, "Pageable"))
        return CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    return text && starts_with(text, "Pinned") ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                               : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

/* "Memcpy HtoD (Pageable -> Device)" */
static void read_copy(struct double_op *op)
{
    const char *from = strchr(op->name, '('), *to = strstr(op->name, "-> ");

    op->direction = strstr(op->name, "HtoD")   ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                    : strstr(op->name, "DtoH") ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                                               : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
    op->from = memory_named(from ? from + 1 : NULL);
    op->to = memory_named(to ? to + 3 : NULL);
}

static struct double_op read_op(const json_t *event, CUpti_ActivityKind kind)
{
    const json_t *args = json_object_get(event, "args");
    struct double_op op = {
        .kind = kind,
        .device = (uint32_t)number_at(args, "device"),
        .stream = (uint32_t)number_at(args, "stream"),
        .start_ns = nanoseconds_at(event, "ts"),
        .duration_ns = nanoseconds_at(event, "dur"),
        .name = text_at(event, "name"),
        .registers = (uint16_t)number_at(args, "registers per thread"),
        .shared_bytes = (int32_t)number_at(args, "shared memory"),
        .bytes = (uint64_t)number_at(args, "bytes"),
    };

    for (size_t axis = 0; axis < 3; axis++) {
        op.grid[axis] =
            (int32_t)json_integer_value(json_array_get(json_object_get(args, "grid"), axis));
        op.block[axis] =
            (int32_t)json_integer_value(json_array_get(json_object_get(args, "block"), axis));
    }
    if (kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        read_copy(&op);
    return op;
}

static void add_action(struct trace *trace, int64_t tid, struct action action)
{
    size_t i = 0;

    while (i < trace->threads.count && trace->threads.items[i].tid != tid)
        i++;
    if (i == trace->threads.count)
        vector_push(&trace->threads, (struct trace_thread){.tid = tid});
    vector_push(&trace->threads.items[i].actions, action);
    if (action.time_ns < trace->origin_ns)
        trace->origin_ns = action.time_ns;
}

static CUpti_ActivityKind op_kind_of(const char *category)
{
    if (is_either(category, "Kernel", "kernel"))
        return CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (is_either(category, "Memcpy", "gpu_memcpy"))
        return CUPTI_ACTIVITY_KIND_MEMCPY;
    return is_either(category, "Memset", "gpu_memset") ? CUPTI_ACTIVITY_KIND_MEMSET
                                                       : CUPTI_ACTIVITY_KIND_INVALID;
}

static void read_event(struct trace *trace, struct work **works, const json_t *event)
{
    const char *category = text_at(event, "cat"), *name = text_at(event, "name");
    const json_t *args = json_object_get(event, "args");
    int64_t tid = number_at(event, "tid"), correlation = number_at(args, "correlation");
    uint64_t start_ns = nanoseconds_at(event, "ts"),
             end_ns = start_ns + nanoseconds_at(event, "dur");
    uint32_t id = (uint32_t)number_at(args, "cbid");

    if (op_kind_of(category)) {
        struct work *work = hash_ensure(*works, correlation);

        vector_push(&work->ops, read_op(event, op_kind_of(category)));
    } else if (is_either(category, "Runtime", "cuda_runtime") &&
               id < CUPTI_RUNTIME_TRACE_CBID_SIZE) {
        add_action(trace, tid, (struct action){CALL, start_ns, end_ns, name, id, 0, correlation});
    } else if (strcmp(category, "cuda_driver") == 0 && id < CUPTI_DRIVER_TRACE_CBID_SIZE) {
        add_action(trace, tid, (struct action){CALL, start_ns, end_ns, name, 0, id, correlation});
    } else if (is_either(category, "Operator", "user_annotation") && end_ns > start_ns &&
               (starts_with(name, "ProfilerStep#") || starts_with(name, "enumerate(DataLoader)"))) {
        add_action(trace, tid, (struct action){RANGE_PUSH, start_ns, end_ns, name});
        add_action(trace, tid, (struct action){RANGE_POP, end_ns, end_ns, name});
    }
}

static void attach_work(struct trace *trace, struct work *works)
{
    vector_for_each (thread, &trace->threads) {
        vector_for_each (action, &thread->actions) {
            struct work *work = action->kind == CALL ? hash_find(works, action->correlation) : NULL;

            if (!work || work->has_call)
                continue;
            work->has_call = true;
            action->ops = work->ops.items;
            action->op_count = work->ops.count;
        }
    }
    hash_for_each (work, works)
        for (size_t i = 0; !work->has_call && i < work->ops.count; i++)
            add_action(trace, ORPHANS_TID,
                       (struct action){CALL, work->ops.items[i].start_ns,
                                       work->ops.items[i].start_ns, .ops = &work->ops.items[i],
                                       .op_count = 1});
}

static int compare_actions(const void *left, const void *right)
{
    const struct action *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(a->time_ns, b->time_ns);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return COMPARE(b->end_ns, a->end_ns);
}

void trace_load(const char *path, struct trace *trace)
{
    gzFile file = gzopen(path, "rb");
    struct work *works = NULL;
    json_error_t problem;

    if (!file)
        err(1, "%s", path);
    json_t *root = json_load_callback(read_compressed, file, 0, &problem);
    gzclose(file);
    if (!root)
        errx(1, "%s: byte %d: %s", path, problem.position, problem.text);

    const json_t *events = json_object_get(root, "traceEvents");
    *trace = (struct trace){.origin_ns = UINT64_MAX};
    trace->device_name = json_string_value(
        json_object_get(json_array_get(json_object_get(root, "deviceProperties"), 0), "name"));
    for (size_t i = 0; i < json_array_size(events); i++)
        if (strcmp(text_at(json_array_get(events, i), "ph"), "X") == 0)
            read_event(trace, &works, json_array_get(events, i));
    attach_work(trace, works);
    if (!trace->threads.count)
        errx(1, "%s: no steps or CUDA activity: is it a torch.profiler trace?", path);
    vector_for_each (thread, &trace->threads)
        vector_sort(&thread->actions, compare_actions);
}
