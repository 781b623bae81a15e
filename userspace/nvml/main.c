// SPDX-License-Identifier: BSD-2-Clause
/*
 * stallplane-nvml reads the GPUs' health for its parent; see formats/gpu_health.h. It also runs the
 * trials of cuda_trial.h. It is a separate program because NVIDIA's libraries can block for ever on
 * a faulty GPU, and a static tracer cannot load them.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/ring/old_glibc.h"
#include "base/clock.h"
#include "formats/array_length.h"
#include "formats/gpu_health.h"
#include "formats/vocabulary.h"
#include "nvml/cuda_trial.h"
#include "nvml/nvml_abi.h"

#define MAX_DEVICES 64
#define MAX_LISTED_PROCESSES 1024
#define NOTABLE_THROTTLE_NS (100 * MILLISECOND) /* throttled time between two readings */
#define NOT_FOUND (-1)

static const struct {
    enum nvml_reason reason;
    enum gpu_throttle throttle;
} reasons[] = {
    {REASON_CLOCK_SETTING, THROTTLE_SETTING}, {REASON_POWER_CAP, THROTTLE_POWER_CAP},
    {REASON_HARDWARE, THROTTLE_HARDWARE},     {REASON_SOFTWARE_THERMAL, THROTTLE_HEAT},
    {REASON_HARDWARE_THERMAL, THROTTLE_HEAT}, {REASON_POWER_BRAKE, THROTTLE_POWER_BRAKE},
};

/*
 * Each NVML field is an error count, a fault flag, or the time spent throttled. Its entry sets only
 * the matching member, and the other two are 0.
 */
static const struct {
    enum nvml_field_id id;
    enum gpu_figure errors;
    enum gpu_fault fault;
    enum gpu_throttle throttle;
} fields[] = {
    {FIELD_UNCORRECTED_ERRORS, .errors = FIGURE_MEMORY_ERRORS},
    {FIELD_PCIE_REPLAYS, .errors = FIGURE_LINK_ERRORS},
    {FIELD_NVLINK_REPLAYS, .errors = FIGURE_LINK_ERRORS},
    {FIELD_NVLINK_RECOVERIES, .errors = FIGURE_LINK_ERRORS},
    {FIELD_RETIREMENT_PENDING, .fault = FAULT_REMAP_PENDING},
    {FIELD_REMAP_PENDING, .fault = FAULT_REMAP_PENDING},
    {FIELD_REMAP_FAILED, .fault = FAULT_REMAP_FAILED},
    {FIELD_POWER_CAP_NS, .throttle = THROTTLE_POWER_CAP},
    {FIELD_SOFTWARE_THERMAL_NS, .throttle = THROTTLE_HEAT},
    {FIELD_HARDWARE_THERMAL_NS, .throttle = THROTTLE_HEAT},
    {FIELD_POWER_BRAKE_NS, .throttle = THROTTLE_POWER_BRAKE},
};

struct device {
    void *handle;
    struct gpu_reading identity; /* the fields that never change; each reading starts as a copy */
    bool was_read;
    uint64_t previous_values[ARRAY_LENGTH(fields)]; /* each field's value at the previous reading */
};

static void *library;

/*
 * Calls an NVML function by name, or returns NOT_FOUND if this driver lacks it. One signature fits
 * all, because every argument is a pointer or an integer.
 */
static int call_nvml(const char *name, const void *first, uintptr_t second, const void *third)
{
    int (*function)(const void *, uintptr_t, const void *) = dlsym(library, name);

    return function ? function(first, second, third) : NOT_FOUND;
}

static uint32_t get_figure(const char *name, const struct device *device)
{
    uint32_t value = 0;

    return call_nvml(name, device->handle, (uintptr_t)&value, NULL) == NVML_OK ? value : 0;
}

static uint32_t get_sensor(const char *name, const struct device *device, unsigned sensor)
{
    uint32_t value = 0;

    return call_nvml(name, device->handle, sensor, &value) == NVML_OK ? value : 0;
}

