// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/remedies.h"

#define USEFUL_SPARE_CPUS 0.5

/* Where the cause is in the making of input, what is said of workers follows. */
static const struct {
    const char *remedy;
    bool could_use_workers;
} remedies[PARTS] = {
    [PART_HANDOFF] = {"Return fewer and larger tensors in each batch: every one is passed by "
                      "itself."},
    [PART_INPUT] = {"Record at --level normal, as root, to see why. If that is how this was "
                    "recorded, the producer is outside the job."},
    [PART_INPUT_CPU] = {"Do that work once, ahead of training, or cache its result.", true},
    [PART_STORAGE] = {"Read fewer, larger pieces in order, or keep the data on a faster disk or in "
                      "memory.",
                      true},
    [PART_NETWORK] = {"Make concurrent or batched requests, or keep a local copy.", true},
    [PART_LOCK] = {"Hold the lock for less time, share it between readers, or give each worker "
                   "its own. More workers would only queue for it."},
    [PART_GIL] = {"Move that thread's work into a process, or have it run less often."},
    [PART_CPU_QUOTA] = {"Raise the CPU limit, or size thread pools and workers to it "
                        "(OMP_NUM_THREADS, num_workers)."},
    [PART_CPU_CONTENTION] = {"Move the other work to other CPUs or another host, or widen this "
                             "job's affinity."},
    [PART_SLEEP] = {"Shorten or remove the sleep, or wait for the event itself.", true},
    [PART_WORKER_STARTUP] = {"Keep the workers between epochs (persistent_workers=True), or do "
                             "their set-up once, before they start."},
    [PART_CHECKPOINT] = {"Save less often, save less, or save in the background."},
    [PART_GC] = {"Call gc.freeze() after set-up, and collect less often: raise gc.set_threshold, "
                 "and take gc.collect() out of the loop."},
    [PART_PAGE_FAULTS] = {"Reuse buffers instead of allocating them for each batch, or use huge "
                          "pages."},
    [PART_LAUNCH_BOUND] = {"Launch fewer and larger kernels: a bigger batch, a fused optimiser, "
                           "torch.compile or CUDA graphs."},
    [PART_GPU_SYNC] = {"Keep results on the GPU and read them every so many steps: .item(), "
                       ".cpu() and printing a tensor each wait for it."},
    [PART_GPU_COPY] = {"Copy from pinned memory and do not wait (pin_memory=True, "
                       "non_blocking=True), or copy less."},
};

static bool has_finding(const struct summary *summary, const struct loop_summary *loop,
                        enum part cause)
{
    vector_for_each (other, &summary->findings)
        if (other->loop == loop && other->cause == cause)
            return true;
    return false;
}

static char *advise_on_workers(const struct summary *summary, const struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    const struct thread *worker = tally_top(&finding_blame(finding)->views[BY_THREAD]).subject;
    double spare_cpus;

    for (const struct finding *earlier = summary->findings.items; earlier < finding; earlier++)
        if (earlier->loop == loop && remedies[earlier->cause].could_use_workers)
            return copy_string(""); /* it has been said */
    if (has_finding(summary, loop, PART_LOCK))
        return copy_string(" A lock serialises the workers, so adding any will not help.");
    if (has_finding(summary, loop, PART_GIL))
        return copy_string(" Threads share one GIL, so any more workers must be processes.");
    if (!worker || !summary_spare_cpus(summary, loop, worker, &spare_cpus))
        return copy_string("");
    if (spare_cpus < USEFUL_SPARE_CPUS || has_finding(summary, loop, PART_CPU_QUOTA))
        return copy_string(finding->cause == PART_INPUT_CPU
                               ? " No CPU is spare, so adding workers will not help."
                               : "");
    return format_string(blame_is_mostly_on(finding_blame(finding), loop->loop->thread)
                             ? " Or load in workers, beside the training: %.1f CPUs were idle."
                             : " Or use more workers: %.1f CPUs were idle.",
                         spare_cpus);
}

static bool is_own_rival(const struct finding *finding)
{
    const struct thread *step_thread = finding->loop->loop->thread;
    uint64_t own_ns = 0;

    vector_for_each (item, &finding_blame(finding)->views[BY_HOLDER].items) {
        const struct thread *rival = item->subject;

        if (rival &&
            (rival->pid == step_thread->pid ||
             (!rival->leader->has_execed && thread_descends_from(rival, step_thread->pid))))
            own_ns += item->time_ns;
    }
    return own_ns > finding->lost_ns / 2;
}

char *advise(const struct summary *summary, const struct finding *finding)
{
    bool is_of_input = finding_blame(finding)->input_ns > finding->lost_ns / 2;

    if (finding->cause == PART_CPU_CONTENTION && is_own_rival(finding))
        return copy_string("The job competes with itself: give it more CPUs, or use fewer threads "
                           "and workers.");
    if (finding->cause == PART_LAUNCH_BOUND && has_long_gaps(finding))
        return copy_string("Move that work to the GPU or to a worker, or do it just after a "
                           "launch, while the GPU is busy.");
    if (finding->cause == PART_INPUT && summary->model->recording.settings.imported_from)
        return copy_string(
            "Load in more workers, or prefetch. To see what the loader waits for, "
            "profile under `stallplane record`, and join the two with `import --into`.");
    AUTO_FREE char *workers =
        remedies[finding->cause].could_use_workers && is_of_input && !finding->is_rare
            ? advise_on_workers(summary, finding)
            : NULL;

    return format_string("%s%s", remedies[finding->cause].remedy, workers ?: "");
}
