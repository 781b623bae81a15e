// SPDX-License-Identifier: BSD-2-Clause
/* Writes one capture's JSON report, which follows formats/report.schema.json. */
#include "export/json/report_json.h"

#include "analyze/findings/compute.h"
#include "analyze/findings/memory_growth.h"
#include "analyze/hangs/hang_evidence.h"
#include "analyze/ranks/straggler_evidence.h"
#include "capture/schema.h"
#include "export/json/gpu_json.h"
#include "export/json/system_json.h"
#include "export/json/what_if_json.h"
#include "export/report.h"

#define MAX_WAITS 20

/* Callers use this for each item of a long list, so that the list is never all in memory. */
void put_json(FILE *out, const char *before, json_t *value, size_t flags)
{
    fputs(before, out);
    json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6) | flags);
    json_decref(value);
}

json_t *describe_times_by_category(const uint64_t categories_ns[CATEGORY_COUNT])
{
    json_t *categories = json_object();

    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        if (categories_ns[category])
            json_object_set_new(categories, category_info[category].key,
                                number(categories_ns[category]));
    return categories;
}

/* Compute, input and unknown are listed even when they are 0, provided that they were measured. */
static json_t *describe_step_categories(const struct step *step)
{
    const bool is_always_listed[CATEGORY_COUNT] = {[CATEGORY_COMPUTE] = step->has_states,
                                                   [CATEGORY_INPUT] = step->has_input,
                                                   [CATEGORY_UNKNOWN] = true};
    json_t *categories = json_object();

    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        if (step->categories_ns[category] || is_always_listed[category])
            json_object_set_new(categories, category_info[category].key,
                                number(step->categories_ns[category]));
    return categories;
}

static json_t *describe_gap(const struct step *step)
{
    if (!step->gap.length_ns)
        return json_null();
    return OBJECT({"ns", number(step->gap.length_ns)},
                  {"input_ns", measured(step->has_input, step->gap.input_ns)},
                  {"parts_ns", describe_times_by_category(step->gap.categories_ns)});
}

static json_t *describe_function_time(const struct frame *frame, const char *name, uint64_t time_ns)
{
    AUTO_FREE char *function = frame ? describe_function(frame) : NULL;

    return OBJECT(
        {"function", text(function ?: name)}, {"file", text(frame ? frame_path(frame) : NULL)},
        {"line", measured(frame && frame->line, frame ? frame->line : 0)}, {"ns", number(time_ns)});
}

static json_t *describe_compute_sites(const struct loop_summary *loop)
{
    AUTO_SITES site_list sites = compute_sites(loop);
    json_t *list = json_array();

    for (size_t i = 0; i < sites.count && i < TOP_FUNCTIONS && sites.items[i].time_ns; i++)
        json_array_append_new(
            list, describe_function_time(sites.items[i].frame, NULL, sites.items[i].time_ns));
    return list;
}

/* An activity that was not measured is null, not 0. For example, forward needs stacks. */
static json_t *describe_activities(const struct loop_summary *loop)
{
    const uint64_t *times_ns = loop->activities_ns;
    bool has_forward_or_backward = times_ns[ACTIVITY_FORWARD] || times_ns[ACTIVITY_BACKWARD];
    json_t *activities = json_object();

    for (enum activity activity = 0; activity < ACTIVITIES; activity++) {
        bool is_model_activity = ACTIVITY_BIT(activity) & MODEL_ACTIVITIES;
        bool is_measured = is_model_activity
                               ? has_forward_or_backward
                               : loop->totals.input_length_ns || loop->compute.samples;

        if (times_ns[activity] || is_model_activity || activity == ACTIVITY_INPUT)
            json_object_set_new(activities, activity_names[activity],
                                measured(times_ns[activity] || is_measured, times_ns[activity]));
    }
    return activities;
}

json_t *describe_phases(const struct summary *summary)
{
    json_t *phases = json_array();

    vector_for_each (phase, &summary->phases) {
        json_t *top = json_array();

        for (size_t i = 0; i < phase->top.count; i++) {
            const struct top_function *function = &phase->top.items[i];

            json_array_append_new(top, describe_function_time(function->frame, function->activity,
                                                              function->time_ns));
        }
        json_array_append_new(phases,
                              OBJECT({"kind", text(phase_names[phase->kind])},
                                     {"start_ns", number(phase->period.start_ns)},
                                     {"end_ns", number(phase->period.end_ns)}, {"top", top}));
    }
    return phases;
}

