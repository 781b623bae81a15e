// SPDX-License-Identifier: BSD-2-Clause
/* Builds the data for the page's tables: threads, kernels, phases, causes and resources. */
#include "export/html/html_tables.h"

#include "analyze/findings/compute.h"
#include "export/html/html_steps.h"
#include "export/html/html_workers.h"
#include "export/json/gpu_json.h"
#include "export/json/report_json.h"
#include "export/json/system_json.h"
#include "symbols/demangle.h"

#define MAX_THREADS 40
#define MAX_PROCESSES 40
#define MAX_PHASES 200
#define MAX_RESOURCES 15 /* the limit for each category */

struct listed_thread {
    const struct thread *thread;
    bool is_hung;
};

static int compare_threads(const void *left, const void *right)
{
    const struct listed_thread *a = left, *b = right;

    if (a->is_hung != b->is_hung)
        return COMPARE(b->is_hung, a->is_hung);
    if (a->thread->state_ns[STATE_RUNNING] != b->thread->state_ns[STATE_RUNNING])
        return COMPARE(b->thread->state_ns[STATE_RUNNING], a->thread->state_ns[STATE_RUNNING]);
    return COMPARE(a->thread->index, b->thread->index);
}

/* Lists the threads involved in a hang, then the busiest. */
static json_t *describe_threads(const struct summary *summary)
{
    VECTOR(struct listed_thread) threads = {0};
    json_t *list = json_array();

    vector_for_each (thread, &summary->model->threads.all) {
        bool is_hung = false;

        vector_for_each (hang, &summary->hangs)
            is_hung |= hang->stuck == *thread || hang->root_thread == *thread;
        vector_push(&threads, (struct listed_thread){.thread = *thread, .is_hung = is_hung});
    }
    vector_sort(&threads, compare_threads);
    for (size_t i = 0; i < threads.count && i < MAX_THREADS; i++) {
        json_t *thread = describe_thread(summary, threads.items[i].thread);

        json_object_del(thread, "syscalls");
        json_array_append_new(list, thread);
    }
    vector_deinit(&threads);
    return list;
}

static json_t *describe_hung_threads(const struct summary *summary)
{
    json_t *labels = json_array();

    for (size_t i = 0; i < summary->hangs.count && i < MAX_THREADS; i++) {
        AUTO_FREE char *stuck = page_thread_label(summary, summary->hangs.items[i].stuck);
        AUTO_FREE char *culprit = page_thread_label(summary, summary->hangs.items[i].root_thread);

        json_array_append_new(labels, page_name(stuck));
        json_array_append_new(labels, page_name(culprit));
    }
    return labels;
}

/* Adds a short name to each kernel, since a full name with its templates can fill a screen. */
static json_t *describe_gpu_with_short_names(const struct summary *summary)
{
    json_t *gpu = describe_gpu(summary), *device, *kernel;
    size_t i, j;

    json_array_foreach(json_object_get(gpu, "devices"), i, device)
    {
        json_array_foreach(json_object_get(device, "top_kernels"), j, kernel)
        {
            const char *full_name = json_string_value(json_object_get(kernel, "name"));
            AUTO_FREE char *brief = full_name ? short_kernel_name(full_name) : NULL;

            json_object_set_new(kernel, "brief", page_name(brief));
            json_object_set_new(kernel, "name", page_name(full_name));
        }
    }
    return gpu;
}

static json_t *describe_named_time(const char *name, uint64_t time_ns)
{
    return OBJECT({"name", page_name(name)}, {"ns", number(time_ns)});
}

static json_t *describe_run_phases(const struct summary *summary)
{
    json_t *phases = json_array();

    for (size_t i = 0; i < summary->phases.count && i < MAX_PHASES; i++) {
        const struct run_phase *phase = &summary->phases.items[i];
        json_t *top = json_array();

        for (size_t j = 0; j < phase->top.count; j++) {
            AUTO_FREE char *name = describe_top_function(&phase->top.items[j]);

            json_array_append_new(top, describe_named_time(name, phase->top.items[j].time_ns));
        }
        json_array_append_new(phases, OBJECT({"kind", text(phase_names[phase->kind])},
                                             {"period", page_period(summary, phase->period)},
                                             {"top", top}));
    }
    return phases;
}

json_t *html_describe_capture(const struct summary *summary)
{
    const struct start_record *settings = &summary->model->recording.settings;
    json_t *system = describe_system(summary), *processes = json_object_get(system, "processes");
    size_t process_count = json_array_size(processes);

    for (size_t count = process_count; count > MAX_PROCESSES; count--)
        json_array_remove(processes, count - 1);
    json_object_del(system, "cgroups");
    json_object_del(system, "syscalls");
    return OBJECT({"recording", describe_recording(&summary->model->recording)},
                  {"realtime_s", number(settings->realtime_ns / SECOND)},
                  {"imported_from", text(settings->imported_from)},
                  {"picks_steps", json_boolean(summary->picks_steps)},
                  {"period", page_period(summary, summary->period)},
                  {"run_ns", number(period_length(summary->model->recording.period))},
                  {"phases", describe_run_phases(summary)},
                  {"hung_threads", describe_hung_threads(summary)},
                  {"threads", describe_threads(summary)},
                  {"thread_count", number(summary->model->threads.all.count)},
                  {"memory_process_count", number(summary->model->memory.processes.count)},
                  {"gpu", describe_gpu_with_short_names(summary)}, {"system", system},
                  {"process_count", number(process_count)});
}

