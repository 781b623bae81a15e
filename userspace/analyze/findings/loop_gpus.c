// SPDX-License-Identifier: BSD-2-Clause
/* Matches NVML's health records to loops, and reports throttling, sharing and faults. */
#include "analyze/findings/loop_gpus.h"

#include "base/stats.h"
#include "base/text.h"

/*
 * A power cap is normal under full load and a clock setting is deliberate, so neither is harmful.
 */
#define HARMFUL_THROTTLES (THROTTLE_HEAT | THROTTLE_POWER_BRAKE | THROTTLE_HARDWARE)

static bool is_recorded(const struct model *model, uint32_t pid)
{
    return thread_find(&model->threads, pid) != NULL;
}

/* Whether NVML's pids match the recording's. In a container, NVML may report the host's pids. */
static bool are_nvml_pids_usable(const struct model *model)
{
    vector_for_each (health, &model->gpu.health.all)
        vector_for_each (pid, &health->pids)
            if (gpu_find_process(&model->gpu, *pid) && *pid)
                return true;
    return false;
}

bool is_gpu_used_by_job(const struct model *model, const struct gpu_health *health)
{
    vector_for_each (device, &model->gpu.devices.all)
        if (device->properties.uuid == health->first.uuid && gpu_device_was_used(device))
            return true;
    vector_for_each (pid, &health->pids)
        if (*pid && gpu_find_process(&model->gpu, *pid))
            return true;
    return false;
}

size_t count_other_processes(const struct model *model, const struct gpu_health *health)
{
    size_t ours = 0, others = 0;

    if (are_nvml_pids_usable(model)) {
        vector_for_each (pid, &health->pids)
            if (!is_recorded(model, *pid))
                others++;
        return min_u64(others, sub_sat(health->max_processes, 1));
    }
    /* Without pids, subtract each recorded process that used this GPU or whose GPU is unknown. */
    vector_for_each (process, &model->gpu.processes) {
        bool may_use_this_gpu = process->pid && !process->devices;

        vector_for_each (device, &model->gpu.devices.all)
            may_use_this_gpu |= device->properties.uuid == health->first.uuid &&
                                ((process->devices >> (device->id % 64)) & 1);
        if (may_use_this_gpu)
            ours++;
    }
    return sub_sat(health->max_processes, ours);
}

const struct gpu_health *health_of_loop(const struct model *model, const struct loop_summary *loop)
{
    const struct gpu_health_table *table = &model->gpu.health;
    const struct gpu_health *found = NULL;
    const struct device_time *busiest = NULL;
    uint32_t max_percent = 0;

    vector_for_each (device, &loop->device_times)
        if (!busiest || device->busy_ns > busiest->busy_ns)
            busiest = device;
    vector_for_each (device, &model->gpu.devices.all)
        if (busiest && device->id == busiest->device)
            return gpu_health_find(table, device->properties.uuid);
    bool knows_pids = are_nvml_pids_usable(model);

    vector_for_each (health, &table->all) {
        uint32_t percent = gpu_health_means(health, loop_summary_period(loop)).busy_percent;

        if ((!knows_pids || gpu_health_has_process(health, loop->loop->thread->pid)) &&
            (!found || percent > max_percent)) {
            found = health;
            max_percent = percent;
        }
    }
    return found;
}

/*
 * The GPU's normal clock: the median of the busy samples with no harmful throttling, from this GPU
 * and from the job's other GPUs that have the same maximum clock. Falls back to that maximum.
 */
static uint32_t baseline_clock_mhz(const struct model *model, const struct gpu_health *health)
{
    VECTOR(uint64_t) clocks = {0};

    vector_for_each (other, &model->gpu.health.all) {
        if (other->first.max_clock_mhz != health->first.max_clock_mhz ||
            (other != health && !is_gpu_used_by_job(model, other)))
            continue;
        vector_for_each (sample, &other->samples)
            if (sample->busy_percent >= BUSY_GPU_PERCENT && sample->clock_mhz &&
                !(sample->throttles & HARMFUL_THROTTLES))
                vector_push(&clocks, sample->clock_mhz);
    }
    uint64_t median = median_u64(clocks.items, clocks.count);

    vector_deinit(&clocks);
    return (uint32_t)median ?: health->first.max_clock_mhz;
}

/*
 * The time that the step lost to throttling. It assumes that speed is proportional to the clock,
 * which overestimates the loss for memory-bound kernels.
 */
static uint64_t throttled_ns(const struct gpu_health *health, uint32_t baseline_mhz,
                             const struct step *step)
{
    const struct health_sample *sample = gpu_health_at(health, step->period.end_ns);

    if (!sample || !(sample->throttles & HARMFUL_THROTTLES) || !sample->clock_mhz ||
        sample->clock_mhz >= baseline_mhz)
        return 0;
    return (uint64_t)((double)step_category_ns(step, CATEGORY_GPU_BUSY) *
                      (1 - (double)sample->clock_mhz / baseline_mhz));
}

