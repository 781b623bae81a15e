// SPDX-License-Identifier: BSD-2-Clause
/* Writes a finding's evidence from the totals of its cause. */
#include "analyze/findings/evidence.h"

#include <inttypes.h>
#include <stdio.h>

#include "analyze/core/site_totals.h"
#include "analyze/findings/gpu_evidence.h"
#include "analyze/findings/names.h"
#include "base/text.h"
#include "base/units.h"

#define LISTED_STEPS 5
#define SHOWN_SITES 3

#define add_line(finding, ...) evidence_add(&(finding)->evidence, __VA_ARGS__)

/*
 * For this cause, a segment's `resource` is the cgroup, and its `number` is the quota in
 * thousandths of a CPU.
 */
static void add_cpu_quota(struct finding *finding, const char *who)
{
    struct time_total cgroup = time_totals_top(&finding->totals->views[BY_RESOURCE]);
    struct short_text lost = format_duration(finding->lost_ns);

    if (cgroup.subject)
        add_line(finding, "cgroup %s allows %.3g CPUs, and throttled %s for %s",
                 (const char *)cgroup.subject, cgroup.number / 1000.0, who, lost.text);
    else
        add_line(finding, "a cgroup throttled %s for %s", who, lost.text);
}

/* Returns a new string to follow a preemptor's name. `pid` is 0 if it is unknown. */
static char *describe_processes(size_t count, uint32_t pid)
{
    if (count > 1)
        return format_string(" (%zu processes)", count);
    if (pid)
        return format_string(" (pid %u)", pid);
    return copy_string("");
}

/*
 * The totals have an item for each name and pid. Processes that share a name are reported together.
 */
static void add_preemptors(struct finding *finding, const char *who)
{
    const struct time_totals *preemptors = &finding->totals->views[BY_RESOURCE];
    const struct thread *victim = time_totals_top(&finding->totals->views[BY_THREAD]).subject;
    struct time_total top = time_totals_top(preemptors);
    size_t processes = 0;

    vector_for_each (other, &preemptors->items)
        if (other->subject == top.subject)
            processes++;
    AUTO_FREE char *which = describe_processes(processes, top.number);

    if (cause_spinning_pool(finding->totals) && top.subject)
        add_line(finding, "%s: more threads than CPUs, and the thread pool of %s%s spins", who,
                 (const char *)top.subject, which);
    else if (top.subject)
        add_line(finding, "%s: kept off the CPU by %s%s", who, (const char *)top.subject, which);
    else
        add_line(finding, "%s: ready to run, but given no CPU", who);
    vector_for_each (other, &preemptors->items) {
        if (other->subject && other->subject != top.subject && other->time_ns > top.time_ns / 4) {
            add_line(finding, "and by %s", (const char *)other->subject);
            break;
        }
    }
    if (victim && victim->allowed_cpus)
        add_line(finding, "its affinity allows %u CPU%s", victim->allowed_cpus,
                 victim->allowed_cpus == 1 ? "" : "s");
}

static void add_garbage_collection(struct finding *finding, const char *who)
{
    uint32_t generation_plus_one = time_totals_top(&finding->totals->views[BY_RESOURCE]).number;

    if (generation_plus_one)
        add_line(finding, "%s: collecting generation %u", who, generation_plus_one - 1);
    else
        add_line(finding, "%s: collecting garbage", who);
}

static void add_extra_code(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    const struct extra_code *code =
        finding->cause == CATEGORY_GROWTH ? &loop->growing_code : &loop->slow_code;
    AUTO_FREE char *location = code->step_ns ? describe_extra_code(code) : NULL;

    if (finding->cause != CATEGORY_GROWTH) {
        add_line(finding, "only the slow steps run %s", location);
        return;
    }
    add_line(finding, "a step's compute grows from %s to %s",
             format_duration(loop->grows_from_ns).text, format_duration(loop->grows_to_ns).text);
    if (location)
        add_line(finding, "late steps spend %s more in %s", format_duration(code->step_ns).text,
                 location);
}

