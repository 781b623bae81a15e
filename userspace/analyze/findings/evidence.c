// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/evidence.h"

#include <inttypes.h>
#include <stdio.h>

#include "analyze/findings/describe.h"
#include "analyze/findings/remedies.h"
#include "base/text.h"
#include "base/units.h"

#define LONGEST_LINE_BYTES 320
#define LISTED_STEPS 5
#define SHOWN_CALLERS 2
#define SHOWN_LEAVES 2
#define SHOWN_NATIVE_CALLERS 6

/* The end of a long line is kept too: that is where a path has its file. */
void evidence_add(struct evidence *evidence, const char *format, ...)
{
    va_list arguments;
    size_t used = 0;

    va_start(arguments, format);
    AUTO_FREE char *raw = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *line = text_abridged(raw, LONGEST_LINE_BYTES);

    vector_for_each (earlier, &evidence->lines)
        used += strlen(*earlier) + 1;
    if (used + strlen(line) <= EVIDENCE_MAX_CHARACTERS)
        vector_push(&evidence->lines, take(line));
}

void evidence_deinit(struct evidence *evidence)
{
    vector_for_each (line, &evidence->lines)
        free(*line);
    vector_deinit(&evidence->lines);
}

#define say(finding, ...) evidence_add(&(finding)->evidence, __VA_ARGS__)

static void say_quota(struct finding *finding, const char *who)
{
    struct tally_item cgroup = tally_top(&finding_blame(finding)->views[BY_RESOURCE]);
    struct short_text lost = format_duration(finding->lost_ns);

    if (cgroup.subject)
        say(finding, "cgroup %s allows %.3g CPUs, and throttled %s for %s",
            (const char *)cgroup.subject, cgroup.number / 1000.0, who, lost.text);
    else
        say(finding, "a cgroup throttled %s for %s", who, lost.text);
}

/* Rivals are tallied by name and process, and told by name. */
static void say_rivals(struct finding *finding, const char *who)
{
    const struct tally *rivals = &finding_blame(finding)->views[BY_RESOURCE];
    const struct thread *victim = tally_top(&finding_blame(finding)->views[BY_THREAD]).subject;
    struct tally_item top = tally_top(rivals);
    size_t processes = 0;

    vector_for_each (rival, &rivals->items)
        processes += rival->subject == top.subject;
    AUTO_FREE char *which = processes > 1 ? format_string(" (%zu processes)", processes)
                            : top.number  ? format_string(" (pid %u)", top.number)
                                          : copy_string("");
    if (top.subject)
        say(finding, "%s: kept off the CPU by %s%s", who, (const char *)top.subject, which);
    else
        say(finding, "%s: ready to run, but given no CPU", who);
    vector_for_each (rival, &rivals->items) {
        if (rival->subject && rival->subject != top.subject && rival->time_ns > top.time_ns / 4) {
            say(finding, "and by %s", (const char *)rival->subject);
            break;
        }
    }
    if (victim && victim->allowed_cpus)
        say(finding, "its affinity allows %u CPU%s", victim->allowed_cpus,
            victim->allowed_cpus == 1 ? "" : "s");
}

static void say_collection(struct finding *finding, const char *who)
{
    uint32_t generations = tally_top(&finding_blame(finding)->views[BY_RESOURCE]).number;

    if (generations)
        say(finding, "%s: collecting generation %u", who, generations - 1);
    else
        say(finding, "%s: collecting garbage", who);
}

/* What a step has of this on average, rounded. */
static uint64_t each_gpu_step(const struct loop_totals *totals, uint64_t sum)
{
    return (sum + totals->gpu_steps / 2) / max_u64(totals->gpu_steps, 1);
}

