// SPDX-License-Identifier: BSD-2-Clause
/* Adds GPU kernels, copies and CUDA calls to a timeline, under the names that XProf expects. */
#include "export/timeline/timeline_gpu.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "export/timeline/timeline_steps.h"
#include "symbols/demangle.h"

#define MAX_CUSTOM_PLANE_ID 199
#define MAX_OP_NAME_BYTES 160

struct kernel_name {
    const char *key; /* the model's interned symbol */
    char *demangled;
    char *brief;
    UT_hash_handle hh;
};

/* XProf recognises transfers by these exact prefixes. Any other spelling would count as compute. */
static const char *const transfer_names[] = {
    [GPU_MEMSET] = "Memset",
    [GPU_COPY_TO_DEVICE] = "MemcpyHToD",
    [GPU_COPY_TO_HOST] = "MemcpyDToH",
    [GPU_COPY_ON_DEVICE] = "MemcpyDToD",
    [GPU_COPY_TO_PEER] = "MemcpyDToD (peer)",
    [GPU_COPY_ON_HOST] = "MemcpyHToH",
};

static void kernel_name_destroy(struct kernel_name *name)
{
    free(name->demangled);
    free(name->brief);
    free(name);
}

void timeline_free_kernel_names(struct timeline *timeline)
{
    hash_destroy(timeline->kernel_names, kernel_name_destroy);
}

static void describe_device(struct plane *plane, const struct gpu_device_record *properties)
{
    plane_add_text(plane, STAT_VENDOR, "Nvidia");
    if (!properties->name)
        return;
    plane_add_text(plane, STAT_DEVICE_NAME, properties->name);
    plane_add_number(plane, STAT_COMPUTE_MAJOR, properties->compute_major);
    plane_add_number(plane, STAT_COMPUTE_MINOR, properties->compute_minor);
    plane_add_number(plane, STAT_CLOCK_RATE, properties->clock_khz);
    plane_add_number(plane, STAT_CORE_COUNT, properties->multiprocessors);
    plane_add_number(plane, STAT_MEMORY_SIZE, properties->memory_bytes);
    plane_add_number(plane, STAT_MEMORY_BANDWIDTH, properties->bandwidth_bytes_per_s);
}

static const struct loop_summary *loop_on_device(const struct summary *summary, uint32_t device)
{
    vector_for_each (loop, &summary->loops)
        if (loop->devices & (UINT64_C(1) << (device % 64)))
            return loop;
    return NULL;
}

void timeline_add_gpu_planes(struct timeline *timeline)
{
    vector_for_each (device, &timeline->summary->model->gpu.devices.all) {
        struct gpu_plane gpu = {
            .device = device->id,
            .loop = loop_on_device(timeline->summary, device->id),
        };
        const struct loop_summary *main_loop = timeline->main_loop;

        if (!gpu_device_was_used(device))
            continue;
        /*
         * If any GPU plane exists, XProf reads steps only from GPU planes. So a device gets a GPU
         * plane only if it ran kernels and can supply steps: the main loop used a GPU, and some
         * loop used this device. Without a main loop, kernels are enough. Other devices get custom
         * planes.
         */
        bool has_steps = main_loop && main_loop->devices && gpu.loop;

        if (device->kernels && (!main_loop || has_steps)) {
            gpu.plane = plane_set_add(&timeline->plane_set, device->id,
                                      format_string("/device:GPU:%u", device->id));
        } else {
            gpu.plane = plane_set_add(&timeline->plane_set,
                                      (int64_t)min_u64(device->id + 1, MAX_CUSTOM_PLANE_ID),
                                      format_string("/device:CUSTOM:GPU %u", device->id));
            gpu.loop = NULL;
        }
        describe_device(gpu.plane, &device->properties);
        vector_push(&timeline->gpus, gpu);
    }
}

void timeline_add_gpu_call(void *context, const struct gpu_call *call,
                           const struct gpu_call_record *record)
{
    if (!timeline_shows(context, call->period))
        return;
    struct row *row = timeline_thread_row(context, call->thread, ROW_CUDA_CALLS);

    row_add_event(row, call->period, "CUDA call", call->name);
    row_add_number(row, STAT_CORRELATION, record->correlation);
    if (record->kind == GPU_CALL_LAUNCH)
        row_add_flow(row, FLOW_SOURCE, FLOW_LAUNCH, pair_key(record->pid, record->correlation));
}

