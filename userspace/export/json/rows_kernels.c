// SPDX-License-Identifier: BSD-2-Clause
/* Reads a capture again to sum its GPU kernels. */
#include "export/json/rows_kernels.h"

#include "base/hash.h"
#include "symbols/demangle.h"

struct kernel_key {
    uint32_t pid;
    uint32_t device;
    const char *name; /* interned */
};

struct kernel_entry {
    struct kernel_key key;
    struct kernel_sum sum;
    UT_hash_handle hh;
};

/* Two mangled names can demangle to the same name, and their kernels must then share a row. */
struct demangled_name {
    const char *key; /* mangled, and interned by the model */
    const char *name;
    UT_hash_handle hh;
};

struct reading {
    const struct summary *summary;
    struct kernel_entry *entries;
    struct demangled_name *demangled_names;
    struct string_pool names;
};

static bool is_in_chosen_steps(const struct summary *summary, const struct gpu_op *op)
{
    if (!summary->picks_steps)
        return true;
    vector_for_each (loop, &summary->loops)
        if (op->launch.thread && loop->loop->thread->pid == op->record->pid &&
            loop_summary_step_at(loop, op->launch.period.start_ns) < loop->steps.count)
            return true;
    return false;
}

static const char *demangle_cached(struct reading *reading, const char *mangled)
{
    struct demangled_name *known = hash_ensure(reading->demangled_names, mangled);

    if (mangled && !known->name) {
        AUTO_FREE char *name = demangle(mangled);

        known->name = intern(&reading->names, name);
    }
    return known->name;
}

static void add_op(void *context, const struct gpu_op *op)
{
    struct reading *reading = context;
    const struct gpu_op_record *record = op->record;

    if (record->kind != GPU_KERNEL || !is_in_chosen_steps(reading->summary, op))
        return;
    struct kernel_key key = {
        .pid = record->pid,
        .device = record->device,
        .name = demangle_cached(reading, record->name),
    };
    struct kernel_sum *sum = &hash_ensure(reading->entries, key)->sum;
    uint64_t length_ns = period_length(op->period);

    if (!sum->count)
        *sum = (struct kernel_sum){.pid = key.pid,
                                   .device = key.device,
                                   .name = key.name,
                                   .first_start_ns = UINT64_MAX,
                                   .shortest_ns = UINT64_MAX};
    sum->first_start_ns = min_u64(sum->first_start_ns, op->period.start_ns);
    sum->count++;
    sum->total_ns += length_ns;
    sum->shortest_ns = min_u64(sum->shortest_ns, length_ns);
    sum->longest_ns = max_u64(sum->longest_ns, length_ns);
}

static void push_record(void *model, const struct record *record)
{
    model_push(model, record);
}

struct error *sum_kernels(const struct summary *summary, struct capture_reader *reader,
                          kernel_sum_sink *sink, void *context)
{
    struct reading reading = {.summary = summary};
    struct model model;

    if (!summary->model->gpu.devices.all.count)
        return NULL;
    model_init(&model, &(struct observer){.context = &reading, .gpu_op = add_op});
    struct error *error = capture_read(reader, push_record, &model);

    model_finish(&model);
    hash_for_each (entry, reading.entries)
        if (!error)
            sink(context, &entry->sum);
    hash_destroy(reading.entries, free);
    hash_destroy(reading.demangled_names, free);
    string_pool_deinit(&reading.names);
    model_deinit(&model);
    return error;
}