static void read_throttles(const struct device *device, struct gpu_reading *reading)
{
    uint64_t bits = 0;
    int result =
        call_nvml("nvmlDeviceGetCurrentClocksEventReasons", device->handle, (uintptr_t)&bits, NULL);

    if (result == NOT_FOUND)
        result = call_nvml("nvmlDeviceGetCurrentClocksThrottleReasons", device->handle,
                           (uintptr_t)&bits, NULL);
    if (result == NVML_GPU_LOST)
        reading->faults |= FAULT_LOST;
    if (result != NVML_OK)
        return;
    reading->known |= FIGURE_THROTTLES;
    for (size_t i = 0; i < ARRAY_LENGTH(reasons); i++)
        if (bits & reasons[i].reason)
            reading->throttles |= reasons[i].throttle;
}

static void read_fields(struct device *device, struct gpu_reading *reading)
{
    struct nvml_field answers[ARRAY_LENGTH(fields)] = {0};

    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        answers[i].id = fields[i].id;
    if (call_nvml("nvmlDeviceGetFieldValues", device->handle, ARRAY_LENGTH(answers), answers) !=
        NVML_OK)
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        uint64_t value = answers[i].type == VALUE_U32 ? answers[i].value.u32 : answers[i].value.u64;

        if (answers[i].result != NVML_OK)
            continue;
        reading->known |= fields[i].errors;
        if (fields[i].errors == FIGURE_MEMORY_ERRORS)
            reading->uncorrected_errors += value;
        if (fields[i].errors == FIGURE_LINK_ERRORS)
            reading->link_errors += value;
        if (value)
            reading->faults |= fields[i].fault;
        if (device->was_read && sub_sat(value, device->previous_values[i]) >= NOTABLE_THROTTLE_NS)
            reading->throttles |= fields[i].throttle;
        device->previous_values[i] = value;
    }
    device->was_read = true;
}

static void read_usage(const struct device *device, struct gpu_reading *reading)
{
    static struct nvml_process processes[MAX_LISTED_PROCESSES];
    struct nvml_utilization utilization;
    uint32_t count = MAX_LISTED_PROCESSES;

    if (call_nvml("nvmlDeviceGetUtilizationRates", device->handle, (uintptr_t)&utilization, NULL) ==
        NVML_OK) {
        reading->known |= FIGURE_BUSY;
        reading->busy_percent = utilization.gpu_percent;
    }
    if (call_nvml("nvmlDeviceGetComputeRunningProcesses_v3", device->handle, (uintptr_t)&count,
                  processes) != NVML_OK)
        return;
    reading->known |= FIGURE_PROCESSES;
    reading->process_count = (uint32_t)min_u64(count, MAX_GPU_PROCESSES);
    for (size_t i = 0; i < reading->process_count; i++)
        reading->pids[i] = processes[i].pid;
}

static void send_reading(const struct gpu_reading *reading)
{
    if (send(STDIN_FILENO, reading, sizeof(*reading), MSG_NOSIGNAL) < 0)
        _exit(EXIT_SUCCESS);
}

static void read_device(struct device *device)
{
    struct gpu_reading reading = device->identity;

    reading.clock_mhz = get_sensor("nvmlDeviceGetClockInfo", device, SM_CLOCK);
    reading.temperature_c = get_sensor("nvmlDeviceGetTemperature", device, DIE_SENSOR);
    reading.power_w = get_figure("nvmlDeviceGetPowerUsage", device) / 1000;
    reading.power_limit_w = get_figure("nvmlDeviceGetEnforcedPowerLimit", device) / 1000;
    reading.pcie_generation = get_figure("nvmlDeviceGetCurrPcieLinkGeneration", device);
    reading.pcie_width = get_figure("nvmlDeviceGetCurrPcieLinkWidth", device);
    read_throttles(device, &reading);
    read_fields(device, &reading);
    read_usage(device, &reading);
    send_reading(&reading);
}