/* XProf's Op Stats page lists only names of the form NAME:Type, in a limited character set. */
static void add_op_name(struct row *row, const char *name, const char *type)
{
    char op[MAX_OP_NAME_BYTES + sizeof(":Collective")] = "op_";
    size_t length = isalpha((unsigned char)*name) ? 0 : strlen(op);

    for (; *name && length < MAX_OP_NAME_BYTES; name++) {
        if (starts_with(name, "::"))
            name++;
        if (*name == ':')
            op[length++] = '.';
        else if (isalnum((unsigned char)*name) || strchr("./-", *name))
            op[length++] = *name;
        else
            op[length++] = '_';
    }
    snprintf(op + length, sizeof(op) - length, ":%s", type);
    row_add_text(row, STAT_OP, op);
}

static void add_kernel(struct timeline *timeline, struct row *row, const struct gpu_op *op)
{
    const struct gpu_op_record *kernel = op->record;
    struct kernel_name *name = hash_ensure(timeline->kernel_names, kernel->name);
    bool is_collective = op->work == WORK_COLLECTIVE;
    char details[192];

    if (!name->demangled)
        name->demangled = demangle(kernel->name ?: "unnamed kernel");
    if (!name->brief)
        name->brief = short_kernel_name(name->demangled);
    snprintf(details, sizeof(details),
             "regs:%u static_shared:%u dynamic_shared:%u grid:%u,%u,%u block:%u,%u,%u",
             kernel->registers, kernel->static_shared_bytes, kernel->dynamic_shared_bytes,
             kernel->grid_x, kernel->grid_y, kernel->grid_z, kernel->block_x, kernel->block_y,
             kernel->block_z);
    /* XProf recognises a collective by the prefix "nccl", so drop the return type before it. */
    row_add_event(
        row, op->period,
        name->demangled + (starts_with(name->demangled, "void nccl") ? strlen("void ") : 0), NULL);
    row_add_text(row, STAT_KERNEL_DETAILS, details);
    add_op_name(row, op->launch.operator_name ?: name->brief,
                is_collective ? "Collective" : "Kernel");
}

static const char *memory_name(uint32_t kind)
{
    static const char *const names[] = {"unknown", "pageable", "pinned", "device", "managed"};

    return names[kind < ARRAY_LENGTH(names) ? kind : MEMORY_UNKNOWN];
}

static void add_transfer(struct row *row, const struct gpu_op *op)
{
    const struct gpu_op_record *transfer = op->record;
    const char *name =
        transfer->kind < ARRAY_LENGTH(transfer_names) ? transfer_names[transfer->kind] : "Memcpy";
    char details[96];

    if (transfer->kind == GPU_MEMSET)
        snprintf(details, sizeof(details), "size:%" PRIu64, transfer->bytes);
    else
        snprintf(details, sizeof(details), "kind_src:%s kind_dst:%s size:%" PRIu64,
                 memory_name(transfer->from_memory), memory_name(transfer->to_memory),
                 transfer->bytes);
    row_add_event(row, op->period, name, NULL);
    row_add_text(row, STAT_COPY_DETAILS, details);
    add_op_name(row, op->launch.operator_name ?: name, "Copy");
}

void timeline_add_gpu_op(void *context, const struct gpu_op *op)
{
    struct timeline *timeline = context;
    const struct gpu_op_record *record = op->record;
    size_t index = vector_partition(&timeline->gpus, gpu, gpu->device < record->device);
    uint64_t launch_ns = op->launch.thread ? op->launch.period.start_ns : op->period.start_ns;

    /* Filter by launch time, if known, so that a step shown in detail has exactly its own work. */
    if (index == timeline->gpus.count ||
        !timeline_shows(timeline, (struct period){launch_ns, launch_ns}))
        return;
    const struct gpu_plane *gpu = &timeline->gpus.items[index];
    struct row *row = timeline_numbered_row(timeline, gpu->plane, "Stream", record->stream);

    if (record->kind == GPU_KERNEL)
        add_kernel(timeline, row, op);
    else
        add_transfer(row, op);
    row_add_number(row, STAT_CORRELATION, record->correlation);
    if (!op->launch.thread)
        return;
    row_add_text(row, STAT_LAUNCHED_BY, timeline_thread_label(timeline, op->launch.thread));
    row_add_flow(row, FLOW_TARGET, FLOW_LAUNCH, pair_key(record->pid, record->correlation));

    if (!gpu->loop || gpu->loop->loop->thread->pid != record->pid)
        return;
    size_t step = timeline_step_at(gpu->loop, op->launch.period.start_ns);
    if (step < gpu->loop->steps.count)
        timeline_add_step_id(row, gpu->loop, step);
}
