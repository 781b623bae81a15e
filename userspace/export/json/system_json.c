// SPDX-License-Identifier: BSD-2-Clause
/* Describes a host's processes, cgroups, slow syscalls and slow files for the JSON report. */
#include "export/json/system_json.h"

#include "export/json/json_values.h"

#define MAX_SLOW_WORK_ROWS 50
#define MAX_PREEMPTORS 5

static json_t *describe_preemptors(const struct time_totals *preemptors)
{
    json_t *list = json_array();

    for (size_t i = 0; i < preemptors->items.count && i < MAX_PREEMPTORS; i++) {
        const struct time_total *preemptor = &preemptors->items.items[i];

        json_array_append_new(list, OBJECT({"pid", measured(preemptor->number, preemptor->number)},
                                           {"name", text(preemptor->subject)},
                                           {"delay_ns", number(preemptor->time_ns)}));
    }
    return list;
}

static json_t *describe_process(const struct process_use *process)
{
    const struct thread *leader = process->leader;

    return OBJECT({"pid", number(leader->pid)},
                  {"inner_pid", measured(leader->inner_pid, leader->inner_pid)},
                  {"name", text(leader->name)}, {"script", text(leader->script)},
                  {"cgroup", text(leader->cgroup)}, {"threads", number(process->threads)},
                  {"running_ns", number(process->usage.running_ns)},
                  {"runnable_ns", number(process->usage.runnable_ns)},
                  {"throttled_ns", number(process->usage.throttled_ns)},
                  {"throttled_by", text(time_totals_top(&process->quotas).subject)},
                  {"delayed_by", describe_preemptors(&process->preemptors)});
}

static json_t *describe_cgroup(const struct cgroup_use *cgroup)
{
    return OBJECT({"path", text(cgroup->key)}, {"processes", number(cgroup->processes)},
                  {"running_ns", number(cgroup->usage.running_ns)},
                  {"runnable_ns", number(cgroup->usage.runnable_ns)},
                  {"throttled_ns", number(cgroup->usage.throttled_ns)});
}

static json_t *describe_slow_work(struct slow_work *table, const char *name_key,
                                  const char *longest_on_key)
{
    json_t *list = json_array();

    hash_for_each (work, table) {
        if (json_array_size(list) == MAX_SLOW_WORK_ROWS)
            break;
        json_array_append_new(
            list, OBJECT({name_key, text(work->key.name)}, {"pid", number(work->leader->pid)},
                         {"count", number(work->count)}, {"total_ns", number(work->total_ns)},
                         {"longest_ns", number(work->longest_ns)},
                         {longest_on_key, text(work->longest_on)}));
    }
    return list;
}

json_t *describe_system(const struct summary *summary)
{
    const struct system_view *view = analysis_system(summary->analysis);
    const struct recording *recording = &summary->model->recording;

    if (!view)
        return json_null();
    json_t *processes = json_array(), *cgroups = json_array();

    hash_for_each (process, view->processes)
        json_array_append_new(processes, describe_process(process));
    hash_for_each (cgroup, view->cgroups)
        json_array_append_new(cgroups, describe_cgroup(cgroup));
    return OBJECT({"cpus", number(recording->settings.cpus)}, {"processes", processes},
                  {"cgroups", cgroups},
                  {"syscalls", recording_has_syscalls(recording)
                                   ? describe_slow_work(view->syscalls, "syscall", "resource")
                                   : json_null()},
                  {"files", describe_slow_work(view->files, "path", "syscall")});
}
