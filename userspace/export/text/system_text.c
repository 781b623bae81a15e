// SPDX-License-Identifier: BSD-2-Clause
/*
 * Prints the busiest processes and cgroups, run-queue delays, and the slowest syscalls and files.
 */
#include "export/text/system_text.h"

#include "analyze/findings/names.h"
#include "base/text.h"
#include "export/text/terminal.h"
#include "formats/probe_events.h"

#define MAX_ROWS 5
#define MAX_DELAYED_PROCESSES 3
#define SHOWN_PREEMPTORS 2
#define MIN_DELAY_DIVISOR                                                                          \
    10 /* list a preemptor or quota that caused a tenth of the delay or more */
#define DELAY_SOURCE_LEAD "             "

static char *name_preemptor(const struct time_total *preemptor, uint32_t delayed_pid)
{
    const char *name = preemptor->subject;
    uint32_t pid = preemptor->number;

    if (pid == delayed_pid)
        return copy_string("its own threads");
    if (pid)
        return format_string("%s (pid %u)", name ?: "unnamed", pid);
    if (name && strcmp(name, OTHER_USER_NAME) == 0)
        return copy_string(name);
    return format_string("%s, outside this PID namespace", name ?: "unnamed");
}

static char *name_process(const struct thread *leader)
{
    char *name = name_thread(leader);

    if (leader->script)
        text_append(&name, " ", leader->script);
    return name;
}

static void print_usage(FILE *out, const struct usage *usage, uint64_t whole_ns, const char *name)
{
    AUTO_FREE char *lead =
        format_string("%11.2f %9s  ", (double)usage->running_ns / (double)whole_ns,
                      format_duration(usage->runnable_ns).text);

    print_wrapped(out, lead, "%s", name);
}

static void print_busiest(FILE *out, const struct system_view *view, uint64_t whole_ns)
{
    size_t rows = 0;

    print_line(out, "%11s %9s  %s", "CPUs", "delay", "busiest processes");
    hash_for_each (process, view->processes) {
        if (rows++ == MAX_ROWS)
            break;
        AUTO_FREE char *name = name_process(process->leader);

        print_usage(out, &process->usage, whole_ns, name);
    }
    rows = 0;
    print_line(out, "%11s %9s  %s", "CPUs", "delay", "busiest cgroups");
    hash_for_each (cgroup, view->cgroups) {
        if (rows++ == MAX_ROWS)
            break;
        print_usage(out, &cgroup->usage, whole_ns, cgroup->key ?: "(not known)");
    }
}

/* Prints the CPU quota and the preemptors that caused the process's run-queue delay. */
static void print_delay_sources(FILE *out, const struct process_use *process)
{
    uint64_t delay_ns = max_u64(process->usage.runnable_ns,
                                process->usage.throttled_ns + process->preemptors.total_ns);
    struct time_total quota = time_totals_top(&process->quotas);

    if (quota.subject && quota.time_ns >= delay_ns / MIN_DELAY_DIVISOR)
        print_wrapped(out, DELAY_SOURCE_LEAD, "%s throttled: cgroup %s allows %.3g CPUs",
                      format_share(quota.time_ns, delay_ns).text, (const char *)quota.subject,
                      quota.number / 1000.0);
    for (size_t i = 0; i < process->preemptors.items.count && i < SHOWN_PREEMPTORS; i++) {
        const struct time_total *preemptor = &process->preemptors.items.items[i];
        AUTO_FREE char *who = name_preemptor(preemptor, process->leader->pid);

        if (preemptor->time_ns >= delay_ns / MIN_DELAY_DIVISOR)
            print_wrapped(out, DELAY_SOURCE_LEAD, "%s behind %s",
                          format_share(preemptor->time_ns, delay_ns).text, who);
    }
}

static void print_delays(FILE *out, const struct system_view *view)
{
    const struct process_use *delayed[MAX_DELAYED_PROCESSES];
    size_t count = most_delayed_processes(view, MAX_DELAYED_PROCESSES, delayed);

    if (count)
        print_line(out, "Run-queue delay:");
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = name_process(delayed[i]->leader);
        AUTO_FREE char *lead =
            format_string("%11s  ", format_duration(delayed[i]->usage.runnable_ns).text);

        print_wrapped(out, lead, "%s", name);
        print_delay_sources(out, delayed[i]);
    }
}

static void print_slow_work(FILE *out, const char *heading, struct slow_work *table,
                            bool is_syscall_table)
{
    size_t rows = 0;

    if (table)
        print_line(out, "%11s %9s %7s  %s", "total", "longest", "count", heading);
    hash_for_each (work, table) {
        if (rows++ == MAX_ROWS)
            break;
        AUTO_FREE char *who = name_thread(work->leader);
        AUTO_FREE char *lead =
            format_string("%11s %9s %7s  ", format_duration(work->total_ns).text,
                          format_duration(work->longest_ns).text, format_count(work->count).text);
        const char *longest_on = work->longest_on;
        const char *preposition = is_syscall_table ? " on " : " in ";

        print_wrapped(out, lead, "%s%s%s, by %s%s", work->key.name, longest_on ? preposition : "",
                      longest_on ?: "", who, work->has_other_processes ? " and others" : "");
    }
}

void print_system(FILE *out, const struct summary *summary, const struct system_view *view)
{
    const struct recording *recording = &summary->model->recording;
    uint64_t whole_ns = max_u64(period_length(recording->period), 1);
    unsigned processes = HASH_COUNT(view->processes);

    print_wrapped(out, "", "%s: %s process%s used %.2f of %u CPUs for %s",
                  recording->settings.title ?: "recording", format_count(processes).text,
                  processes == 1 ? "" : "es", (double)view->running_ns / (double)whole_ns,
                  recording->settings.cpus, format_duration(whole_ns).text);
    print_busiest(out, view, whole_ns);
    print_delays(out, view);
    print_slow_work(out, "slowest syscalls", view->syscalls, true);
    print_slow_work(out, "files waited for", view->files, false);
}
