// SPDX-License-Identifier: BSD-2-Clause
/* Builds a curve of bounded size for each process, device and source of memory figures. */
#include "model/gpu_memory.h"

#define MAX_CURVES 256
#define MAX_POINTS 1000               /* XProf draws no more */
#define MAX_BYTES (UINT64_C(1) << 48) /* caps each figure, so that sums fit */

void gpu_memory_deinit(struct gpu_memory *memory)
{
    vector_for_each (curve, &memory->curves)
        vector_deinit(&curve->points);
    vector_deinit(&memory->curves);
}

/*
 * `point` is passed by value, since widen_slices passes the curve's own points as it rewrites them.
 */
static void add_point(struct gpu_memory_curve *curve, struct gpu_memory_use point)
{
    struct gpu_memory_use *last = curve->points.count ? vector_last(&curve->points) : NULL;

    if (!last || last->time_ns / curve->slice_ns != point.time_ns / curve->slice_ns)
        vector_push(&curve->points, point);
    else if (gpu_memory_occupied_bytes(&point) >= gpu_memory_occupied_bytes(last))
        *last = point;
}

static void widen_slices(struct gpu_memory_curve *curve)
{
    size_t count = curve->points.count;

    curve->slice_ns *= 2;
    curve->points.count = 0;
    for (size_t i = 0; i < count; i++)
        add_point(curve, curve->points.items[i]);
}

static struct gpu_memory_curve *curve_for(struct gpu_memory *memory,
                                          const struct gpu_memory_record *record,
                                          struct gpu_memory_use use)
{
    vector_for_each (curve, &memory->curves)
        if (curve->pid == record->pid && curve->device == record->device &&
            curve->first.has_used == use.has_used)
            return curve;
    if (memory->curves.count == MAX_CURVES)
        return NULL;
    vector_push(&memory->curves, (struct gpu_memory_curve){
                                     .pid = record->pid,
                                     .device = record->device,
                                     .source = record->source,
                                     .first = use,
                                     .peak = use,
                                     .slice_ns = 1,
                                 });
    return vector_last(&memory->curves);
}

/*
 * Takes the larger of the driver's and the framework's held_bytes. The driver's figure includes the
 * framework's, unless counting began after some memory had been allocated.
 */
static struct gpu_memory_use use_of_process(const struct gpu_memory *memory, uint32_t pid)
{
    struct gpu_memory_use framework = {0}, driver = {0};

    vector_for_each (curve, &memory->curves) {
        struct gpu_memory_use *sum = curve->last.has_used ? &framework : &driver;

        if (curve->pid != pid)
            continue;
        sum->held_bytes += curve->last.held_bytes;
        sum->used_bytes += curve->last.used_bytes;
        sum->has_used = curve->last.has_used;
    }
    framework.held_bytes = max_u64(framework.held_bytes, driver.held_bytes);
    return framework;
}

struct gpu_memory_use gpu_memory_push(struct gpu_memory *memory, uint64_t time_ns,
                                      const struct gpu_memory_record *record)
{
    bool has_used = record->source == GPU_MEMORY_FRAMEWORK;
    uint64_t used_bytes = has_used ? min_u64(record->used_bytes, MAX_BYTES) : 0;
    struct gpu_memory_use use = {
        .time_ns = time_ns,
        .held_bytes = max_u64(min_u64(record->held_bytes, MAX_BYTES), used_bytes),
        .used_bytes = used_bytes,
        .has_used = has_used,
    };
    struct gpu_memory_curve *curve = curve_for(memory, record, use);

    if (curve) {
        use.time_ns = max_u64(time_ns, curve->last.time_ns);
        curve->last = use;
        curve->peak.held_bytes = max_u64(curve->peak.held_bytes, use.held_bytes);
        curve->peak.used_bytes = max_u64(curve->peak.used_bytes, use.used_bytes);
        add_point(curve, use);
        while (curve->points.count > MAX_POINTS)
            widen_slices(curve);
    }
    use = use_of_process(memory, record->pid);
    use.time_ns = time_ns;
    return use;
}