json_t *describe_where(const struct where *where)
{
    json_t *pids = json_array();

    vector_for_each (pid, &where->pids)
        json_array_append_new(pids, number(*pid));
    return OBJECT({"pids", pids}, {"thread", text(where->thread)},
                  {"resource", text(where->resource)}, {"function", text(where->function)},
                  {"file", text(where->file)}, {"line", measured(where->line, where->line)});
}

json_t *describe_remedy(const struct remedy *remedy)
{
    return with_gain(
        OBJECT({"change", text(remedy->change)}, {"assumption", text(remedy->assumption)}),
        remedy->gain);
}

static json_t *describe_step_memory(const struct step_memory *memory)
{
    if (!memory->resident_bytes && !memory->workers)
        return json_null();
    return OBJECT({"resident_bytes", measured(memory->resident_bytes, memory->resident_bytes)},
                  {"peak_bytes", measured(memory->peak_bytes, memory->peak_bytes)},
                  {"workers", number(memory->workers)},
                  {"workers_bytes", measured(memory->workers, memory->workers_bytes)});
}

static json_t *describe_step(const struct recording *recording, const struct step *step)
{
    uint64_t state_ns[THREAD_STATES], unknown_ns = period_length(step->period);

    for (size_t state = 0; state < THREAD_STATES; state++) {
        state_ns[state] = step->input_state_ns[state] + step->work_state_ns[state];
        unknown_ns -= state_ns[state];
    }
    return OBJECT(
        {"number", json_integer(step->number)}, {"start_ns", number(step->period.start_ns)},
        {"end_ns", number(step->period.end_ns)},
        {"input_ns", measured(step->has_input, step->input_ns)},
        {"parts_ns", describe_step_categories(step)},
        {"thread_ns", !step->has_states
                          ? json_null()
                          : OBJECT({"running", number(state_ns[STATE_RUNNING])},
                                   {"runnable", measured(recording_has_cpu_waits(recording),
                                                         state_ns[STATE_RUNNABLE])},
                                   {"blocked", number(state_ns[STATE_BLOCKED])},
                                   {"unknown", number(unknown_ns)})},
        {"before", describe_gap(step)},
        {"cuda_sync_ns", measured(step->has_gpu_waits, step->gpu_wait_ns)},
        {"memory", describe_step_memory(&step->memory)}, {"gpu", describe_step_gpu(step)});
}

static json_t *describe_waits(const struct loop_summary *loop)
{
    json_t *waits = json_array();

    for (size_t i = 0; i < loop->waits.count && i < MAX_WAITS; i++) {
        const struct step_wait *wait = &loop->waits.items[i];

        json_array_append_new(waits, OBJECT({"syscall", text(wait->syscall)},
                                            {"resource", text(wait->resource)},
                                            {"in_input", json_boolean(wait->is_input)},
                                            {"blocked_ns", number(wait->blocked_ns)}));
    }
    return waits;
}

/* Returns the index of the loop's job. The ranks of one job share an index. */
static json_t *describe_job_index(const struct summary *summary, const struct rank_loop *loop)
{
    for (size_t i = 0; i < summary->join.ranks->jobs.count; i++)
        if (summary->join.ranks->jobs.items[i] == loop->job)
            return number(i);
    return json_null();
}

/*
 * Describes each stretch of steps whose detail was dropped by thinning, leaving only their times.
 */
static json_t *describe_timed_steps(const struct loop_summary *loop)
{
    json_t *list = json_array();

    if (!loop->timed.count)
        return list;
    vector_for_each (timed, loop->timed_list)
        json_array_append_new(
            list,
            OBJECT({"start_ns", number(timed->period.start_ns)},
                   {"end_ns", number(timed->period.end_ns)}, {"steps", number(timed->count)},
                   {"mean_ns", number(timed->whole_ns / timed->count)},
                   {"longest_ns", number(timed->longest_ns)},
                   {"input_share",
                    share(timed->input_ns, loop->totals.input_length_ns ? timed->whole_ns : 0)}));
    return list;
}