static void add_resource(json_t *list, enum category category, const char *name, uint64_t time_ns)
{
    if (time_ns)
        json_array_append_new(list, OBJECT({"part", text(category_info[category].key)},
                                           {"name", page_name(name)}, {"ns", number(time_ns)}));
}

/* Lists each category's top resources, then one unnamed entry for the rest of its lost time. */
static json_t *describe_resources(const struct loop_summary *loop)
{
    json_t *list = json_array();

    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        const struct time_totals *times = &loop->by_category[category].views[BY_RESOURCE];
        uint64_t rest_ns = loop->by_category[category].lost_ns;

        if (category == CATEGORY_COMPUTE || category == CATEGORY_GPU_BUSY)
            continue;
        for (size_t i = 0; i < times->items.count && i < MAX_RESOURCES; i++) {
            const struct time_total *item = &times->items.items[i];

            if (!item->subject)
                continue;
            AUTO_FREE char *preemptor =
                category == CATEGORY_CPU_CONTENTION && item->number
                    ? format_string("%s (pid %u)", (const char *)item->subject, item->number)
                    : NULL;

            add_resource(list, category, preemptor ?: item->subject, item->time_ns);
            rest_ns = sub_sat(rest_ns, item->time_ns);
        }
        add_resource(list, category, NULL, rest_ns);
    }
    return list;
}

static json_t *describe_compute_time(const struct loop_summary *loop)
{
    AUTO_SITES site_list sites = compute_sites(loop);
    json_t *activities = json_array(), *lines = json_array();

    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        if (loop->compute_ns[activity])
            json_array_append_new(activities, describe_named_time(activity_names[activity],
                                                                  loop->compute_ns[activity]));
    for (size_t i = 0; i < sites.count && i < TOP_FUNCTIONS && sites.items[i].time_ns; i++) {
        AUTO_FREE char *name = describe_frame(sites.items[i].frame);

        json_array_append_new(lines, describe_named_time(name, sites.items[i].time_ns));
    }
    return OBJECT({"ns", number(loop->totals.categories_ns[CATEGORY_COMPUTE])},
                  {"activities", activities}, {"lines", lines});
}

/*
 * Adds each of the loop's `causes` with its remedies. The text report, by contrast, has room only
 * for the remedies of the largest causes.
 */
static void add_causes(json_t *list, const finding_list *causes, const struct loop_summary *loop)
{
    vector_for_each (cause, causes) {
        if (cause->loop != loop)
            continue;
        json_t *remedies = json_array();

        vector_for_each (remedy, &cause->remedies)
            json_array_append_new(remedies, describe_remedy(remedy));
        json_array_append_new(
            list, OBJECT({"part", text(category_info[cause->cause].key)},
                         {"ns", number(cause->lost_ns)}, {"whole_ns", number(cause->whole_ns)},
                         {"is_first_batch", json_boolean(cause->is_first_batch)},
                         {"guessed", json_boolean(cause->is_guess)},
                         {"where", describe_where(&cause->where)}, {"remedies", remedies}));
    }
}

static char *name_loop(const struct summary *summary, const struct loop_summary *loop)
{
    const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);
    const struct thread *leader = loop->loop->thread->leader;
    bool has_many_jobs = scope_has_many_jobs(summary->model->recording.settings.scope);
    AUTO_FREE char *rank = name_rank(joined);
    const char *title = joined->title;

    if (has_many_jobs)
        title = leader->script ?: leader->name;
    return format_string("%s, %s: %s step%s%s", title ?: "job", rank,
                         format_count(loop->steps.count).text, loop->steps.count == 1 ? "" : "s",
                         loop->loop->is_evaluation ? " of evaluation" : "");
}

json_t *html_describe_loop(const struct html_capture *capture, const struct loop_summary *loop)
{
    const struct summary *summary = capture->summary;
    AUTO_FREE char *name = name_loop(summary, loop);
    AUTO_FREE char *thread = page_thread_label(summary, loop->loop->thread);
    json_t *causes = json_array();

    add_causes(causes, &summary->findings, loop);
    add_causes(causes, &summary->minor, loop);
    return OBJECT(
        {"name", page_name(name)}, {"thread", page_name(thread)},
        {"position", number(summary_joined_loop(summary, loop->loop)->position)},
        {"counted", number(loop->totals.steps)}, {"whole_ns", number(loop->totals.whole_ns)},
        {"covered_ns", number(loop_summary_covered_ns(loop))},
        {"between_ns", number(loop->totals.whole_ns - loop->totals.length_ns)},
        {"compute", describe_compute_time(loop)}, {"workers", html_describe_workers(loop)},
        {"causes", causes}, {"resources", describe_resources(loop)},
        {"steps", html_describe_steps(capture, loop)});
}
