// SPDX-License-Identifier: BSD-2-Clause
/* Compiles only if our declarations of NVML agree with NVIDIA's header. */
#include <nvml.h>
#include <stddef.h>

#include "nvml/nvml_abi.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field));                             \
    SAME(sizeof(((struct ours *)0)->field), sizeof(((theirs *)0)->their_field))

SAME(NVML_OK, NVML_SUCCESS);
SAME(NVML_GPU_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(SM_CLOCK, NVML_CLOCK_SM);
SAME(DIE_SENSOR, NVML_TEMPERATURE_GPU);
SAME(XID_EVENTS, nvmlEventTypeXidCriticalError);
SAME(VALUE_U32, NVML_VALUE_TYPE_UNSIGNED_INT);

SAME(REASON_CLOCK_SETTING, nvmlClocksEventReasonApplicationsClocksSetting);
SAME(REASON_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
SAME(REASON_HARDWARE, nvmlClocksThrottleReasonHwSlowdown);
SAME(REASON_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
SAME(REASON_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(REASON_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

SAME(FIELD_UNCORRECTED_ERRORS, NVML_FI_DEV_ECC_DBE_VOL_TOTAL);
SAME(FIELD_RETIREMENT_PENDING, NVML_FI_DEV_RETIRED_PENDING);
SAME(FIELD_NVLINK_REPLAYS, NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL);
SAME(FIELD_NVLINK_RECOVERIES, NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL);
SAME(FIELD_POWER_CAP_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP);
SAME(FIELD_PCIE_REPLAYS, NVML_FI_DEV_PCIE_REPLAY_COUNTER);
SAME(FIELD_REMAP_PENDING, NVML_FI_DEV_REMAPPED_PENDING);
SAME(FIELD_REMAP_FAILED, NVML_FI_DEV_REMAPPED_FAILURE);
SAME(FIELD_SOFTWARE_THERMAL_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN);
SAME(FIELD_HARDWARE_THERMAL_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN);
SAME(FIELD_POWER_BRAKE_NS, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN);

SAME(sizeof(struct nvml_field), sizeof(nvmlFieldValue_t));
SAME_FIELD(nvml_field, id, nvmlFieldValue_t, fieldId);
SAME_FIELD(nvml_field, type, nvmlFieldValue_t, valueType);
SAME_FIELD(nvml_field, result, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(nvml_field, value, nvmlFieldValue_t, value);
SAME(sizeof(struct nvml_event), sizeof(nvmlEventData_t));
SAME(offsetof(struct nvml_event, device), offsetof(nvmlEventData_t, device));
SAME_FIELD(nvml_event, xid, nvmlEventData_t, eventData);
SAME(sizeof(struct nvml_process), sizeof(nvmlProcessInfo_t));
SAME_FIELD(nvml_process, pid, nvmlProcessInfo_t, pid);
SAME(sizeof(struct nvml_utilization), sizeof(nvmlUtilization_t));
SAME_FIELD(nvml_utilization, gpu_percent, nvmlUtilization_t, gpu);