static void add_first_lines(const struct model *model, struct finding *finding)
{
    const struct cause_totals *totals = finding->totals;
    const struct category_info *info = &category_info[finding->cause];
    const char *default_who =
        finding->cause == CATEGORY_GIL ? "another thread" : "the training thread";
    AUTO_FREE char *threads = name_threads(&totals->views[BY_THREAD], finding->loop->loop->thread);
    const char *who = threads ?: default_who;
    AUTO_FREE char *what = name_resources(&totals->views[BY_RESOURCE]);

    if (finding->cause == CATEGORY_CPU_QUOTA)
        add_cpu_quota(finding, who);
    else if (finding->cause == CATEGORY_CPU_CONTENTION)
        add_preemptors(finding, who);
    else if (finding->cause == CATEGORY_GC)
        add_garbage_collection(finding, who);
    else if (category_info[finding->cause].is_on_gpu || is_compiling_in_driver(finding))
        add_gpu_cause_evidence(model, finding, who, what);
    else if (finding->cause == CATEGORY_GROWTH || finding->cause == CATEGORY_SLOW_STEPS)
        add_extra_code(finding);
    else if (finding->cause == CATEGORY_DEBUG && detects_anomalies(finding->loop))
        add_line(finding,
                 "detect_anomaly records a traceback for each operation, and slows backward too");
    else if (totals->displaced_ns > totals->lost_ns / 2)
        add_line(finding, "%s: busy on the CPUs that the model needs", who);
    else if (totals->stream_ns > totals->lost_ns / 2 && what)
        add_line(finding, "%s: waiting for %s, which streams data too slowly", who, what);
    else if (what && info->evidence_on &&
             totals->views[BY_RESOURCE].total_ns >= totals->lost_ns / 100)
        add_line(finding, "%s: %s %s", who, info->evidence_on, what);
    else
        add_line(finding, "%s: %s", who, info->evidence);
}

/*
 * Shows the line's share of the time if `shows_share` is set. If the whole function's share is much
 * larger, shows both shares regardless.
 */
static void add_site(struct finding *finding, const char *prefix, const struct site *site,
                     const struct time_totals *stacks, bool shows_share)
{
    AUTO_FREE char *location = describe_frame_briefly(site->frame);
    struct short_text share = format_share(site->line_ns, stacks->total_ns);

    if (site->time_ns - site->line_ns > stacks->total_ns / MINOR_DIVISOR)
        add_line(finding, "%s%s, %s; the whole function %s", prefix, location, share.text,
                 format_share(site->time_ns, stacks->total_ns).text);
    else
        add_line(finding, "%s%s%s%s", prefix, location, shows_share ? ", " : "",
                 shows_share ? share.text : "");
    where_set_frame(&finding->where, site->frame);
}

/* How many of the sites are worth naming. */
static size_t count_shown(const site_list *sites, const struct time_totals *stacks)
{
    size_t count = min_u64(sites->count, 1);

    while (count < sites->count && count < SHOWN_SITES &&
           sites->items[count].time_ns >= stacks->total_ns / MINOR_DIVISOR)
        count++;
    return count;
}

static void add_callers(struct finding *finding, const struct site *site)
{
    const struct frame *frame = site->frame;
    size_t shown = 0;

    if (!frame->is_user_defined && stack_caller(site->stack) < frame &&
        !site->stack->is_in_worker) {
        frame = stack_caller(site->stack);
        evidence_add_frame(&finding->evidence, "  from ", frame);
        shown++;
    }
    while (frame > site->stack->frames && (--frame)->is_user_defined)
        if (frame->function[0] != '<' && shown++ < SHOWN_SITES - 1)
            evidence_add_frame(&finding->evidence, "  from ", frame);
}

/*
 * Chooses the frame to show beneath a site. For deliberate work in a library, such as saving a
 * checkpoint, the library's entry point is more useful than a frame deep inside it.
 */
static const struct frame *inner_frame(const struct finding *finding,
                                       const struct time_totals *stacks, const struct site *site)
{
    enum activity activity = stack_activity(site->stack);
    const struct frame *entry = stack_find_activity(site->stack, activity);

    if (activity > ACTIVITY_COMMUNICATION && entry > site->frame &&
        category_info[finding->cause].is_deliberate)
        return entry;
    return dominant_frame(stacks, site);
}

static void add_python_sites(struct finding *finding, const struct time_totals *stacks)
{
    bool is_requested = finding->cause == CATEGORY_COMPILE ||
                        finding->cause == CATEGORY_EVALUATION || finding->cause == CATEGORY_DEBUG;
    AUTO_SITES site_list sites =
        find_sites(stacks, is_requested ? stack_caller : stack_site, BY_FUNCTION);
    size_t count = count_shown(&sites, stacks);

    if (!count)
        return;
    const struct frame *inner = inner_frame(finding, stacks, &sites.items[0]);

    add_site(finding, "", &sites.items[0], stacks, count > 1);
    if (inner && inner->activity != ACTIVITY_FORWARD)
        evidence_add_frame(&finding->evidence, "  in ", inner);
    add_callers(finding, &sites.items[0]);
    for (size_t i = 1; i < count; i++)
        add_site(finding, "", &sites.items[i], stacks, true);
}

static bool has_python_stacks(const struct cause_totals *totals)
{
    return totals->views[BY_PYTHON_STACK].total_ns > totals->lost_ns / 5;
}

