// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stacks for imported profiles, which have no samples but do have nested operators. An operator's
 * record comes when the operator ends. A long operator's record would come too late for the steps
 * inside it. So a first pass collects the few long operators, and the short ones are collected as
 * they arrive.
 */
#pragma once

#include "analyze/flames/flame_table.h"
#include "analyze/summary/summary.h"

/* Initialise only `table`. Records are ignored until operator_stacks_prepare has been called. */
struct operator_stacks {
    struct flame_table *table;
    bool is_prepared;
    struct operator_thread *threads;
    struct period focus; /* see operator_stacks_focus */
};

MUST_CHECK struct error *operator_stacks_prepare(struct operator_stacks *operators,
                                                 const struct summary *summary,
                                                 struct capture_reader *reader);
void operator_stacks_deinit(struct operator_stacks *operators);

void operator_stacks_push(struct operator_stacks *operators, const struct record *record);
void operator_stacks_forget_before(struct operator_stacks *operators, uint64_t time_ns);

/* Limits later visits to this period. Records up to a second after it must have been pushed. */
void operator_stacks_focus(struct operator_stacks *operators, struct period period);

typedef void operator_sink(void *context, uint32_t tid, const struct flame_stack *stack,
                           uint64_t time_ns);

/*
 * Calls the sink for each piece of the period in which the thread was in an operator or annotation.
 * If `helpers_pid` is not 0, then wherever the thread was in no operator, an operator of another
 * thread of that process is reported instead.
 */
void operator_stacks_visit(struct operator_stacks *operators, uint32_t tid, uint32_t helpers_pid,
                           struct period period, operator_sink *sink, void *context);
void operator_stacks_visit_all(struct operator_stacks *operators, operator_sink *sink,
                               void *context);
