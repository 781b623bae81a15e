// SPDX-License-Identifier: BSD-2-Clause
/* How the CUPTI double turns what the driver does into records. */
#pragma once

#include "release.h"

/* What the client has asked for. */
extern struct activity {
    bool is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
    bool runtime_is_off[CUPTI_RUNTIME_TRACE_CBID_SIZE];
    bool driver_is_off[CUPTI_DRIVER_TRACE_CBID_SIZE];
    bool has_system_ids;
    void (*on_fatal_error)(void);
} activity;

/* NULL selects the default, which is the wall clock. */
void activity_set_clock(CUpti_TimestampCallbackFunc clock);
uint64_t activity_timestamp(void);

void activity_record_call(const struct double_call *call);
void activity_record_devices(void);
void activity_record_memory(const struct double_allocation *allocation, bool is_release);
void activity_record_stall(uint32_t overhead_kind, uint64_t start_ns, uint64_t end_ns);

bool activity_device_is_idle(void);
