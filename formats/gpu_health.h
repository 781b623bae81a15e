// SPDX-License-Identifier: BSD-2-Clause
/*
 * How stallplane-nvml talks to its parent, over a SOCK_SEQPACKET socket on its standard input. It
 * loads NVML once it is sent a byte, then sends one reading of each GPU every second, and one more
 * for each Xid error. It exits when the socket closes, even if NVML is stuck.
 */
#pragma once

#include <stdint.h>

#define NVML_HELPER "stallplane-nvml"
#define MAX_GPU_PROCESSES 16

/* Figures are 0 where the GPU does not give them. `known` covers those that can truly be 0. */
struct gpu_reading {
    uint64_t uncorrected_errors; /* these two since the driver was loaded */
    uint64_t link_errors;        /* replays and recoveries, on PCIe and NVLink */
    uint32_t index;              /* as nvidia-smi numbers it */
    uint32_t known;              /* enum gpu_figure */
    uint32_t clock_mhz;
    uint32_t max_clock_mhz;
    uint32_t throttles; /* enum gpu_throttle: at any notable time since the last reading */
    uint32_t busy_percent;
    uint32_t power_w;
    uint32_t power_limit_w;
    uint32_t temperature_c;
    uint32_t faults; /* enum gpu_fault */
    uint32_t pcie_generation;
    uint32_t max_pcie_generation;
    uint32_t pcie_width;
    uint32_t max_pcie_width;
    uint32_t xid; /* if not 0, the message has only this, the index and the UUID */
    uint32_t process_count;
    uint32_t pids[MAX_GPU_PROCESSES];
    char uuid[96];
};
_Static_assert(sizeof(struct gpu_reading) == 240, "shared layout");
