// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/gpu_evidence.h"

#include "analyze/findings/loop_gpus.h"
#include "base/text.h"

#define say(finding, ...) evidence_add(&(finding)->evidence, __VA_ARGS__)

/* What a step has of this on average, rounded. */
static uint64_t each_step(const struct finding *finding, uint64_t sum)
{
    size_t steps = finding->loop->totals.gpu_steps;

    return (sum + steps / 2) / max_u64(steps, 1);
}

static bool is_mostly(const struct finding *finding, enum gpu_label label)
{
    return finding->totals->gpu_labels_ns[label] > finding->totals->lost_ns / 2;
}

bool is_drivers_compiling(const struct finding *finding)
{
    const uint64_t *times_ns = finding->totals->gpu_labels_ns;

    return times_ns[GPU_LABEL_LOADING] + times_ns[GPU_LABEL_IDLE_AFTER_LOADING] >
           finding->totals->lost_ns / 2;
}

/* Whether the host is away at other work, rather than slow with each launch. */
static bool has_long_gaps(const struct finding *finding)
{
    return finding->loop->totals.gpu.long_gaps_ns > finding->lost_ns / 2;
}

static bool is_of_pageable_memory(const struct finding *finding)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    return !is_mostly(finding, GPU_LABEL_TRANSFERRING) &&
           gpu->pageable_bytes > gpu->pinned_bytes / MINOR_DIVISOR;
}

static void say_copies(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    if (is_of_pageable_memory(finding)) {
        say(finding, "%s: copies %s of pageable memory a step, in %s", who,
            format_size(each_step(finding, gpu->pageable_bytes)).text, call);
    } else if (is_mostly(finding, GPU_LABEL_TRANSFERRING)) {
        say(finding, "%s: copies %s of pinned memory a step, with no kernel running beside it", who,
            format_size(each_step(finding, gpu->pinned_bytes)).text);
        if (gpu->pinned_bytes && gpu->pinned_ns)
            say(finding, "the copies run at %s",
                format_rate((double)gpu->pinned_bytes, gpu->pinned_ns).text);
    } else {
        say(finding, "%s: waits for each upload in %s, and then has nothing queued", who, call);
    }
}

static void say_launches(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    say(finding, "%s: busy on the CPU %s", who,
        has_long_gaps(finding) ? "for long stretches with no launch" : "between launches");
    say(finding, "kernels in a step: %s, of %s on average",
        format_count(each_step(finding, gpu->kernels)).text,
        format_duration(gpu->kernel_ns / max_u64(gpu->kernels, 1)).text);
    if (call)
        say(finding, "next to launch: %s", call);
}

static void say_allocations(struct finding *finding, const char *who, const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;

    say(finding, "%s: frees and allocates GPU memory, in %s", who, call);
    if (gpu->failed_allocations)
        say(finding, "the allocator runs out, empties its cache and retries (%s in all)",
            format_count(gpu->failed_allocations).text);
    else
        say(finding, "such calls in a step: %s",
            format_count(each_step(finding, gpu->allocations)).text);
}

static void say_devices(struct finding *finding)
{
    AUTO_FREE char *list = list_busy_shares(finding->loop, "");

    say(finding, "some of the process's GPUs are idle while others work");
    say(finding, "busy: %s", list ?: "none");
}

void add_gpu_cause_evidence(const struct model *model, struct finding *finding, const char *who,
                            const char *call)
{
    const struct step_gpu *gpu = &finding->loop->totals.gpu;
    unsigned topics = 0;

    switch (finding->cause) {
    case CATEGORY_GPU_SYNC:
        say(finding, "%s: waits for the GPU%s%s, and then has nothing queued", who,
            call ? " in " : "", call ?: "");
        say(finding, "waits in a step: %s", format_count(each_step(finding, gpu->syncs)).text);
        break;
    case CATEGORY_GPU_COPY:
        say_copies(finding, who, call ?: "CUDA");
        topics = HEALTH_LINKS;
        break;
    case CATEGORY_GPU_ALLOCATOR:
        say_allocations(finding, who, call ?: "CUDA");
        break;
    case CATEGORY_COMPILE:
        say(finding, "%s: held up by the CUDA driver's %s", who, call ?: "compiler");
        break;
    case CATEGORY_GPU_QUEUED:
        say(finding, "work has been launched%s, and the GPU runs none of it",
            gpu->queued_in_graphs_ns > gpu->queued_ns / 2 ? " in CUDA graphs" : "");
        if (gpu->queued_in_graphs_ns > gpu->queued_ns / 2)
            say(finding, "or some of the graphs' kernels are missing from the records");
        topics = HEALTH_SHARING | HEALTH_FAULTS;
        break;
    case CATEGORY_GPU_THROTTLED:
        say(finding, "kernels run at a lowered clock");
        topics = HEALTH_CLOCK;
        break;
    case CATEGORY_GPU_IMBALANCE:
        say_devices(finding);
        break;
    default:
        say_launches(finding, who, call);
    }
    add_gpu_health_evidence(model, health_of_loop(model, finding->loop),
                            loop_summary_period(finding->loop), topics, &finding->evidence);
}

const char *particular_gpu_remedy(const struct model *model, const struct finding *finding)
{
    const char *call = time_totals_top(&finding->totals->views[BY_RESOURCE]).subject ?: "";
    const struct gpu_health *health = health_of_loop(model, finding->loop);

    if (finding->cause == CATEGORY_LAUNCH_BOUND && has_long_gaps(finding))
        return "Move that work to the GPU or to a worker, or do it just after a launch, while the "
               "GPU is busy.";
    if (finding->cause == CATEGORY_COMPILE && is_drivers_compiling(finding))
        return strcasestr(call, "loading")
                   ? "Load every kernel at the start: CUDA_MODULE_LOADING=EAGER."
                   : "Build the kernels for this GPU's architecture, or let the driver keep what "
                     "it "
                     "compiles: raise CUDA_CACHE_MAXSIZE.";
    if (finding->cause == CATEGORY_GPU_COPY && is_mostly(finding, GPU_LABEL_TRANSFERRING))
        return "Copy less: keep that data on the GPU, or send a smaller type. Or copy on another "
               "stream, ahead of the kernels that need it.";
    if (finding->cause == CATEGORY_GPU_COPY && !is_of_pageable_memory(finding))
        return "Do not wait for the upload: pass non_blocking=True.";
    if (finding->cause == CATEGORY_GPU_QUEUED && health && count_other_processes(model, health))
        return "Give the job a GPU to itself: move the other process, or choose another GPU with "
               "CUDA_VISIBLE_DEVICES.";
    return NULL;
}
