// SPDX-License-Identifier: BSD-2-Clause
/* Stores each GPU's health readings in bounded memory, and averages them over periods. */
#include "model/gpu_health.h"

#include "formats/gpu_health.h"
#include "model/gpu_devices.h"

#define MAX_SAMPLES 8192
#define MAX_XIDS 16
#define MAX_PIDS 256

void gpu_health_deinit(struct gpu_health_table *table)
{
    vector_for_each (health, &table->all) {
        vector_deinit(&health->samples);
        vector_deinit(&health->pids);
        vector_deinit(&health->xids);
    }
    vector_deinit(&table->all);
}

static struct gpu_health *find(const struct gpu_health_table *table, const char *uuid)
{
    vector_for_each (health, &table->all)
        if (health->first.uuid == uuid)
            return health;
    return NULL;
}

const struct gpu_health *gpu_health_find(const struct gpu_health_table *table, const char *uuid)
{
    return find(table, uuid);
}

bool gpu_health_has_process(const struct gpu_health *health, uint32_t pid)
{
    vector_for_each (known, &health->pids)
        if (*known == pid)
            return true;
    return false;
}

static void add_pids(struct gpu_health *health, const char *text)
{
    uint32_t count = 0;

    for (char *end; text && count < MAX_GPU_PROCESSES; text = end, count++) {
        uint32_t pid = (uint32_t)strtoul(text, &end, 10);

        if (end == text)
            break;
        if (health->pids.count < MAX_PIDS && !gpu_health_has_process(health, pid))
            vector_push(&health->pids, pid);
    }
    health->max_processes = max_u64(health->max_processes, count);
}

static void add_sample(struct gpu_health *health, uint64_t time_ns,
                       const struct gpu_health_record *record)
{
    if (health->readings++ % health->stride)
        return;
    if (health->samples.count == MAX_SAMPLES) {
        for (size_t i = 0; i < MAX_SAMPLES / 2; i++)
            health->samples.items[i] = health->samples.items[2 * i];
        health->samples.count /= 2;
        health->stride *= 2;
    }
    vector_push(&health->samples, (struct health_sample){
                                      .time_ns = time_ns,
                                      .clock_mhz = record->clock_mhz,
                                      .throttles = record->throttles,
                                      .busy_percent = min_u64(record->busy_percent, 100),
                                  });
}

void gpu_health_push(struct gpu_health_table *table, uint64_t time_ns,
                     const struct gpu_health_record *record)
{
    struct gpu_health_record reading = *record;

    reading.pids = NULL;
    if (!record->uuid || (!find(table, record->uuid) && table->all.count == MAX_GPU_DEVICES))
        return;
    if (!find(table, record->uuid))
        vector_push(&table->all,
                    (struct gpu_health){.first = reading, .last = reading, .stride = 1});
    struct gpu_health *health = find(table, record->uuid);

    if (record->xid) {
        if (health->xids.count < MAX_XIDS)
            vector_push(&health->xids, (struct xid_error){.time_ns = time_ns, .xid = record->xid});
        return;
    }
    health->faults |= record->faults;
    if (record->faults & FAULT_LOST)
        return;
    if (!health->readings)
        health->first = reading;
    health->last = reading;
    health->max_temperature_c = max_u64(health->max_temperature_c, record->temperature_c);
    if (record->busy_percent >= BUSY_GPU_PERCENT) {
        health->busy_pcie_width = max_u64(health->busy_pcie_width, record->pcie_width);
        health->busy_pcie_generation =
            max_u64(health->busy_pcie_generation, record->pcie_generation);
    }
    add_pids(health, record->pids);
    add_sample(health, time_ns, record);
}

/*
 * A reading describes the second before it, so use the first sample at or after `time_ns`, or else
 * the last sample.
 */
const struct health_sample *gpu_health_at(const struct gpu_health *health, uint64_t time_ns)
{
    size_t next = vector_partition(&health->samples, sample, sample->time_ns < time_ns);

    if (!health->samples.count)
        return NULL;
    const struct health_sample *sample =
        &health->samples.items[min_u64(next, health->samples.count - 1)];
    uint64_t distance_ns = sub_sat(sample->time_ns, time_ns) + sub_sat(time_ns, sample->time_ns);

    return distance_ns <= 2 * health->stride * SECOND ? sample : NULL;
}

struct health_means gpu_health_means(const struct gpu_health *health, struct period period)
{
    uint64_t busy_sum = 0, clock_sum = 0, busy_samples = 0, throttled[32] = {0};
    struct health_means means = {0};

    vector_for_each (sample, &health->samples) {
        if (sample->time_ns < period.start_ns || sample->time_ns > period.end_ns)
            continue;
        means.samples++;
        busy_sum += sample->busy_percent;
        if (sample->busy_percent < BUSY_GPU_PERCENT && (health->last.known & FIGURE_BUSY))
            continue;
        busy_samples++;
        clock_sum += sample->clock_mhz;
        for (size_t bit = 0; bit < ARRAY_LENGTH(throttled); bit++)
            throttled[bit] += sample->throttles >> bit & 1;
    }
    means.busy_percent = busy_sum / max_u64(means.samples, 1);
    means.clock_mhz = clock_sum / max_u64(busy_samples, 1);
    for (size_t bit = 0; bit < ARRAY_LENGTH(throttled); bit++)
        if (throttled[bit] > busy_samples / 2)
            means.throttles |= UINT32_C(1) << bit;
    return means;
}
