// SPDX-License-Identifier: BSD-2-Clause
/*
 * An NVML double with two GPUs, of which the first is busy. DOUBLE_NVML may hold any of these
 * words, which affect the first GPU: hot, narrow, shared, errors, xid, lost. With `stuck`, NVML
 * never answers. With `old`, only the oldest functions answer.
 */
#include <nvml.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES 2

struct nvmlDevice_st {
    unsigned readings;
};

static struct nvmlDevice_st devices[DEVICES];

static bool has(const char *word)
{
    return strstr(getenv("DOUBLE_NVML") ?: "", word) != NULL;
}

static bool suffers(nvmlDevice_t device, const char *word)
{
    return device == devices && has(word);
}

static nvmlReturn_t answer(nvmlDevice_t device, unsigned *out, unsigned value)
{
    *out = value;
    return suffers(device, "lost") ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void)
{
    while (has("stuck"))
        pause();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount)
{
    return answer(NULL, deviceCount, DEVICES);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    *device = &devices[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    snprintf(uuid, length, "GPU-646f7562-6c65-%02tx00-0000-000000000000", device - devices);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    return answer(device, clock, type == NVML_CLOCK_SM ? 1500 : 800);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    return answer(device, clock, type != NVML_CLOCK_SM ? 800 : suffers(device, "hot") ? 600 : 1500);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
                                      unsigned *temp)
{
    return answer(device, temp, suffers(device, "hot") ? 92 : 60);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power)
{
    return answer(device, power, 250000);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *maxLinkWidth)
{
    return answer(device, maxLinkWidth, 16);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *currLinkWidth)
{
    return answer(device, currLinkWidth, suffers(device, "narrow") ? 4 : 16);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *clocksEventReasons)
{
    *clocksEventReasons = suffers(device, "hot") ? nvmlClocksEventReasonSwThermalSlowdown : 0;
    return suffers(device, "lost") ? NVML_ERROR_GPU_IS_LOST
           : has("old")            ? NVML_ERROR_NOT_SUPPORTED
                                   : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    return answer(device, &utilization->gpu, device == devices ? 100 : 0);
}

/* The ids are of another PID namespace, as they are in a container. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos)
{
    *infoCount = (device == devices) + suffers(device, "shared");
    for (unsigned i = 0; i < *infoCount; i++)
        infos[i] = (nvmlProcessInfo_t){.pid = 5000000 + i};
    return has("old") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
                                      nvmlFieldValue_t *values)
{
    device->readings++;
    for (nvmlFieldValue_t *field = values; field < values + valuesCount; field++) {
        bool is_count = field->fieldId == NVML_FI_DEV_ECC_DBE_VOL_TOTAL ||
                        field->fieldId == NVML_FI_DEV_PCIE_REPLAY_COUNTER;

        field->nvmlReturn = is_count && !has("old") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        /* Errors from before the recording are not the job's. */
        field->value.ullVal = 7 + (suffers(device, "errors") && device->readings > 1);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = (nvmlEventSet_t)devices;
    return has("old") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set)
{
    return eventTypes == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms)
{
    static bool has_told;

    if (has("xid") && !has_told) {
        *data = (nvmlEventData_t){devices, nvmlEventTypeXidCriticalError, .eventData = 63};
        has_told = true;
        return NVML_SUCCESS;
    }
    usleep(timeoutms * 1000);
    return NVML_ERROR_TIMEOUT;
}
