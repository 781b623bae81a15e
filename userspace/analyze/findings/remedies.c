// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/remedies.h"

#include "analyze/findings/evidence.h"
#include "analyze/findings/gpu_evidence.h"
#include "base/text.h"

#define USEFUL_SPARE_CPUS 0.5

/* Where the cause is in the making of input, what is said of workers follows. */
static const struct {
    const char *remedy;
    bool could_use_workers;
} remedies[CATEGORY_COUNT] = {
    [CATEGORY_HANDOFF] = {"Return fewer and larger tensors in each batch: every one is passed by "
                          "itself."},
    [CATEGORY_INPUT] = {"Record at --level normal, as root, to see why. If that is how this was "
                        "recorded, the producer is outside the job."},
    [CATEGORY_INPUT_CPU] = {"Do that work once, ahead of training, or cache its result.", true},
    [CATEGORY_STORAGE] =
        {"Read fewer, larger pieces in order, or keep the data on a faster disk or in "
         "memory.",
         true},
    [CATEGORY_NETWORK] = {"Make concurrent or batched requests, or keep a local copy.", true},
    [CATEGORY_LOCK] = {"Hold the lock for less time, share it between readers, or give each worker "
                       "its own. More workers would only queue for it."},
    [CATEGORY_GIL] = {"Move that thread's work into a process, or have it run less often."},
    [CATEGORY_CPU_QUOTA] = {"Raise the CPU limit, or size thread pools and workers to it "
                            "(OMP_NUM_THREADS, num_workers)."},
    [CATEGORY_CPU_CONTENTION] = {"Move the other work to other CPUs or another host, or widen this "
                                 "job's affinity."},
    [CATEGORY_SLEEP] = {"Shorten or remove the sleep, or wait for the event itself.", true},
    [CATEGORY_WORKER_STARTUP] = {"Keep the workers between epochs (persistent_workers=True), or do "
                                 "their set-up once, before they start."},
    [CATEGORY_CHECKPOINT] = {"Save less often, save less, or save in the background."},
    [CATEGORY_GC] =
        {"Call gc.freeze() after set-up, and collect less often: raise gc.set_threshold, "
         "and take gc.collect() out of the loop."},
    [CATEGORY_PAGE_FAULTS] =
        {"Reuse buffers instead of allocating them for each batch, or use huge "
         "pages."},
    [CATEGORY_COMPILE] =
        {"Keep the shapes and types of the arguments the same from call to call, and "
         "compile once, outside the loop."},
    [CATEGORY_EVALUATION] = {"Evaluate less often, on fewer batches, or in another process."},
    [CATEGORY_LOGGING] = {"Log less often or less, or write the log in the background."},
    [CATEGORY_DEBUG] = {"Switch the debugging aid off: detect_anomaly, a profiler, a debugger or a "
                        "check for NaNs."},
    [CATEGORY_CALL_OVERHEAD] = {"Do that set-up once, before the loop."},
    [CATEGORY_BETWEEN_STEPS] =
        {"Do that work less often or in the background. If it is part of the "
         "step, mark it so."},
    [CATEGORY_LAUNCH_BOUND] =
        {"Launch fewer and larger kernels: a bigger batch, a fused optimiser, "
         "torch.compile or CUDA graphs."},
    [CATEGORY_GPU_SYNC] = {"Keep results on the GPU and read them every so many steps: .item(), "
                           ".cpu() and printing a tensor each wait for it."},
    [CATEGORY_GPU_COPY] = {"Copy from pinned memory and do not wait (pin_memory=True, "
                           "non_blocking=True), or copy less."},
    [CATEGORY_GPU_ALLOCATOR] = {"Leave the allocator room: use a smaller batch, or set "
                                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. Take any "
                                "empty_cache() out of the loop."},
    [CATEGORY_GPU_QUEUED] =
        {"See whether another process uses the GPU (nvidia-smi). If none does, a "
         "stream waits for an event, a host function or another GPU: the timeline "
         "shows which kernel is held back."},
    [CATEGORY_GPU_THROTTLED] =
        {"Have that GPU's cooling and power supply checked (nvidia-smi -q -d "
         "PERFORMANCE), or use another."},
    [CATEGORY_GPU_IMBALANCE] =
        {"Run a process for each GPU (DistributedDataParallel or FSDP), or split "
         "each batch so that the GPUs work at once."},
    [CATEGORY_COMMUNICATION] =
        {"Send less or less often: accumulate gradients, use a larger batch or a "
         "smaller type, or overlap the exchange with compute. If the bandwidth "
         "is below the network's, NCCL_DEBUG=INFO shows which transport it uses."},
    [CATEGORY_PIPELINE_BUBBLE] =
        {"Use more micro-batches in a step, an interleaved schedule, or fewer "
         "stages; and give the stages equal work."},
    [CATEGORY_GROWTH] =
        {"Find what that code keeps from step to step, such as a list, a cache or a "
         "graph, and reset or bound it."},
    [CATEGORY_SLOW_STEPS] = {"Run that code less often, on less data, or beside the loop."},
    [CATEGORY_OUTSIDE_MODEL] =
        {"Run that code less often, do it on whole tensors, or move it to the "
         "loader's workers or to another process."},
};