/* `call` is a CUDA call or the framework's operator, and may be NULL. */
static void say_gpu_cause(struct finding *finding, const char *who, const char *call)
{
    const struct loop_totals *totals = &finding->loop->totals;
    const struct step_gpu *gpu = &totals->gpu;

    if (finding->cause == PART_GPU_SYNC) {
        say(finding, "%s: waits for the GPU in %s, and then has nothing queued", who,
            call ?: "CUDA");
        say(finding, "waits in a step: %s", format_count(each_gpu_step(totals, gpu->syncs)).text);
    } else if (finding->cause == PART_GPU_COPY) {
        say(finding, "%s: copies %s of pageable memory a step, in %s", who,
            format_size(each_gpu_step(totals, gpu->pageable_bytes)).text, call ?: "CUDA");
    } else {
        say(finding, "%s: busy on the CPU %s", who,
            has_long_gaps(finding) ? "for long stretches with no launch" : "between launches");
        say(finding, "kernels in a step: %s, of %s on average",
            format_count(each_gpu_step(totals, gpu->kernels)).text,
            format_duration(gpu->kernel_ns / max_u64(gpu->kernels, 1)).text);
        if (call)
            say(finding, "next to launch: %s", call);
    }
}

static void say_who_and_what(struct finding *finding)
{
    /* With a resource, and without. */
    static const char *const doings[PARTS][2] = {
        [PART_HANDOFF] = {NULL, "pickling and sharing batches"},
        [PART_INPUT] = {"waiting on", "waiting, for reasons that were not recorded"},
        [PART_INPUT_CPU] = {NULL, "busy on the CPU"},
        [PART_STORAGE] = {"waiting for", "waiting for files"},
        [PART_NETWORK] = {"waiting for", "waiting on sockets"},
        [PART_LOCK] = {"waiting to lock", "waiting for a lock"},
        [PART_GIL] = {NULL, "holding the GIL"},
        [PART_SLEEP] = {NULL, "sleeping"},
        [PART_WORKER_STARTUP] = {NULL, "starting up, before a first batch"},
        [PART_CHECKPOINT] = {"saving", "saving files"},
        [PART_PAGE_FAULTS] = {NULL, "touching fresh memory"},
    };
    const struct blame *blame = finding_blame(finding);
    const char *const *doing = doings[finding->cause];
    AUTO_FREE char *who =
        name_threads(&blame->views[BY_THREAD], finding->loop->loop->thread)
            ?: copy_string(finding->cause == PART_GIL ? "another thread" : "the training thread");
    AUTO_FREE char *what = name_resources(&blame->views[BY_RESOURCE]);

    if (finding->cause == PART_CPU_QUOTA)
        say_quota(finding, who);
    else if (finding->cause == PART_CPU_CONTENTION)
        say_rivals(finding, who);
    else if (finding->cause == PART_GC)
        say_collection(finding, who);
    else if (finding->cause >= PART_LAUNCH_BOUND && finding->cause <= PART_GPU_COPY)
        say_gpu_cause(finding, who, what);
    else if (what && doing[0])
        say(finding, "%s: %s %s", who, doing[0], what);
    else
        say(finding, "%s: %s", who, doing[1]);
}

static void say_site(struct finding *finding, const char *prefix, const struct site *site,
                     const struct tally *stacks, bool shows_share)
{
    AUTO_FREE char *place = describe_frame(site->frame);

    say(finding, "%s%s%s%s", prefix, place, shows_share ? ", " : "",
        shows_share ? format_share(site->time_ns, stacks->total_ns).text : "");
}

static void say_frame(struct finding *finding, const char *prefix, const struct frame *frame)
{
    AUTO_FREE char *place = describe_frame(frame);

    say(finding, "%s%s", prefix, place);
}

static void say_python(struct finding *finding, const struct tally *stacks)
{
    struct site sites[MAX_SITES];
    size_t count = find_sites(stacks, false, sites), callers = 0;

    if (!count)
        return;
    const struct frame *inner = dominant_frame(stacks, sites[0].stack);

    say_site(finding, "", &sites[0], stacks, count > 1);
    if (inner && inner > sites[0].frame)
        say_frame(finding, "  in ", inner);
    for (const struct frame *frame = sites[0].frame;
         frame > sites[0].stack->frames && (--frame)->is_users;)
        if (frame->function[0] != '<' && callers++ < SHOWN_CALLERS)
            say_frame(finding, "  from ", frame);
    for (size_t i = 1; i < count; i++)
        say_site(finding, "", &sites[i], stacks, true);
}