void split_gpu_time(const struct model *model, struct loop_summary *loop)
{
    const struct gpu_health *health = loop->totals.gpu_steps ? health_of_loop(model, loop) : NULL;
    uint32_t baseline_mhz = health ? baseline_clock_mhz(model, health) : 0;

    for (size_t i = loop->uncounted_steps; i < loop->steps.count; i++) {
        struct step *step = &loop->steps.items[i];

        loop_summary_move(loop, step, CATEGORY_GPU_BUSY, CATEGORY_GPU_IMBALANCE,
                          step->gpu.imbalance_ns);
        if (health)
            loop_summary_move(loop, step, CATEGORY_GPU_BUSY, CATEGORY_GPU_THROTTLED,
                              throttled_ns(health, baseline_mhz, step));
    }
}

char *list_busy_shares(const struct loop_summary *loop, const char *before_share)
{
    char *list = NULL;

    vector_for_each (device, &loop->device_times) {
        AUTO_FREE char *item =
            format_string("GPU %u %s%s", device->device, before_share,
                          format_share(device->busy_ns, loop->totals.gpu_length_ns).text);

        text_append(&list, ", ", item);
    }
    return list;
}

static void add_clock(const struct model *model, const struct gpu_health *health,
                      struct period period, struct evidence *evidence)
{
    static const struct {
        enum gpu_throttle throttle;
        const char *description;
    } reasons[] = {
        {THROTTLE_HEAT, "heat"},
        {THROTTLE_POWER_BRAKE, "a power brake signal"},
        {THROTTLE_HARDWARE, "a hardware slowdown"},
        {THROTTLE_POWER_CAP, "its power limit"},
        {THROTTLE_SETTING, "a clock setting"},
    };
    uint32_t baseline_mhz = baseline_clock_mhz(model, health), throttles = 0;
    uint64_t slow_clock_sum_mhz = 0, slow_samples = 0, samples = 0;

    vector_for_each (sample, &health->samples) {
        if (sample->time_ns < period.start_ns || sample->time_ns > period.end_ns + SECOND)
            continue;
        samples++;
        if (!sample->throttles || !sample->clock_mhz || sample->busy_percent < BUSY_GPU_PERCENT ||
            sample->clock_mhz >= baseline_mhz - baseline_mhz / MINOR_DIVISOR)
            continue;
        throttles |= sample->throttles;
        slow_clock_sum_mhz += sample->clock_mhz;
        slow_samples++;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(reasons) && slow_samples > samples / MINOR_DIVISOR; i++) {
        if (!(throttles & reasons[i].throttle))
            continue;
        evidence_add(
            evidence, "GPU %u is throttled by %s for %s of the time: %s MHz, against %s",
            health->first.index, reasons[i].description, format_share(slow_samples, samples).text,
            format_count(slow_clock_sum_mhz / slow_samples).text, format_count(baseline_mhz).text);
        if (reasons[i].throttle == THROTTLE_HEAT && health->max_temperature_c)
            evidence_add(evidence, "  it reaches %u C", health->max_temperature_c);
        else if (reasons[i].throttle == THROTTLE_POWER_CAP && health->last.power_limit_w)
            evidence_add(evidence, "  the limit is %u W", health->last.power_limit_w);
        return;
    }
}

static void add_sharing(const struct model *model, const struct gpu_health *health,
                        struct evidence *evidence)
{
    size_t count = count_other_processes(model, health), shown = 0;
    AUTO_FREE char *pids = NULL;

    vector_for_each (pid, &health->pids) {
        AUTO_FREE char *name = format_string("pid %u", *pid);

        if (are_nvml_pids_usable(model) && !is_recorded(model, *pid) && shown++ < 3)
            text_append(&pids, ", ", name);
    }
    if (count)
        evidence_add(evidence, "GPU %u is shared with %zu other process%s%s%s", health->first.index,
                     count, count == 1 ? "" : "es", pids ? ": " : "", pids ?: "");
}

static void add_links(const struct gpu_health *health, struct evidence *evidence)
{
    const struct gpu_health_record *last = &health->last;
    uint64_t errors = sub_sat(last->link_errors, health->first.link_errors);

    if (health->busy_pcie_width && health->busy_pcie_width < last->max_pcie_width)
        evidence_add(evidence, "GPU %u's PCIe link has narrowed to x%u, from x%u", last->index,
                     health->busy_pcie_width, last->max_pcie_width);
    if (health->busy_pcie_generation && health->busy_pcie_generation < last->max_pcie_generation)
        evidence_add(evidence, "GPU %u's PCIe link runs at generation %u, and not %u", last->index,
                     health->busy_pcie_generation, last->max_pcie_generation);
    if (errors)
        evidence_add(evidence, "GPU %u's links had %s errors", last->index,
                     format_count(errors).text);
}

