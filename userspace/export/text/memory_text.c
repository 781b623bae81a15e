// SPDX-License-Identifier: BSD-2-Clause
/* Prints the peak and the growth of host memory. */
#include "export/text/memory_text.h"

#include "analyze/findings/memory_growth.h"
#include "base/text.h"
#include "export/text/terminal.h"

/* Returns the first loop whose memory grows, or else the first loop whose memory was measured. */
static const struct loop_summary *choose_loop(const struct summary *summary)
{
    const struct loop_summary *chosen = NULL;

    vector_for_each (loop, &summary->loops) {
        struct memory_growth growth = memory_growth_of(loop);

        if (!host_memory_find(&summary->model->memory, loop->loop->thread->pid))
            continue;
        if (growth.own_bytes || growth.workers_bytes)
            return loop;
        chosen = chosen ?: loop;
    }
    return chosen;
}

/*
 * Returns the process with the highest peak among those that existed during `when`, or NULL. If
 * `pid` is not 0, considers only the descendants of that process.
 */
static const struct memory_process *largest_process(const struct host_memory *memory, uint32_t pid,
                                                    struct period when)
{
    const struct memory_process *largest = NULL;

    vector_for_each (item, &memory->processes) {
        const struct memory_process *process = *item;
        bool is_larger = !largest || process->peak_bytes > largest->peak_bytes;
        bool was_alive = process->period.start_ns < when.end_ns &&
                         (!process->has_ended || process->period.end_ns > when.start_ns);

        if (is_larger && was_alive && (!pid || memory_process_descends_from(process, pid)))
            largest = process;
    }
    return largest;
}

/* Appends nothing if the size is 0. */
static void append_size(char **text, const char *before, uint64_t size_bytes, const char *after)
{
    AUTO_FREE char *clause = format_string("%s%s", format_size(size_bytes).text, after);

    if (size_bytes)
        text_append(text, before, clause);
}

/* Processes share pages, so their sizes are never added up. */
void print_memory(FILE *out, const struct summary *summary)
{
    const struct host_memory *memory = &summary->model->memory;
    const struct loop_summary *loop = choose_loop(summary);
    const struct memory_process *process =
        loop ? host_memory_find(memory, loop->loop->thread->pid)
             : largest_process(memory, 0, (struct period){0, UINT64_MAX});

    if (!process)
        return;
    /* A program that ran only during start-up, such as ldconfig, does not count as a worker. */
    const struct memory_process *worker =
        loop ? largest_process(memory, process->pid, loop_summary_period(loop)) : NULL;
    struct memory_growth growth = loop ? memory_growth_of(loop) : (struct memory_growth){0};
    AUTO_FREE char *text = format_string("peak %s resident", format_size(process->peak_bytes).text);
    bool needs_name = loop ? summary->loops.count > 1 || analysis_system(summary->analysis)
                           : memory->processes.count > 1;

    if (needs_name) {
        AUTO_FREE char *name =
            format_string("%s %u", memory_process_name(process) ?: "process", process->pid);

        text_append(&text, " in ", name);
    }
    append_size(&text, ", growing by ", growth.own_bytes, " a step");
    append_size(&text, "; largest worker ", worker ? worker->peak_bytes : 0, "");
    append_size(&text, "; workers grow by ", growth.workers_bytes, " a step in all");
    print_wrapped(out, "Memory: ", "%s.", text);
}
