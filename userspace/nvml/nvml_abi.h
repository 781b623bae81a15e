// SPDX-License-Identifier: BSD-2-Clause
/* The subset of NVML's interface that we use. tests/cuda/nvml_check.c verifies it. */
#pragma once

#include <stdint.h>

enum {
    NVML_OK = 0,
    NVML_GPU_LOST = 15,
    SM_CLOCK = 1,
    DIE_SENSOR = 0,
    XID_EVENTS = 8,
};

enum nvml_reason {
    REASON_CLOCK_SETTING = 0x2,
    REASON_POWER_CAP = 0x4,
    REASON_HARDWARE = 0x8,
    REASON_SOFTWARE_THERMAL = 0x20,
    REASON_HARDWARE_THERMAL = 0x40,
    REASON_POWER_BRAKE = 0x80,
};

enum nvml_field_id {
    FIELD_UNCORRECTED_ERRORS = 4,
    FIELD_RETIREMENT_PENDING = 31,
    FIELD_NVLINK_REPLAYS = 52,
    FIELD_NVLINK_RECOVERIES = 59,
    FIELD_POWER_CAP_NS = 74,
    FIELD_PCIE_REPLAYS = 94,
    FIELD_REMAP_PENDING = 144,
    FIELD_REMAP_FAILED = 145,
    FIELD_SOFTWARE_THERMAL_NS = 269,
    FIELD_HARDWARE_THERMAL_NS = 270,
    FIELD_POWER_BRAKE_NS = 271,
};

enum nvml_value_type {
    VALUE_U32 = 1,
};

struct nvml_field {
    uint32_t id;
    uint32_t scope;
    int64_t unused[2];
    uint32_t type;
    int32_t result;
    union {
        uint32_t u32;
        uint64_t u64;
    } value;
};

struct nvml_event {
    void *device;
    uint64_t type;
    uint64_t xid;
    uint32_t unused[2];
};

struct nvml_process {
    uint32_t pid;
    uint64_t memory_bytes;
    uint32_t unused[2];
};

struct nvml_utilization {
    uint32_t gpu_percent;
    uint32_t memory_percent;
};