/* By the library whose frames lead to the activity. */
static const struct {
    enum category cause;
    enum activity activity;
    const char *library;
    const char *remedy;
} library_remedies[] = {
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "torch/",
     "Pad batches to a few shapes, or use torch.compile(dynamic=True). TORCH_LOGS=recompiles says "
     "what changed."},
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "jax/",
     "Pad batches to a few shapes, and call jax.jit once, outside the loop. "
     "JAX_EXPLAIN_CACHE_MISSES=1 says what changed."},
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "tensorflow/",
     "Pass tensors of one shape and not Python numbers, or give tf.function an input_signature. "
     "Create it once, outside the loop."},
    {CATEGORY_CALL_OVERHEAD, ACTIVITY_CALL_OVERHEAD, "keras/",
     "Each predict or fit builds a whole tf.data pipeline. In a loop, call predict_on_batch, "
     "train_on_batch or the model itself."},
};

static const char *remedy_for_library(const struct finding *finding)
{
    const struct stack *stack = tally_top(&finding->blame->views[BY_PYTHON_STACK]).subject;

    for (size_t i = 0; i < ARRAY_LENGTH(library_remedies); i++) {
        const struct frame *entry = stack_find_activity(stack, library_remedies[i].activity);

        /* Keras sets up through TensorFlow, so its frames are further out. */
        for (size_t depth = entry ? (size_t)(entry - stack->frames) + 1 : 0; depth--;)
            if (library_remedies[i].cause == finding->cause &&
                starts_with(frame_path(&stack->frames[depth]) ?: "", library_remedies[i].library))
                return library_remedies[i].remedy;
    }
    return NULL;
}

/* How many more CPUs the thread could have used while the loop ran. False if that is not known. */
static bool find_spare_cpus(const struct model *model, const cpu_load_list *loads,
                            const struct loop_summary *loop, const struct thread *thread,
                            double *cpus)
{
    struct period period = loop_summary_period(loop);
    size_t first = vector_partition(loads, load, load->time_ns < period.start_ns);
    size_t end = vector_partition(loads, load, load->time_ns <= period.end_ns);

    if (end < first + 2) /* a short loop has to make do with the ticks around it */
        end = min_u64(end + 1, loads->count);
    if (end < first + 2)
        first = sub_sat(first, 1);
    if (end < first + 2)
        return false;
    const struct cpu_load *from = &loads->items[first], *to = &loads->items[end - 1];
    double span_ns = (double)max_u64(sub_sat(to->time_ns, from->time_ns), 1);
    double allowed = thread->allowed_cpus, quota = model->recording.settings.quota_millicpus / 1e3;

    if (quota > 0 && (!thread->allowed_cpus || quota < allowed))
        allowed = quota;
    double unused = allowed - (double)sub_sat(to->job_running_ns, from->job_running_ns) / span_ns;

    *cpus = (double)sub_sat(to->host_idle_ns, from->host_idle_ns) / span_ns;
    if (allowed > 0 && unused < *cpus)
        *cpus = unused;
    return true;
}

static bool is_held_by(const struct loop_summary *loop, enum category cause)
{
    return loop->totals.categories_ns[cause] > loop->totals.whole_ns / MINOR_DIVISOR;
}