void put_loop(FILE *out, const struct summary *summary, const struct loop_summary *loop)
{
    const struct step_method_info *method = &step_method_info[loop->loop->method];
    const struct loop_totals *totals = &loop->totals;
    struct memory_growth growth = memory_growth_of(loop);
    const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);

    put_json(
        out, "\n {",
        OBJECT({"host", text(summary->model->recording.settings.host)},
               {"pid", number(loop->loop->thread->pid)}, {"tid", number(loop->loop->thread->tid)},
               {"rank", measured(joined->has_rank, joined->rank.rank)},
               {"world_size",
                measured(joined->has_rank && joined->rank.world_size, joined->rank.world_size)},
               {"job", describe_job_index(summary, joined)},
               {"capture", summary->join.ranks == &summary->join.own_ranks
                               ? NULL
                               : number(summary->join.capture)},
               {"source", text(method->source)}, {"method", text(method->description)},
               {"evaluation", json_boolean(loop->loop->is_evaluation)},
               {"uncounted_steps", number(loop->uncounted_steps)},
               {"mean_ns", number(totals->length_ns / totals->steps)},
               {"median_ns", number(totals->median_ns)},
               {"verdict", text(verdict_keys[loop->verdict])},
               {"lost_share", share(loop->lost_ns, totals->whole_ns)},
               {"coverage", share(loop_summary_covered_ns(loop),
                                  period_length(summary->model->recording.period))},
               {"between_steps_ns", number(totals->whole_ns - totals->length_ns)},
               {"activities_ns", describe_activities(loop)}, {"top", describe_compute_sites(loop)},
               {"input_share", share(totals->input_ns, totals->input_length_ns)},
               {"memory_growth_bytes", measured(growth.own_bytes, growth.own_bytes)},
               {"workers_growth_bytes", measured(growth.workers_bytes, growth.workers_bytes)},
               {"waits", describe_waits(loop)}, {"gpu", describe_loop_gpu(loop)},
               {"devices", describe_loop_devices(loop)},
               {"timed_steps", describe_timed_steps(loop)}),
        JSON_EMBED);
    fputs(", \"steps\": [", out);
    vector_for_each (step, &loop->steps)
        put_json(out, step == loop->steps.items ? "\n  " : ",\n  ",
                 describe_step(&summary->model->recording, step), 0);
    fputs("]}", out);
}

static json_t *describe_evidence(const struct evidence *evidence)
{
    json_t *lines = json_array();

    vector_for_each (line, &evidence->lines)
        json_array_append_new(lines, text(*line + strspn(*line, " ")));
    return lines;
}

static json_t *describe_straggler(const struct delay *delay)
{
    const struct rank_loop *straggler = delay->straggler;

    return OBJECT({"rank", measured(straggler->has_rank, straggler->rank.rank)},
                  {"host", text(straggler->host)}, {"pid", number(straggler->pid)},
                  {"loop", number(straggler->position)},
                  {"cause", text(late_cause_key(delay->cause))});
}

static json_t *describe_absent_rank(const struct rank_process *absent)
{
    return OBJECT({"rank", measured(absent->has_rank, absent->rank)}, {"host", text(absent->host)},
                  {"pid", number(absent->pid)},
                  {"loop", measured(absent->loop, absent->loop ? absent->loop->position : 0)},
                  {"cause", text("hang")});
}

static json_t *describe_slow_link_rank(const struct finding *finding, const struct rank_job *job)
{
    if (finding->cause != CATEGORY_COMMUNICATION || !job || !job->slow_link.rank)
        return NULL;
    const struct rank_loop *loop = job->slow_link.rank;

    return OBJECT({"rank", measured(loop->has_rank, loop->rank.rank)}, {"host", text(loop->host)},
                  {"pid", number(loop->pid)}, {"loop", number(loop->position)});
}

static json_t *describe_finding(const struct summary *summary, const struct finding *finding)
{
    json_t *evidence = describe_evidence(&finding->evidence), *steps = json_array();
    json_t *remedies = json_array();
    double speedup = finding->best_speedup;
    const struct rank_loop *joined = summary_joined_loop(summary, finding->loop->loop);

    vector_for_each (remedy, &finding->remedies)
        json_array_append_new(remedies, describe_remedy(remedy));
    vector_for_each (step, &finding->loop->steps)
        if (finding_affects_step(finding, step))
            json_array_append_new(steps, json_integer(step->number));
    return OBJECT(
        {"cause", text(category_info[finding->cause].key)}, {"lost_ns", number(finding->lost_ns)},
        {"share", share(finding->lost_ns, finding->whole_ns)}, {"loop", number(joined->position)},
        {"evidence", evidence}, {"where", describe_where(&finding->where)},
        {"guessed", json_boolean(finding->is_guess)}, {"advice", text(finding->advice)},
        {"remedies", remedies}, {"best_speedup", speedup > 0 ? json_real(speedup) : json_null()},
        {"steps", steps}, {"hang", json_null()},
        {"slow_link", describe_slow_link_rank(finding, joined->job)},
        {"straggler", finding->cause == CATEGORY_STRAGGLER
                          ? describe_straggler(joined->waits.main_delay)
                          : NULL});
}

