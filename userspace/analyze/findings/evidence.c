// SPDX-License-Identifier: BSD-2-Clause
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

#define say(finding, ...) evidence_add(&(finding)->evidence, __VA_ARGS__)

static void say_quota(struct finding *finding, const char *who)
{
    struct time_total cgroup = time_totals_top(&finding->totals->views[BY_RESOURCE]);
    struct short_text lost = format_duration(finding->lost_ns);

    if (cgroup.subject)
        say(finding, "cgroup %s allows %.3g CPUs, and throttled %s for %s",
            (const char *)cgroup.subject, cgroup.number / 1000.0, who, lost.text);
    else
        say(finding, "a cgroup throttled %s for %s", who, lost.text);
}

/* Preemptors are tallied by name and process, and told by name. */
static void say_preemptors(struct finding *finding, const char *who)
{
    const struct time_totals *preemptors = &finding->totals->views[BY_RESOURCE];
    const struct thread *victim = time_totals_top(&finding->totals->views[BY_THREAD]).subject;
    struct time_total top = time_totals_top(preemptors);
    size_t processes = 0;

    vector_for_each (other, &preemptors->items)
        processes += other->subject == top.subject;
    AUTO_FREE char *which = processes > 1 ? format_string(" (%zu processes)", processes)
                            : top.number  ? format_string(" (pid %u)", top.number)
                                          : copy_string("");
    if (cause_spinning_pool(finding->totals) && top.subject)
        say(finding, "%s: more threads than CPUs, and the thread pool of %s%s spins", who,
            (const char *)top.subject, which);
    else if (top.subject)
        say(finding, "%s: kept off the CPU by %s%s", who, (const char *)top.subject, which);
    else
        say(finding, "%s: ready to run, but given no CPU", who);
    vector_for_each (other, &preemptors->items) {
        if (other->subject && other->subject != top.subject && other->time_ns > top.time_ns / 4) {
            say(finding, "and by %s", (const char *)other->subject);
            break;
        }
    }
    if (victim && victim->allowed_cpus)
        say(finding, "its affinity allows %u CPU%s", victim->allowed_cpus,
            victim->allowed_cpus == 1 ? "" : "s");
}

static void say_collection(struct finding *finding, const char *who)
{
    uint32_t generations = time_totals_top(&finding->totals->views[BY_RESOURCE]).number;

    if (generations)
        say(finding, "%s: collecting generation %u", who, generations - 1);
    else
        say(finding, "%s: collecting garbage", who);
}

static void say_extra_code(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    const struct extra_code *code =
        finding->cause == CATEGORY_GROWTH ? &loop->growing_code : &loop->slow_code;
    AUTO_FREE char *place = code->step_ns ? describe_extra_code(code) : NULL;

    if (finding->cause != CATEGORY_GROWTH) {
        say(finding, "only the slow steps run %s", place);
        return;
    }
    say(finding, "a step's compute grows from %s to %s", format_duration(loop->grows_from_ns).text,
        format_duration(loop->grows_to_ns).text);
    if (place)
        say(finding, "late steps spend %s more in %s", format_duration(code->step_ns).text, place);
}

static void say_who_and_what(const struct model *model, struct finding *finding)
{
    const struct cause_totals *totals = finding->totals;
    const struct category_info *info = &category_info[finding->cause];
    AUTO_FREE char *who =
        name_threads(&totals->views[BY_THREAD], finding->loop->loop->thread)
            ?: copy_string(finding->cause == CATEGORY_GIL ? "another thread"
                                                          : "the training thread");
    AUTO_FREE char *what = name_resources(&totals->views[BY_RESOURCE]);

    if (finding->cause == CATEGORY_CPU_QUOTA)
        say_quota(finding, who);
    else if (finding->cause == CATEGORY_CPU_CONTENTION)
        say_preemptors(finding, who);
    else if (finding->cause == CATEGORY_GC)
        say_collection(finding, who);
    else if (category_info[finding->cause].is_on_gpu || is_drivers_compiling(finding))
        add_gpu_cause_evidence(model, finding, who, what);
    else if (finding->cause == CATEGORY_GROWTH || finding->cause == CATEGORY_SLOW_STEPS)
        say_extra_code(finding);
    else if (finding->cause == CATEGORY_DEBUG && detects_anomalies(finding->loop))
        say(finding,
            "detect_anomaly takes a traceback in each operation; its checks add to backward");
    else if (totals->displaced_ns > totals->lost_ns / 2)
        say(finding, "%s: busy on the CPUs that the model needs", who);
    else if (totals->stream_ns > totals->lost_ns / 2 && what)
        say(finding, "%s: waiting for %s, whose stream sets the pace", who, what);
    else if (what && info->evidence_on &&
             totals->views[BY_RESOURCE].total_ns >= totals->lost_ns / 100)
        say(finding, "%s: %s %s", who, info->evidence_on, what);
    else
        say(finding, "%s: %s", who, info->evidence);
}