static void add_faults(const struct model *model, const struct gpu_health *health,
                       struct evidence *evidence)
{
    uint32_t index = health->first.index;
    uint64_t errors = sub_sat(health->last.uncorrected_errors, health->first.uncorrected_errors);

    if (health->faults & FAULT_LOST)
        evidence_add(evidence, "GPU %u has fallen off the bus", index);
    if (health->xids.count)
        evidence_add(evidence, "GPU %u had Xid error %u, %s into the recording%s", index,
                     health->xids.items[0].xid,
                     format_duration(
                         sub_sat(health->xids.items[0].time_ns, model->recording.period.start_ns))
                         .text,
                     health->xids.count > 1 ? ", and more after it" : "");
    if (errors)
        evidence_add(evidence, "GPU %u had %s uncorrectable memory error%s", index,
                     format_count(errors).text, errors == 1 ? "" : "s");
    if (health->faults & FAULT_REMAP_FAILED)
        evidence_add(evidence, "GPU %u has bad memory that it cannot replace", index);
    else if (health->faults & FAULT_REMAP_PENDING)
        evidence_add(evidence, "GPU %u has bad memory that only a reset will replace", index);
}

void add_gpu_health_evidence(const struct model *model, const struct gpu_health *health,
                             struct period period, unsigned topics, struct evidence *evidence)
{
    if (!health)
        return;
    if (topics & HEALTH_FAULTS)
        add_faults(model, health, evidence);
    if (topics & HEALTH_CLOCK)
        add_clock(model, health, period, evidence);
    if (topics & HEALTH_SHARING)
        add_sharing(model, health, evidence);
    if (topics & HEALTH_LINKS)
        add_links(health, evidence);
}

/* Returns false if NVML did not report how busy the GPU was. */
static bool find_busy_percent(const struct model *model, const struct loop_summary *loop,
                              uint32_t *percent)
{
    const struct gpu_health *health = health_of_loop(model, loop);

    *percent = 0;
    /* If NVML reported on some GPUs but none is this loop's, the result is a known 0%. */
    if (!health)
        return model->gpu.health.all.count > 0;
    struct health_means means = gpu_health_means(health, loop_summary_period(loop));

    *percent = means.busy_percent;
    return means.samples && (health->last.known & FIGURE_BUSY);
}

/*
 * Whether most of the lost time is input that follows a wait for the GPU. The GPU has nothing
 * queued then, so it cannot be hiding that time.
 */
static bool is_loss_mostly_input_after_gpu_waits(const struct loop_summary *loop)
{
    const struct step *steps = loop_summary_first_counted(loop);
    uint64_t input_ns = 0;

    for (size_t i = 1; i < loop->totals.steps; i++)
        input_ns += steps[i - 1].ends_with_gpu_wait ? step_input_ns(&steps[i]) : 0;
    return input_ns > loop->lost_ns / 2;
}

bool needs_missing_gpu_timeline(const struct model *model, const struct loop_summary *loop)
{
    const struct loop_totals *totals = &loop->totals;
    const struct gpu_health *health = health_of_loop(model, loop);
    uint32_t pid = loop->loop->thread->pid, busy_percent;
    bool knows_busy = find_busy_percent(model, loop, &busy_percent);
    bool is_often_idle = busy_percent <= 100 - SLOW_PERCENT;

    if (totals->gpu_steps || (!totals->gpu_wait_ns && !gpu_find_process(&model->gpu, pid)))
        return false;
    if (loop->verdict == VERDICT_SLOW)
        return !(knows_busy && is_often_idle) && !is_loss_mostly_input_after_gpu_waits(loop);
    /* A process may load CUDA and never use it. */
    bool uses_gpu = totals->gpu_wait_ns || (health && gpu_health_has_process(health, pid));

    return loop->verdict == VERDICT_OK && uses_gpu && knows_busy && is_often_idle;
}

char *describe_unseen_gpu(const struct model *model, const struct loop_summary *loop)
{
    struct short_text lost = format_share(loop->lost_ns, loop->totals.whole_ns);
    uint32_t percent;

    if (!find_busy_percent(model, loop, &percent))
        return format_string("the host loses %s of the loop, but the GPU may be at work meanwhile, "
                             "and its work was not recorded.",
                             lost.text);
    if (percent > 100 - SLOW_PERCENT)
        return format_string("the host loses %s of the loop, but the GPU is busy for %u%% of the "
                             "time, and so probably hides that.",
                             lost.text, percent);
    return format_string("the GPU is busy for only %u%% of the time. Its work was not recorded, so "
                         "the cause is not known.",
                         percent);
}