static json_t *describe_hang_finding(const struct summary *summary, const struct hang *hang)
{
    uint64_t lost_ns = period_length(hang->period);
    AUTO_FREE char *verdict = describe_hang(hang);
    json_t *steps = json_array();
    json_t *remedies = json_array();

    json_array_append_new(remedies,
                          describe_remedy(&(struct remedy){.change = (char *)hang->info->advice}));
    if (hang->has_step)
        json_array_append_new(steps, json_integer(hang->step_number));
    return OBJECT(
        {"cause", text(hang->info->key)}, {"lost_ns", number(lost_ns)},
        {"share", share(lost_ns, max_u64(period_length(summary->model->recording.period), 1))},
        {"loop", json_null()}, {"evidence", describe_evidence(&hang->evidence)},
        {"where", describe_where(&hang->where)}, {"guessed", json_false()},
        {"advice", text(hang->info->advice)}, {"remedies", remedies}, {"best_speedup", json_null()},
        {"steps", steps}, {"straggler", hang->absent ? describe_absent_rank(hang->absent) : NULL},
        {"hang",
         OBJECT({"verdict", text(verdict)}, {"pid", number(hang->stuck->pid)},
                {"tid", number(hang->stuck->tid)}, {"culprit_tid", number(hang->root_thread->tid)},
                {"start_ns", number(hang->period.start_ns)}, {"waited_ns", number(hang->length_ns)},
                {"interrupted", json_boolean(hang->was_interrupted)})});
}

/* Merges the hangs and the findings by lost time, most first. Both lists are already sorted. */
json_t *describe_findings(const struct summary *summary)
{
    json_t *findings = json_array();
    size_t next_hang = 0;

    for (size_t i = 0; i <= summary->findings.count; i++) {
        const struct finding *next =
            i < summary->findings.count ? &summary->findings.items[i] : NULL;

        while (next_hang < summary->hangs.count &&
               (!next || period_length(summary->hangs.items[next_hang].period) >= next->lost_ns))
            json_array_append_new(
                findings, describe_hang_finding(summary, &summary->hangs.items[next_hang++]));
        if (next)
            json_array_append_new(findings, describe_finding(summary, next));
    }
    return findings;
}

static json_t *describe_stack(const struct stack *stack)
{
    json_t *frames = stack ? json_array() : json_null();

    for (size_t i = stack ? stack->depth : 0; i--;) {
        AUTO_FREE char *frame = describe_frame(&stack->frames[i]);

        json_array_append_new(frames, text(frame));
    }
    return frames;
}

static json_t *describe_unfinished_wait(const struct summary *summary, const struct thread *thread)
{
    const struct long_wait *wait = open_wait_of(analysis_progress(summary->analysis), thread);

    if (!wait)
        return json_null();
    return OBJECT(
        {"syscall", text(wait->syscall)}, {"resource", text(wait->resource)},
        {"waited_ns", number(long_wait_length(wait, summary->model->recording.period.end_ns))},
        {"python_stack", describe_stack(wait->python)},
        {"native_stack", describe_stack(wait->native)}, {"kernel_stack", text(wait->kernel)},
        {"holder_tid", measured(wait->holder_tid, wait->holder_tid)},
        {"holder", text(wait->holder)});
}

static json_t *describe_thread_waits(const struct summary *summary, const struct thread *thread)
{
    struct wait_sum waits[THREAD_WAITS];
    size_t count =
        longest_waits(thread_recent_past_of(analysis_window(summary->analysis), thread), waits);
    json_t *list = thread->has_sums ? json_array() : json_null();

    for (size_t i = 0; i < count && thread->has_sums; i++)
        json_array_append_new(list, OBJECT({"syscall", text(waits[i].syscall)},
                                           {"resource", text(waits[i].resource)},
                                           {"blocked_ns", number(waits[i].blocked_ns)}));
    return list;
}

json_t *describe_thread(const struct summary *summary, const struct thread *thread)
{
    bool has_syscalls = recording_has_syscalls(&summary->model->recording);
    bool has_cpu_waits = thread->has_sums && recording_has_cpu_waits(&summary->model->recording);
    uint64_t gpu_wait_ns =
        thread_recent_past_of(analysis_window(summary->analysis), thread)->gpu_wait_ns;
    json_t *syscalls = has_syscalls && thread->has_sums ? json_object() : json_null();

    vector_for_each (call, &thread->syscalls) {
        AUTO_FREE char *name = text_as_utf8(call->name);

        json_object_set_new(
            syscalls, name,
            OBJECT({"count", number(call->count)}, {"total_ns", number(call->total_ns)}));
    }
    return OBJECT({"pid", measured(thread->pid, thread->pid)}, {"tid", number(thread->tid)},
                  {"name", text(thread->name)},
                  {"running_ns", measured(thread->has_sums, thread->state_ns[STATE_RUNNING])},
                  {"runnable_ns", measured(has_cpu_waits, thread->state_ns[STATE_RUNNABLE])},
                  {"blocked_ns", measured(thread->has_sums, thread->state_ns[STATE_BLOCKED])},
                  {"switches", measured(has_cpu_waits, thread->switches)}, {"syscalls", syscalls},
                  {"waits", describe_thread_waits(summary, thread)},
                  {"open_wait", describe_unfinished_wait(summary, thread)},
                  {"cuda_sync_ns", measured(gpu_wait_ns, gpu_wait_ns)});
}