/* A line has its own share, and not its function's. */
static void say_site(struct finding *finding, const char *prefix, const struct site *site,
                     const struct time_totals *stacks, bool shows_share)
{
    AUTO_FREE char *place = describe_frame_briefly(site->frame);
    struct short_text share = format_share(site->line_ns, stacks->total_ns);

    if (site->time_ns - site->line_ns > stacks->total_ns / MINOR_DIVISOR)
        say(finding, "%s%s, %s; the whole function %s", prefix, place, share.text,
            format_share(site->time_ns, stacks->total_ns).text);
    else
        say(finding, "%s%s%s%s", prefix, place, shows_share ? ", " : "",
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

static void say_callers(struct finding *finding, const struct site *site)
{
    const struct frame *frame = site->frame;
    size_t shown = 0;

    if (!frame->is_users && stack_caller(site->stack) < frame && !site->stack->is_in_worker) {
        frame = stack_caller(site->stack);
        evidence_add_frame(&finding->evidence, "  from ", frame);
        shown++;
    }
    while (frame > site->stack->frames && (--frame)->is_users)
        if (frame->function[0] != '<' && shown++ < SHOWN_SITES - 1)
            evidence_add_frame(&finding->evidence, "  from ", frame);
}

/* For work that a library does, the frame that begins it says more than any deep inside. */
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

static void say_python(struct finding *finding, const struct time_totals *stacks)
{
    bool is_asked_for = finding->cause == CATEGORY_COMPILE ||
                        finding->cause == CATEGORY_EVALUATION || finding->cause == CATEGORY_DEBUG;
    AUTO_SITES site_list sites =
        find_sites(stacks, is_asked_for ? stack_caller : stack_site, BY_FUNCTION);
    size_t count = count_shown(&sites, stacks);

    if (!count)
        return;
    const struct frame *inner = inner_frame(finding, stacks, &sites.items[0]);

    say_site(finding, "", &sites.items[0], stacks, count > 1);
    if (inner && inner->activity != ACTIVITY_FORWARD)
        evidence_add_frame(&finding->evidence, "  in ", inner);
    say_callers(finding, &sites.items[0]);
    for (size_t i = 1; i < count; i++)
        say_site(finding, "", &sites.items[i], stacks, true);
}

static bool is_in_python(const struct cause_totals *totals)
{
    return totals->views[BY_PYTHON_STACK].total_ns > totals->lost_ns / 5;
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

    for (size_t i = stack->depth - 1, shown = 0; i-- && shown++ < (size_t)2 * SHOWN_SITES;) {
        AUTO_FREE char *name = describe_function(&stack->frames[i]);

        text_append(&callers, ", ", name);
    }
    if (callers)
        say(finding, "  from %s", callers);
}

static void say_native(struct finding *finding, const struct cause_totals *totals)
{
    const struct time_totals *stacks = &totals->views[BY_NATIVE_STACK];
    AUTO_SITES site_list leaves = find_sites(stacks, innermost, BY_FUNCTION);
    size_t count = stacks->total_ns >= totals->lost_ns / 2 ? count_shown(&leaves, stacks) : 0;

    if (!count || (is_interpreter(leaves.items[0].frame) && is_in_python(totals)))
        return;
    for (size_t i = 0; i < count && i < SHOWN_SITES - 1; i++) {
        say_site(finding, "native: ", &leaves.items[i], stacks, true);
        if (!i && !is_in_python(totals))
            say_native_callers(finding, leaves.items[0].stack);
    }
}

/* Returns the frame, or NULL if there are no stacks. */
static const struct frame *say_chief_site(struct finding *finding, const char *prefix,
                                          const struct time_totals *stacks)
{
    AUTO_SITES site_list sites = find_sites(stacks, stack_site, BY_FUNCTION);

    if (!sites.count)
        return NULL;
    evidence_add_frame(&finding->evidence, prefix, sites.items[0].frame);
    return sites.items[0].frame;
}

static void say_holder(struct finding *finding, const struct cause_totals *totals)
{
    AUTO_FREE char *who = name_threads(&totals->views[BY_HOLDER], finding->loop->loop->thread);

    say(finding, "held by %s", who ?: "something outside the job");
    say_chief_site(finding, "  in ", &totals->views[BY_HOLDER_STACK]);
}

static bool is_helper(const struct finding *finding, const struct thread *thread)
{
    return thread && thread->leader->has_execed &&
           thread->leader->born_ns > finding->loop->steps.items[0].period.start_ns;
}

size_t count_helpers(const struct model *model, const struct finding *finding, char **names)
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
        count += *each == (*each)->leader && is_helper(finding, *each) &&
                 (*each)->born_ns < period.end_ns && intern_lookup(&programs, (*each)->name) &&
                 thread_descends_from(*each, finding->loop->loop->thread->pid);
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

/* Returns whether there are any. */
static bool say_helpers(const struct model *model, struct finding *finding)
{
    AUTO_FREE char *names = NULL;
    size_t count = count_helpers(model, finding, &names);

    if (count && is_largest_cause(finding))
        say(finding, "starts %s processes in %s steps: %s", format_count(count).text,
            format_count(finding->loop->steps.count).text, names);
    return count;
}

static void say_steps(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    uint64_t between_ns = finding->totals->between_steps_ns, hit_ns = 0, worst_ns = 0;
    char numbers[LISTED_STEPS * 24] = "";
    size_t hits = 0;

    vector_for_each (step, &loop->steps) {
        size_t used = strlen(numbers);

        if (!finding_hits(finding, step))
            continue;
        hit_ns += step_category_ns(step, finding->cause);
        worst_ns = max_u64(worst_ns, step_category_ns(step, finding->cause));
        if (hits++ < LISTED_STEPS)
            snprintf(numbers + used, sizeof(numbers) - used, "%s%" PRId64, used ? ", " : "",
                     step->number);
    }
    const char *when = between_ns > finding->lost_ns / 2 ? "before" : "in";

    if (finding->is_first_batch)
        say(finding, "%s before the first batch came", format_duration(hit_ns).text);
    else if (hits == 1)
        say(finding, "%s %s step %s", format_duration(hit_ns).text, when, numbers);
    else if (hits == loop->totals.steps)
        say(finding, "%s every step, for up to %s", when, format_duration(worst_ns).text);
    else if (hits)
        say(finding, "%s each %s %s of %s steps: %s%s", format_duration(hit_ns / hits).text, when,
            format_count(hits).text, format_count(loop->totals.steps).text, numbers,
            hits > LISTED_STEPS ? "..." : "");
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

static void say_collectives(struct finding *finding)
{
    const struct finding *joined = finding->loop->communication;

    if (finding->cause == CATEGORY_PIPELINE_BUBBLE) {
        say(finding, "waits in sends and receives for the pipeline's other stages");
    } else if (joined) {
        evidence_append(&finding->evidence, &joined->evidence);
        finding->where = where_copy(&joined->where);
    }
}

void gather_evidence(const struct model *model, struct finding *finding, bool names_steps)
{
    const struct cause_totals *totals = finding->totals;
    enum category cause = finding->cause;

    if (category_info[cause].is_in_collective) {
        say_collectives(finding);
        return;
    }
    find_threads_and_resource(finding);
    say_who_and_what(model, finding);
    if (cause == CATEGORY_EVALUATION && finding->loop->slow_category == cause &&
        !finding->is_first_batch && finding->loop->slow_code_ns > finding->lost_ns / 4)
        say_extra_code(finding);
    bool has_helpers = say_helpers(model, finding);

    /* With no line that stands out, any would be a false lead. */
    if (is_in_python(totals) && (cause != CATEGORY_GROWTH || finding->loop->growing_code.step_ns))
        say_python(finding, &totals->views[BY_PYTHON_STACK]);
    if (cause == CATEGORY_INPUT_CPU || !is_in_python(totals))
        say_native(finding, totals);
    /* Any line may lose its CPU. */
    if ((!is_in_python(totals) || has_helpers) && cause != CATEGORY_CPU_CONTENTION &&
        cause != CATEGORY_CPU_QUOTA) {
        const struct frame *waiter =
            say_chief_site(finding, "awaited in ", &totals->views[BY_WAITING_STACK]);

        if (waiter && has_helpers)
            where_set_frame(&finding->where, waiter);
    }
    if (cause == CATEGORY_LOCK)
        say_holder(finding, totals);
    if (finding->is_guess)
        say(finding, "that this is input is a guess from a function's name");
    if (names_steps && cause != CATEGORY_GROWTH && cause != CATEGORY_OUTSIDE_MODEL)
        say_steps(finding);
}
