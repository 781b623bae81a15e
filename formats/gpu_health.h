// SPDX-License-Identifier: BSD-2-Clause
/*
 * The protocol between stallplane-nvml and its parent, over a SOCK_SEQPACKET socket on the helper's
 * standard input. After receiving one byte, the helper loads NVML. It then sends one reading per
 * GPU every second, and an extra reading for each Xid error. It exits when the socket closes, even
 * if NVML is stuck.
 */
#pragma once

#include <stdint.h>

#define NVML_HELPER "stallplane-nvml"
#define MAX_GPU_PROCESSES 16

/*
 * A field is 0 if the GPU does not report it. Where 0 is also a valid value, a bit in `known` says
 * whether the field was read.
 */
struct gpu_reading {
    uint64_t uncorrected_errors; /* memory errors since the driver was loaded */
    uint64_t link_errors;        /* PCIe and NVLink replays and recoveries in the same period */
    uint32_t index;              /* the GPU's number in nvidia-smi */
    uint32_t known;              /* bits of enum gpu_figure */
    uint32_t clock_mhz;
    uint32_t max_clock_mhz;
    /* Bits of enum gpu_throttle: active now, or for at least 100 ms since the last reading. */
    uint32_t throttles;
    uint32_t busy_percent;
    uint32_t power_w;
    uint32_t power_limit_w;
    uint32_t temperature_c;
    uint32_t faults; /* bits of enum gpu_fault */
    uint32_t pcie_generation;
    uint32_t max_pcie_generation;
    uint32_t pcie_width;
    uint32_t max_pcie_width;
    uint32_t xid; /* a driver error code; if not 0, only xid, index and uuid are valid */
    uint32_t process_count;
    uint32_t pids[MAX_GPU_PROCESSES];
    char uuid[96];
};
_Static_assert(sizeof(struct gpu_reading) == 240, "shared layout");
