// SPDX-License-Identifier: BSD-2-Clause
/* What each GPU did over the whole recording, for all processes together. */
#pragma once

#include "model/observer.h"
#include "model/period_set.h"

#define MAX_GPU_DEVICES 256

/* Measures the union of periods that arrive nearly in order, in bounded memory. */
struct running_union {
    uint64_t total_ns;
    struct period_set recent;
    uint64_t forgotten_ns; /* periods up to this time have been dropped from `recent` */
    uint64_t coarse_ns;    /* before this time, `recent` is accurate only to COARSE_SPAN_NS */
    size_t fine_periods;   /* about how many periods have not been coarsened */
};

struct kernel_total {
    const char *name; /* mangled; NULL if it had none */
    uint64_t count;
    uint64_t total_ns;
};

struct gpu_device {
    uint32_t id;
    struct gpu_device_record properties; /* zeroed if no record described the device */
    uint64_t kernels;
    uint64_t kernel_ns; /* overlapping kernels are each counted */
    uint64_t copies;
    uint64_t copy_bytes;
    uint64_t pageable_bytes; /* copied to or from pageable host memory */
    uint64_t memsets;
    struct period span;                        /* from its first work to its last */
    struct running_union unions[ANY_WORK + 1]; /* indexed by a mask of enum gpu_work */
    struct kernel_entry *by_kernel;
};

struct gpu_devices {
    VECTOR(struct gpu_device) all; /* sorted by id */
    struct device_alias *aliases;  /* see gpu_device_id */
    struct kernel_kind *kernel_kinds;
};

void gpu_devices_deinit(struct gpu_devices *devices);

/* The record's strings must last as long as the devices. */
void gpu_devices_set_properties(struct gpu_devices *devices,
                                const struct gpu_device_record *record);

/* Maps a process's device number to the model's id. Ranks that each see one GPU all number it 0. */
uint32_t gpu_device_id(const struct gpu_devices *devices, uint32_t pid, uint32_t device);

void gpu_devices_add_op(struct gpu_devices *devices, const struct gpu_op *op);

/* Classifies an operation as compute, collective or copy. `name` must be interned. */
enum gpu_work gpu_work_of(struct gpu_devices *devices, enum gpu_op_kind kind, const char *name);

static inline bool is_pageable_copy(const struct gpu_op_record *op)
{
    return (op->kind == GPU_COPY_TO_DEVICE && op->from_memory == MEMORY_PAGEABLE) ||
           (op->kind == GPU_COPY_TO_HOST && op->to_memory == MEMORY_PAGEABLE);
}

static inline bool gpu_device_was_used(const struct gpu_device *device)
{
    return device->kernels || device->copies || device->memsets;
}

/* How long any of the kinds of work in the mask `work` was running. */
static inline uint64_t gpu_device_time_ns(const struct gpu_device *device, unsigned work)
{
    return device->unions[work].total_ns;
}

/* How long this kind of work overlapped with compute. */
static inline uint64_t gpu_device_overlap_ns(const struct gpu_device *device, enum gpu_work work)
{
    return sub_sat(gpu_device_time_ns(device, work) + gpu_device_time_ns(device, WORK_COMPUTE),
                   gpu_device_time_ns(device, work | WORK_COMPUTE));
}

/* Fills `top` with up to `wanted` kernels, longest total time first. Returns their number. */
size_t gpu_device_top_kernels(const struct gpu_device *device, struct kernel_total *top,
                              size_t wanted);