static bool is_in_python(const struct blame *blame)
{
    return blame->views[BY_PYTHON_STACK].total_ns > blame->lost_ns / 5;
}

static bool is_interpreter(const struct frame *frame)
{
    return frame->file &&
           (starts_with(frame->file, "libpython") || starts_with(frame->file, "python"));
}

/* With no Python line, these are what says which operation it is. */
static void say_native_callers(struct finding *finding, const struct stack *stack)
{
    AUTO_FREE char *callers = NULL;

    for (size_t i = stack->depth - 1, shown = 0; i-- && shown++ < SHOWN_NATIVE_CALLERS;) {
        AUTO_FREE char *name = describe_function(&stack->frames[i]);

        text_append(&callers, ", ", name);
    }
    if (callers)
        say(finding, "  from %s", callers);
}

static void say_native(struct finding *finding, const struct blame *blame)
{
    const struct tally *stacks = &blame->views[BY_NATIVE_STACK];
    struct site leaves[MAX_SITES];
    size_t count = stacks->total_ns >= blame->lost_ns / 2 ? find_sites(stacks, true, leaves) : 0;

    if (!count || (is_interpreter(leaves[0].frame) && is_in_python(blame)))
        return;
    for (size_t i = 0; i < count && i < SHOWN_LEAVES; i++) {
        say_site(finding, "native: ", &leaves[i], stacks, true);
        if (!i && !is_in_python(blame))
            say_native_callers(finding, leaves[0].stack);
    }
}

static void say_holder(struct finding *finding, const struct blame *blame)
{
    AUTO_FREE char *who = name_threads(&blame->views[BY_HOLDER], finding->loop->loop->thread);
    struct site sites[MAX_SITES];

    say(finding, "held by %s", who ?: "something outside the job");
    if (find_sites(&blame->views[BY_HOLDER_STACK], false, sites))
        say_frame(finding, "  in ", sites[0].frame);
}

static void say_steps(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    uint64_t between_ns = finding_blame(finding)->between_steps_ns, hit_ns = 0, worst_ns = 0;
    char numbers[LISTED_STEPS * 24] = "";
    size_t hits = 0;

    vector_for_each (step, &loop->steps) {
        size_t used = strlen(numbers);

        if (!finding_hits(finding, step))
            continue;
        hit_ns += step->parts_ns[finding->cause];
        worst_ns = max_u64(worst_ns, step->parts_ns[finding->cause]);
        if (hits++ < LISTED_STEPS)
            snprintf(numbers + used, sizeof(numbers) - used, "%s%" PRId64, used ? ", " : "",
                     step->number);
    }
    if (hits == 1)
        say(finding, "%s in step %s", format_duration(hit_ns).text, numbers);
    else if (hits == loop->totals.steps)
        say(finding, "in every step, for up to %s", format_duration(worst_ns).text);
    else if (hits)
        say(finding, "%s each in %s of %s steps: %s%s", format_duration(hit_ns / hits).text,
            format_count(hits).text, format_count(loop->totals.steps).text, numbers,
            hits > LISTED_STEPS ? "..." : "");
    if (between_ns > finding->lost_ns / 10)
        say(finding, "%s in all between steps", format_duration(between_ns).text);
}

void gather_evidence(struct finding *finding)
{
    const struct blame *blame = finding_blame(finding);
    enum part cause = finding->cause;
    struct site waiters[MAX_SITES];

    say_who_and_what(finding);
    if (is_in_python(blame))
        say_python(finding, &blame->views[BY_PYTHON_STACK]);
    if (cause == PART_LOCK)
        say_holder(finding, blame);
    if (cause == PART_INPUT_CPU || !is_in_python(blame))
        say_native(finding, blame);
    if (!is_in_python(blame) && find_sites(&blame->views[BY_WAITING_STACK], false, waiters))
        say_frame(finding, "awaited in ", waiters[0].frame);
    say_steps(finding);
}