/* A new string, or NULL. */
static char *remedy_by_workers(const struct model *model, const cpu_load_list *loads,
                               const struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    const struct thread *worker = tally_top(&finding->blame->views[BY_THREAD]).subject;
    double spare_cpus;

    if (is_held_by(loop, CATEGORY_LOCK))
        return copy_string("A lock serialises the workers, so adding any will not help.");
    if (is_held_by(loop, CATEGORY_GIL))
        return copy_string("Threads share one GIL, so any more workers must be processes.");
    if (!worker || !find_spare_cpus(model, loads, loop, worker, &spare_cpus))
        return NULL;
    if (spare_cpus < USEFUL_SPARE_CPUS || is_held_by(loop, CATEGORY_CPU_QUOTA)) {
        /* Workers that mostly wait need little CPU. */
        bool is_cpu_bound =
            finding->cause == CATEGORY_INPUT_CPU && !is_held_by(loop, CATEGORY_NETWORK) &&
            !is_held_by(loop, CATEGORY_STORAGE) && !is_held_by(loop, CATEGORY_SLEEP);

        return is_cpu_bound ? copy_string("No CPU is spare, so adding workers will not help.")
                            : NULL;
    }
    return format_string(blame_is_mostly_on(finding->blame, loop->loop->thread)
                             ? "Load in workers, beside the training: %.1f CPUs were idle."
                             : "Use more workers: %.1f CPUs were idle.",
                         spare_cpus);
}

static bool competes_with_itself(const struct finding *finding)
{
    const struct thread *step_thread = finding->loop->loop->thread;
    uint64_t own_ns = 0;

    vector_for_each (item, &finding->blame->views[BY_HOLDER].items) {
        const struct thread *other = item->subject;

        if (other &&
            (other->pid == step_thread->pid ||
             (!other->leader->has_execed && thread_descends_from(other, step_thread->pid))))
            own_ns += item->time_ns;
    }
    return own_ns > finding->lost_ns / 2;
}

/* Where the evidence is more particular than the cause. A new string, or NULL. */
static char *particular_remedy(const struct model *model, const struct finding *finding)
{
    const struct blame *blame = finding->blame;
    const struct finding *joined = finding->loop->communication;
    const char *pool = blame_spinning_pool(blame), *on_gpu = particular_gpu_remedy(model, finding);

    if (pool)
        return format_string("Limit the thread pool with %s=1, or to the CPUs that each process "
                             "has to itself.",
                             pool);
    if (finding->cause == CATEGORY_CPU_CONTENTION && competes_with_itself(finding))
        return copy_string("The job competes with itself: give it more CPUs, or use fewer threads "
                           "and workers.");
    if (finding->cause == CATEGORY_COMMUNICATION && joined && joined->advice)
        return copy_string(joined->advice);
    if (on_gpu)
        return copy_string(on_gpu);
    if (finding->cause == CATEGORY_INPUT && model->recording.settings.imported_from)
        return copy_string(
            "Load in more workers, or prefetch. To see what the loader waits for, "
            "profile under `stallplane record`, and join the two with `import --into`.");
    if (finding->is_first_batch)
        return copy_string("If a shuffle buffer is filling, shuffle the file names and not the "
                           "decoded data, or make it smaller. Else prepare the data beforehand.");
    if (count_helpers(model, finding, NULL))
        return copy_string("Do that work inside the process, with a library, or keep one helper "
                           "running.");
    if (blame->stream_ns > blame->lost_ns / 2)
        return copy_string(
            "Read several streams at once, with more workers, or keep a local copy.");
    return copy_string(remedy_for_library(finding));
}

void find_remedies(const struct model *model, const cpu_load_list *loads, struct finding *finding)
{
    const struct blame *blame = finding->blame;
    char *particular = particular_remedy(model, finding);

    finding_add_remedy(finding, particular ?: copy_string(remedies[finding->cause].remedy));
    if (particular)
        return;
    if (blame->displaced_ns > blame->lost_ns / 2) {
        finding_add_remedy(finding, copy_string("Give the job more CPUs, or leave the workers some "
                                                "with a lower OMP_NUM_THREADS."));
    } else if (remedies[finding->cause].could_use_workers && blame->input_ns > blame->lost_ns / 2) {
        char *workers = remedy_by_workers(model, loads, finding);

        if (workers)
            finding_add_remedy(finding, workers);
    }
}
