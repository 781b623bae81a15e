// SPDX-License-Identifier: BSD-2-Clause
/* Prints the phases outside the loops, such as start-up, with their top functions. */
#include "export/text/phases_text.h"

#include "base/text.h"
#include "export/text/terminal.h"

#define MAX_PHASES 3
#define MAX_FUNCTIONS_IN_PHASE 3
#define MAX_BUSY_FUNCTIONS 5

char *describe_run(const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    const struct run_phase *first = summary->phases.items;
    bool has_startup = first && first->kind == RUN_STARTUP;
    AUTO_FREE char *startup =
        has_startup
            ? format_string(" start-up %s,", format_duration(period_length(first->period)).text)
            : NULL;

    return format_string(" %s for %s:%s",
                         has_startup && recording->job_ended ? "ran" : "was recorded",
                         format_duration(period_length(recording->period)).text, startup ?: "");
}

static void print_phase(FILE *out, const char *name, const struct run_phase *phase)
{
    uint64_t length_ns = period_length(phase->period);
    AUTO_FREE char *list = NULL;

    for (size_t i = 0; i < phase->top.count && i < MAX_FUNCTIONS_IN_PHASE; i++) {
        const struct top_function *function = &phase->top.items[i];
        AUTO_FREE char *description = describe_top_function(function);
        AUTO_FREE char *item =
            format_string("%s %s", description, format_duration(function->time_ns).text);
        /*
         * At shut-down, a native function is usually part of the interpreter's exit, so list one
         * only if it took the most time. Native frames have no line number.
         */
        bool is_interpreter_exit_frame =
            phase->kind == RUN_SHUTDOWN && i && function->frame && !function->frame->line;

        if (function->time_ns >= length_ns / MINOR_DIVISOR && !is_interpreter_exit_frame)
            text_append(&list, ", ", item);
    }
    if (phase->kind != RUN_STARTUP)
        print_wrapped(out, "", "%s, %s%s%s.", name, format_duration(length_ns).text,
                      list ? ": " : "", list ?: "");
    else if (list)
        print_wrapped(out, "", "%s: %s.", name, list);
}

static const char *name_of_phase(const struct summary *summary, const struct run_phase *phase)
{
    if (phase->kind == RUN_STARTUP)
        return "Start-up";
    if (phase == summary->phases.items)
        return "Before the first step";
    return phase == vector_last(&summary->phases) ? "After the last step" : "Between loops";
}

void print_phases(FILE *out, const struct summary *summary)
{
    uint64_t run_ns = period_length(summary->model->recording.period);
    size_t shown = 0;

    vector_for_each (phase, &summary->phases) {
        bool is_hang = summary->hangs.count && phase == vector_last(&summary->phases);
        bool is_long = period_length(phase->period) > max_u64(run_ns / MINOR_DIVISOR, 2 * STALL_NS);

        /* An interpreter that is only exiting has no Python frames, and so no line numbers. */
        bool is_only_interpreter_exit =
            phase->kind == RUN_SHUTDOWN && phase->top.count && phase->top.items[0].frame &&
            !phase->top.items[0].frame->line && period_length(phase->period) < run_ns / 2;

        if (phase->kind == RUN_LOOP || is_hang || is_only_interpreter_exit)
            continue;
        if ((phase->kind == RUN_STARTUP || is_long) && shown++ < MAX_PHASES)
            print_phase(out, name_of_phase(summary, phase), phase);
    }
}

void print_busy_functions(FILE *out, const struct summary *summary)
{
    const struct top_functions *top = summary->phases.count ? &summary->phases.items[0].top : NULL;
    uint64_t total_ns = analysis_profile(summary->analysis)->busy.total_ns;

    if (!top || !top->count)
        return;
    print_line(out, "%8s %9s  %s", "share", "CPU time", "function");
    for (size_t i = 0; i < top->count && i < MAX_BUSY_FUNCTIONS; i++) {
        const struct top_function *function = &top->items[i];
        AUTO_FREE char *description = describe_top_function(function);
        AUTO_FREE char *lead =
            format_string("%8s %9s  ", format_share(function->time_ns, total_ns).text,
                          format_duration(function->time_ns).text);

        if (has_percent(function->time_ns, total_ns, LISTED_PERCENT))
            print_wrapped(out, lead, "%s", description);
    }
}