/* Skips GPUs that this container may not open. Returns the number of devices found. */
static size_t find_devices(struct device *devices, void *events)
{
    uint32_t total = 0;
    size_t count = 0;

    call_nvml("nvmlDeviceGetCount_v2", &total, 0, NULL);
    for (uint32_t index = 0; index < total && count < MAX_DEVICES; index++) {
        struct device *device = &devices[count];
        struct gpu_reading *identity = &device->identity;

        if (call_nvml("nvmlDeviceGetHandleByIndex_v2", (void *)(uintptr_t)index,
                      (uintptr_t)&device->handle, NULL) != NVML_OK ||
            call_nvml("nvmlDeviceGetUUID", device->handle, (uintptr_t)identity->uuid,
                      (void *)sizeof(identity->uuid)) != NVML_OK)
            continue;
        identity->index = index;
        identity->max_clock_mhz = get_sensor("nvmlDeviceGetMaxClockInfo", device, SM_CLOCK);
        identity->max_pcie_generation = get_figure("nvmlDeviceGetMaxPcieLinkGeneration", device);
        identity->max_pcie_width = get_figure("nvmlDeviceGetMaxPcieLinkWidth", device);
        if (events &&
            call_nvml("nvmlDeviceRegisterEvents", device->handle, XID_EVENTS, events) == NVML_OK)
            identity->known |= FIGURE_XIDS;
        count++;
    }
    return count;
}

static void report_xids_until(uint64_t until_ns, void *events, const struct device *devices,
                              size_t count)
{
    for (uint64_t left_ns; (left_ns = sub_sat(until_ns, monotonic_ns())) >= MILLISECOND;) {
        struct nvml_event event = {0};
        int result = NOT_FOUND;

        if (events)
            result = call_nvml("nvmlEventSetWait_v2", events, (uintptr_t)&event,
                               (void *)(left_ns / MILLISECOND));

        if (result != NVML_OK) {
            usleep((useconds_t)(sub_sat(until_ns, monotonic_ns()) / MICROSECOND));
            return;
        }
        for (const struct device *device = devices; device < devices + count; device++) {
            struct gpu_reading reading = device->identity;

            reading.xid = (uint32_t)event.xid;
            if (device->handle == event.device && reading.xid)
                send_reading(&reading);
        }
    }
}

static _Noreturn void *monitor_devices(void *unused)
{
    static struct device devices[MAX_DEVICES];
    void *events = NULL;

    library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library || call_nvml("nvmlInit_v2", NULL, 0, NULL) != NVML_OK)
        _exit(EXIT_FAILURE);
    if (call_nvml("nvmlEventSetCreate", &events, 0, NULL) != NVML_OK)
        events = NULL;
    size_t count = find_devices(devices, events);

    if (!count)
        _exit(EXIT_FAILURE);
    for (;;) {
        uint64_t next_ns = monotonic_ns() + SECOND;

        for (size_t i = 0; i < count; i++)
            read_device(&devices[i]);
        report_xids_until(next_ns, events, devices, count);
    }
}

int main(int argc, char **argv)
{
    if (argc == 1 + TRIAL_ARGUMENTS)
        _exit(cuda_trial_run(argv + 1) ? EXIT_SUCCESS : EXIT_FAILURE);

    pthread_t thread;
    char byte;
    ssize_t received = recv(STDIN_FILENO, &byte, 1, 0);

    if (received < 0) {
        fputs(NVML_HELPER " is a helper that stallplane runs (see `stallplane --help`)\n", stderr);
        return 2;
    }
    if (received && pthread_create(&thread, NULL, monitor_devices, NULL) == 0)
        while (recv(STDIN_FILENO, &byte, 1, 0) > 0)
            continue;
    _exit(EXIT_SUCCESS); /* NVML's exit handlers could block */
}