json_t *describe_memory(const struct memory_process *process)
{
    return OBJECT({"pid", number(process->pid)}, {"name", text(memory_process_name(process))},
                  {"start_bytes", number(process->start_bytes)},
                  {"end_bytes", number(process->end_bytes)},
                  {"peak_bytes", number(process->peak_bytes)});
}

json_t *describe_lost(const struct recording *recording)
{
    json_t *lost = json_object();

    vector_for_each (loss, &recording->losses) {
        AUTO_FREE char *counter = text_as_utf8(loss->counter);

        json_object_set_new(lost, counter, number(loss->count));
    }
    json_object_set_new(lost, "total",
                        measured(recording->losses.count, recording_total_loss(recording)));
    return lost;
}

/* Returns NULL for a recording that has only marks and GPU work. */
static const char *source_of(const struct start_record *settings)
{
    if (settings->imported_from)
        return "imported";
    if (settings->sample_period_ns)
        return "sampled";
    return settings->no_probes_reason ? NULL : "probes";
}

json_t *describe_recording(const struct recording *recording)
{
    const struct start_record *settings = &recording->settings;
    bool has_level = settings->level >= LEVEL_LIGHT && settings->level <= LEVEL_FULL;

    return OBJECT(
        {"host", text(settings->host)}, {"title", text(settings->title)},
        {"level", text(has_level ? level_names[settings->level] : NULL)},
        {"scope", text(settings->scope <= SCOPE_HOST ? scope_names[settings->scope] : NULL)},
        {"probes", json_boolean(!settings->no_probes_reason)},
        {"source", text(source_of(settings))}, {"start_ns", number(recording->period.start_ns)},
        {"end_ns", number(recording->period.end_ns)});
}

json_t *describe_overhead(const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    uint64_t collector_ns = recording->cost.collector_cpu_ns;
    uint64_t probes_ns = summary_probe_cost_ns(summary);

    if (!recording->has_cost)
        return json_null();
    return OBJECT({"collector_ns", number(collector_ns)}, {"probes_ns", number(probes_ns)},
                  {"cpu_share", share(collector_ns + probes_ns, period_length(recording->period))});
}

void report_write_json(const struct summary *summary, const char *viewer_command, FILE *out)
{
    const struct recording *recording = &summary->model->recording;
    json_t *warnings = json_array();

    vector_for_each (warning, &summary->warnings)
        json_array_append_new(warnings, text(*warning));
    put_json(out, "{",
             OBJECT({"format", json_integer(REPORT_FORMAT)},
                    {"complete", json_boolean(recording_is_complete(recording))},
                    {"verdict", text(verdict_keys[summary_verdict(summary)])},
                    {"recording", describe_recording(recording)},
                    {"phases", describe_phases(summary)}, {"findings", describe_findings(summary)},
                    {"system", describe_system(summary)}, {"gpu", describe_gpu(summary)},
                    {"collectives", describe_collectives(&summary->join.ranks->groups)},
                    {"lost", describe_lost(recording)}, {"overhead", describe_overhead(summary)},
                    {"warnings", warnings}, {"viewer", text(viewer_command)}),
             JSON_EMBED);

    fputs(",\n\"loops\": [", out);
    vector_for_each (loop, &summary->loops) {
        fputs(loop == summary->loops.items ? "" : ",", out);
        put_loop(out, summary, loop);
    }
    fputs("],\n\"memory\": [", out);
    vector_for_each (process, &summary->model->memory.processes)
        put_json(out, (*process)->index ? ",\n " : "\n ", describe_memory(*process), 0);
    fputs("],\n\"threads\": [", out);
    vector_for_each (thread, &summary->model->threads.all)
        put_json(out, (*thread)->index ? ",\n " : "\n ", describe_thread(summary, *thread), 0);
    fputs("]}\n", out);
}
