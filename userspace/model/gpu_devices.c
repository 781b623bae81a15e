// SPDX-License-Identifier: BSD-2-Clause
/* Identifies devices across processes, classifies kernels by name, and sums each device's work. */
#include "model/gpu_devices.h"

#include "base/hash.h"

/*
 * How long a union keeps its periods. If a kernel ran for longer, its earliest part may not be
 * counted.
 */
#define UNION_HISTORY_NS (20 * SECOND)
/* This many recent periods stay exact. Older ones are coarsened, which adds a small error. */
#define EXACT_PERIODS 16384
#define COARSE_SPAN_NS (5 * MILLISECOND)

struct device_alias {
    uint64_t key; /* a pid, and that process's number for the device */
    uint32_t id;
    UT_hash_handle hh;
};

struct kernel_kind {
    const char *key; /* interned */
    enum gpu_work work;
    UT_hash_handle hh;
};

struct kernel_entry {
    const char *key; /* interned */
    struct kernel_total total;
    UT_hash_handle hh;
};

void gpu_devices_deinit(struct gpu_devices *devices)
{
    vector_for_each (device, &devices->all) {
        for (size_t work = 0; work <= ANY_WORK; work++)
            period_set_deinit(&device->unions[work].recent);
        hash_destroy(device->by_kernel, free);
    }
    vector_deinit(&devices->all);
    hash_destroy(devices->aliases, free);
    hash_destroy(devices->kernel_kinds, free);
}

static struct gpu_device *find_device(const struct gpu_devices *devices, uint32_t id)
{
    size_t index = vector_partition(&devices->all, device, device->id < id);

    return index < devices->all.count && devices->all.items[index].id == id
               ? &devices->all.items[index]
               : NULL;
}

static int compare_devices(const void *left, const void *right)
{
    return COMPARE(((const struct gpu_device *)left)->id, ((const struct gpu_device *)right)->id);
}

static struct gpu_device *ensure_device(struct gpu_devices *devices, uint32_t id)
{
    struct gpu_device *device = find_device(devices, id);

    if (device)
        return device;
    vector_push(&devices->all,
                (struct gpu_device){.id = id, .span = {.start_ns = UINT64_MAX, .end_ns = 0}});
    vector_sort(&devices->all, compare_devices);
    return &devices->all.items[vector_partition(&devices->all, other, other->id < id)];
}

/*
 * A device's id is its number in the first process that reported it, unless another device has that
 * id.
 */
static uint32_t choose_id(const struct gpu_devices *devices, const struct gpu_device_record *record)
{
    const struct gpu_device *existing = find_device(devices, record->device);
    uint32_t id = 0;

    vector_for_each (device, &devices->all)
        if (record->uuid && device->properties.uuid == record->uuid)
            return device->id;
    if (!record->uuid || !existing || !existing->properties.uuid)
        return record->device;
    while (find_device(devices, id))
        id++;
    return id < MAX_GPU_DEVICES ? id : record->device;
}

void gpu_devices_set_properties(struct gpu_devices *devices, const struct gpu_device_record *record)
{
    uint32_t id = choose_id(devices, record);

    hash_ensure(devices->aliases, pair_key(record->pid, record->device))->id = id;
    ensure_device(devices, id)->properties = *record;
}

uint32_t gpu_device_id(const struct gpu_devices *devices, uint32_t pid, uint32_t device)
{
    const struct device_alias *alias = hash_find(devices->aliases, pair_key(pid, device));

    return alias ? alias->id : device;
}

/* Fragments of the names that each library gives its kernels, mangled or not. */
static const char *const collective_kernels[] = {
    "nccl",                    /* NCCL and RCCL */
    "oneRankReduce",           /* NCCL, with one rank */
    "mscclKernel",             /* MSCCL */
    "mscclpp",                 /* MSCCL++ */
    "deep_ep",                 /* DeepEP */
    "nvshmem",                 /* NVSHMEM */
    "one_shot_all_reduce",     /* PyTorch's symmetric memory */
    "two_shot_all_reduce",     /* PyTorch's symmetric memory */
    "multimem_all_",           /* PyTorch's symmetric memory */
    "cross_device_reduce",     /* vLLM and SGLang */
    "allreduce_fusion_kernel", /* TensorRT-LLM and FlashInfer */
    "userbuffers_",            /* Transformer Engine */
};

enum gpu_work gpu_work_of(struct gpu_devices *devices, enum gpu_op_kind kind, const char *name)
{
    if (kind != GPU_KERNEL)
        return WORK_COPY;
    struct kernel_kind *known = hash_ensure(devices->kernel_kinds, name);

    for (size_t i = 0; !known->work && name && i < ARRAY_LENGTH(collective_kernels); i++)
        if (strstr(name, collective_kernels[i]))
            known->work = WORK_COLLECTIVE;
    known->work = known->work ?: WORK_COMPUTE;
    return known->work;
}

static void add_to_union(struct running_union *all, struct period period)
{
    struct period_set *recent = &all->recent;

    all->total_ns += period_set_add(
        recent,
        period_clip(period, (struct period){.start_ns = all->forgotten_ns, .end_ns = UINT64_MAX}));
    if (++all->fine_periods >= (size_t)2 * EXACT_PERIODS && recent->periods.count > EXACT_PERIODS) {
        uint64_t until_ns = (vector_last(&recent->periods) - EXACT_PERIODS)->end_ns;

        period_set_coarsen(recent, (struct period){.start_ns = all->coarse_ns, .end_ns = until_ns},
                           COARSE_SPAN_NS);
        all->coarse_ns = until_ns;
        all->fine_periods = EXACT_PERIODS;
    }
    if (recent->periods.count &&
        recent->periods.items[0].end_ns + 2 * UNION_HISTORY_NS < period.end_ns) {
        size_t old = period_set_seek(recent, period.end_ns - UNION_HISTORY_NS);

        all->forgotten_ns = recent->periods.items[old - 1].end_ns;
        vector_remove(&recent->periods, 0, old);
    }
}

static void count_kernel(struct gpu_device *device, const char *name, uint64_t length_ns)
{
    struct kernel_total *total = &hash_ensure(device->by_kernel, name)->total;

    total->name = name;
    total->count++;
    total->total_ns += length_ns;
    device->kernels++;
    device->kernel_ns += length_ns;
}

void gpu_devices_add_op(struct gpu_devices *devices, const struct gpu_op *op)
{
    struct gpu_device *device = ensure_device(devices, op->record->device);

    if (op->record->kind == GPU_KERNEL) {
        count_kernel(device, op->record->name, period_length(op->period));
    } else if (op->record->kind == GPU_MEMSET) {
        device->memsets++;
    } else {
        device->copies++;
        device->copy_bytes += op->record->bytes;
        device->pageable_bytes += is_pageable_copy(op->record) ? op->record->bytes : 0;
    }
    device->span.start_ns = min_u64(device->span.start_ns, op->period.start_ns);
    device->span.end_ns = max_u64(device->span.end_ns, op->period.end_ns);
    for (unsigned kinds = 1; kinds <= ANY_WORK; kinds++)
        if (kinds & op->work)
            add_to_union(&device->unions[kinds], op->period);
}

size_t gpu_device_top_kernels(const struct gpu_device *device, struct kernel_total *top,
                              size_t wanted)
{
    size_t count = 0;

    hash_for_each (entry, device->by_kernel) {
        size_t index = count;

        if (count < wanted)
            count++;
        for (; index && top[index - 1].total_ns < entry->total.total_ns; index--)
            if (index < wanted)
                top[index] = top[index - 1];
        if (index < wanted)
            top[index] = entry->total;
    }
    return count;
}
