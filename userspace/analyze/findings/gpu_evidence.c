// SPDX-License-Identifier: BSD-2-Clause
/* Describes each GPU cause from the loop's counts of kernels, copies and synchronisations. */
#include "analyze/findings/gpu_evidence.h"

#include "analyze/findings/loop_gpus.h"
#include "base/text.h"

#define add_line(finding, ...) evidence_add(&(finding)->evidence, __VA_ARGS__)

/* The rounded mean of `sum` over the steps with GPU data. */
static uint64_t mean_per_step(const struct finding *finding, uint64_t sum)
{
    size_t steps = finding->loop->totals.gpu_steps;

    return (sum + steps / 2) / max_u64(steps, 1);
}

static bool mostly_has_label(const struct finding *finding, enum gpu_label label)
{
    return finding->totals->gpu_labels_ns[label] > finding->totals->lost_ns / 2;
}

bool is_compiling_in_driver(const struct finding *finding)
{
    const uint64_t *times_ns = finding->totals->gpu_labels_ns;

    return times_ns[GPU_LABEL_LOADING] + times_ns[GPU_LABEL_IDLE_AFTER_LOADING] >
           finding->totals->lost_ns / 2;
}

/* Whether the host spends long periods on other work, as opposed to being slow at each launch. */
static bool has_long_gaps(const struct finding *finding)
{
    return finding->loop->totals.gpu.long_gaps_ns > finding->lost_ns / 2;
}

static bool copies_pageable_memory(const struct finding *finding)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    return !mostly_has_label(finding, GPU_LABEL_TRANSFERRING) &&
           gpu->pageable_bytes > gpu->pinned_bytes / MINOR_DIVISOR;
}

static void add_copies(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    if (copies_pageable_memory(finding)) {
        add_line(finding, "%s: copies %s of pageable memory a step, in %s", who,
                 format_size(mean_per_step(finding, gpu->pageable_bytes)).text, call);
    } else if (mostly_has_label(finding, GPU_LABEL_TRANSFERRING)) {
        add_line(finding, "%s: copies %s of pinned memory a step, with no kernel running beside it",
                 who, format_size(mean_per_step(finding, gpu->pinned_bytes)).text);
        if (gpu->pinned_bytes && gpu->pinned_ns)
            add_line(finding, "the copies run at %s",
                     format_rate((double)gpu->pinned_bytes, gpu->pinned_ns).text);
    } else {
        add_line(finding, "%s: waits for each upload in %s, and then has nothing queued", who,
                 call);
    }
}

static void add_launches(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    add_line(finding, "%s: busy on the CPU %s", who,
             has_long_gaps(finding) ? "for long stretches with no launch" : "between launches");
    add_line(finding, "kernels in a step: %s, of %s on average",
             format_count(mean_per_step(finding, gpu->kernels)).text,
             format_duration(gpu->kernel_ns / max_u64(gpu->kernels, 1)).text);
    if (call)
        add_line(finding, "next to launch: %s", call);
}

static void add_allocations(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    add_line(finding, "%s: frees and allocates GPU memory, in %s", who, call);
    if (gpu->failed_allocations)
        add_line(finding, "the allocator runs out, empties its cache and retries (%s in all)",
                 format_count(gpu->failed_allocations).text);
    else
        add_line(finding, "allocations and frees in a step: %s",
                 format_count(mean_per_step(finding, gpu->allocations)).text);
}

static void add_devices(struct finding *finding)
{
    AUTO_FREE char *list = list_busy_shares(finding->loop, "");

    add_line(finding, "some of the process's GPUs are idle while others work");
    add_line(finding, "busy: %s", list ?: "none");
}

void add_gpu_cause_evidence(const struct model *model, struct finding *finding, const char *who,
                            const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;
    unsigned topics = 0;

    switch (finding->cause) {
    case CATEGORY_GPU_SYNC:
        add_line(finding, "%s: waits for the GPU%s%s, and then has nothing queued", who,
                 call ? " in " : "", call ?: "");
        add_line(finding, "waits in a step: %s",
                 format_count(mean_per_step(finding, gpu->syncs)).text);
        break;
    case CATEGORY_GPU_COPY:
        add_copies(finding, who, call ?: "CUDA");
        topics = HEALTH_LINKS;
        break;
    case CATEGORY_GPU_ALLOCATOR:
        add_allocations(finding, who, call ?: "CUDA");
        break;
    case CATEGORY_COMPILE:
        add_line(finding, "%s: held up by the CUDA driver's %s", who, call ?: "compiler");
        break;
    case CATEGORY_GPU_QUEUED:
        add_line(finding, "work has been launched%s, and the GPU runs none of it",
                 gpu->queued_in_graphs_ns > gpu->queued_ns / 2 ? " in CUDA graphs" : "");
        if (gpu->queued_in_graphs_ns > gpu->queued_ns / 2)
            add_line(finding, "or some of the graphs' kernels are missing from the records");
        topics = HEALTH_SHARING | HEALTH_FAULTS;
        break;
    case CATEGORY_GPU_THROTTLED:
        add_line(finding, "kernels run at a lowered clock");
        topics = HEALTH_CLOCK;
        break;
    case CATEGORY_GPU_IMBALANCE:
        add_devices(finding);
        break;
    default:
        add_launches(finding, who, call);
    }
    add_gpu_health_evidence(model, health_of_loop(model, finding->loop),
                            loop_summary_period(finding->loop), topics, &finding->evidence);
}

const char *specific_gpu_remedy(const struct model *model, const struct finding *finding)
{
    const char *call = time_totals_top(&finding->totals->views[BY_RESOURCE]).subject ?: "";
    const struct gpu_health *health = health_of_loop(model, finding->loop);

    if (finding->cause == CATEGORY_LAUNCH_BOUND && has_long_gaps(finding))
        return "Move that work to the GPU or to a worker, or do it just after a launch, while the "
               "GPU is busy.";
    if (finding->cause == CATEGORY_COMPILE && is_compiling_in_driver(finding)) {
        if (strcasestr(call, "loading"))
            return "Load every kernel at the start: CUDA_MODULE_LOADING=EAGER.";
        return "Build the kernels for this GPU's architecture, or let the driver keep what it "
               "compiles: raise CUDA_CACHE_MAXSIZE.";
    }
    if (finding->cause == CATEGORY_GPU_COPY && mostly_has_label(finding, GPU_LABEL_TRANSFERRING))
        return "Copy less: keep that data on the GPU, or send a smaller type. Or copy on another "
               "stream, ahead of the kernels that need it.";
    if (finding->cause == CATEGORY_GPU_COPY && !copies_pageable_memory(finding))
        return "Do not wait for the upload: pass non_blocking=True.";
    if (finding->cause == CATEGORY_GPU_QUEUED && health && count_other_processes(model, health))
        return "Give the job a GPU to itself: move the other process, or choose another GPU with "
               "CUDA_VISIBLE_DEVICES.";
    return NULL;
}