static bool is_interpreter(const struct frame *frame)
{
    return frame->file &&
           (starts_with(frame->file, "libpython") || starts_with(frame->file, "python"));
}

/* Without a Python stack, only the native callers show which operation was running. */
static void add_native_callers(struct finding *finding, const struct stack *stack)
{
    AUTO_FREE char *callers = NULL;

    for (size_t i = stack->depth - 1, shown = 0; i-- && shown++ < (size_t)2 * SHOWN_SITES;) {
        AUTO_FREE char *name = describe_function(&stack->frames[i]);

        text_append(&callers, ", ", name);
    }
    if (callers)
        add_line(finding, "  from %s", callers);
}

static void add_native_sites(struct finding *finding, const struct cause_totals *totals)
{
    const struct time_totals *stacks = &totals->views[BY_NATIVE_STACK];
    AUTO_SITES site_list leaves = find_sites(stacks, innermost, BY_FUNCTION);
    size_t count = stacks->total_ns >= totals->lost_ns / 2 ? count_shown(&leaves, stacks) : 0;

    if (!count || (is_interpreter(leaves.items[0].frame) && has_python_stacks(totals)))
        return;
    for (size_t i = 0; i < count && i < SHOWN_SITES - 1; i++) {
        add_site(finding, "native: ", &leaves.items[i], stacks, true);
        if (!i && !has_python_stacks(totals))
            add_native_callers(finding, leaves.items[0].stack);
    }
}

/* Adds the site with the most time. Returns its frame, or NULL if there are no stacks. */
static const struct frame *add_top_site(struct finding *finding, const char *prefix,
                                        const struct time_totals *stacks)
{
    AUTO_SITES site_list sites = find_sites(stacks, stack_site, BY_FUNCTION);

    if (!sites.count)
        return NULL;
    evidence_add_frame(&finding->evidence, prefix, sites.items[0].frame);
    return sites.items[0].frame;
}

static void add_holder(struct finding *finding, const struct cause_totals *totals)
{
    AUTO_FREE char *who = name_threads(&totals->views[BY_HOLDER], finding->loop->loop->thread);

    add_line(finding, "held by %s", who ?: "something outside the job");
    add_top_site(finding, "  in ", &totals->views[BY_HOLDER_STACK]);
}

/* Who sent SIGSTOP is not recorded, but the same process usually sends SIGCONT. */
static void add_resumer(struct finding *finding, const struct cause_totals *totals)
{
    AUTO_FREE char *who = name_threads(&totals->views[BY_HOLDER], finding->loop->loop->thread);

    if (who)
        add_line(finding, "resumed by %s", who);
}

/* Whether the thread belongs to a program that was started after the loop began. */
static bool is_helper(const struct finding *finding, const struct thread *thread)
{
    return thread && thread->leader->has_execed &&
           thread->leader->born_ns > finding->loop->steps.items[0].period.start_ns;
}

size_t count_helper_processes(const struct model *model, const struct finding *finding,
                              char **names)
{
    CLEANUP(string_pool_deinit) struct string_pool programs = {0};
    struct period period = loop_summary_period(finding->loop);
    uint64_t helpers_ns = 0;
    size_t count = 0;

    vector_for_each (item, &finding->totals->views[BY_THREAD].items) {
        const struct thread *thread = item->subject;

        if (is_helper(finding, thread) && thread->leader->name) {
            helpers_ns += item->time_ns;
            intern(&programs, thread->leader->name);
        }
    }
    if (helpers_ns < finding->totals->views[BY_THREAD].total_ns / 2 ||
        finding->cause == CATEGORY_WORKER_STARTUP || finding->cause == CATEGORY_COMPILE)
        return 0;
    vector_for_each (each, &model->threads.all)
        if (*each == (*each)->leader && is_helper(finding, *each) &&
            (*each)->born_ns < period.end_ns && intern_lookup(&programs, (*each)->name) &&
            thread_descends_from(*each, finding->loop->loop->thread->pid))
            count++;
    if (count < 2 || count < finding->loop->steps.count / 2)
        return 0;
    for (size_t i = 0; names && i < programs.strings.count && i < SHOWN_SITES; i++)
        text_append(names, ", ", programs.strings.items[i]);
    return count;
}

static bool is_largest_cause(const struct finding *finding)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (is_cause(category) && finding->loop->totals.categories_ns[category] > finding->lost_ns)
            return false;
    return true;
}

/*
 * Returns whether the time is lost in helper programs. Adds a line that names them only if the
 * finding is the loop's largest cause.
 */
static bool add_helpers(const struct model *model, struct finding *finding)
{
    AUTO_FREE char *names = NULL;
    size_t count = count_helper_processes(model, finding, &names);

    if (count && is_largest_cause(finding))
        add_line(finding, "starts %s processes in %s steps: %s", format_count(count).text,
                 format_count(finding->loop->steps.count).text, names);
    return count;
}

static void add_affected_steps(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    uint64_t between_ns = finding->totals->between_steps_ns, affected_ns = 0, worst_ns = 0;
    char numbers[LISTED_STEPS * 24] = "";
    size_t affected_steps = 0;

    vector_for_each (step, &loop->steps) {
        size_t used = strlen(numbers);

        if (!finding_affects_step(finding, step))
            continue;
        affected_ns += step_category_ns(step, finding->cause);
        worst_ns = max_u64(worst_ns, step_category_ns(step, finding->cause));
        if (affected_steps++ < LISTED_STEPS)
            snprintf(numbers + used, sizeof(numbers) - used, "%s%" PRId64, used ? ", " : "",
                     step->number);
    }
    const char *when = between_ns > finding->lost_ns / 2 ? "before" : "in";

    if (finding->is_first_batch)
        add_line(finding, "%s before the first batch came", format_duration(affected_ns).text);
    else if (affected_steps == 1)
        add_line(finding, "%s %s step %s", format_duration(affected_ns).text, when, numbers);
    else if (affected_steps == loop->totals.steps)
        add_line(finding, "%s every step, for up to %s", when, format_duration(worst_ns).text);
    else if (affected_steps)
        add_line(finding, "%s each %s %s of %s steps: %s%s",
                 format_duration(affected_ns / affected_steps).text, when,
                 format_count(affected_steps).text, format_count(loop->totals.steps).text, numbers,
                 affected_steps > LISTED_STEPS ? "..." : "");
}

static void find_threads_and_resource(struct finding *finding)
{
    const struct time_totals *threads = &finding->totals->views[BY_THREAD];
    const struct thread *top = time_totals_top(threads).subject;

    vector_for_each (item, &threads->items)
        if (item->subject && item->time_ns >= threads->items.items[0].time_ns / MINOR_DIVISOR)
            where_add_pid(&finding->where, ((const struct thread *)item->subject)->pid);
    finding->where.thread = copy_string(top ? top->name : NULL);
    finding->where.resource =
        copy_string(time_totals_top(&finding->totals->views[BY_RESOURCE]).subject);
}

static void add_collectives(struct finding *finding)
{
    const struct finding *from_ranks = finding->loop->communication;

    if (finding->cause == CATEGORY_PIPELINE_BUBBLE) {
        add_line(finding, "waits in sends and receives for the pipeline's other stages");
    } else if (from_ranks) {
        evidence_append(&finding->evidence, &from_ranks->evidence);
        finding->where = where_copy(&from_ranks->where);
    }
}

void gather_evidence(const struct model *model, struct finding *finding, bool names_steps)
{
    const struct cause_totals *totals = finding->totals;
    enum category cause = finding->cause;

    if (category_info[cause].is_in_collective) {
        add_collectives(finding);
        return;
    }
    find_threads_and_resource(finding);
    add_first_lines(model, finding);
    if (cause == CATEGORY_EVALUATION && finding->loop->slow_category == cause &&
        !finding->is_first_batch && finding->loop->slow_code_ns > finding->lost_ns / 4)
        add_extra_code(finding);
    bool has_helpers = add_helpers(model, finding);

    /* If no line stands out as growing, naming one would mislead. */
    if (has_python_stacks(totals) &&
        (cause != CATEGORY_GROWTH || finding->loop->growing_code.step_ns))
        add_python_sites(finding, &totals->views[BY_PYTHON_STACK]);
    if (cause == CATEGORY_INPUT_CPU || !has_python_stacks(totals))
        add_native_sites(finding, totals);
    /*
     * If the cause is a lack of CPU, the line is irrelevant: a thread can be preempted or throttled
     * anywhere.
     */
    if ((!has_python_stacks(totals) || has_helpers) && cause != CATEGORY_CPU_CONTENTION &&
        cause != CATEGORY_CPU_QUOTA) {
        const struct frame *waiter =
            add_top_site(finding, "awaited in ", &totals->views[BY_WAITING_STACK]);

        if (waiter && has_helpers)
            where_set_frame(&finding->where, waiter);
    }
    if (cause == CATEGORY_LOCK)
        add_holder(finding, totals);
    if (cause == CATEGORY_STOPPED)
        add_resumer(finding, totals);
    if (finding->is_guess)
        add_line(finding, "counting this as input is a guess from a function's name");
    if (names_steps && cause != CATEGORY_GROWTH && cause != CATEGORY_OUTSIDE_MODEL)
        add_affected_steps(finding);
}
