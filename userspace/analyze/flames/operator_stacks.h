// SPDX-License-Identifier: BSD-2-Clause
/*
 * An import has no sampled stacks, but its operators nest, and that serves as well. A record comes
 * at its operator's end, so the few long ones are gathered beforehand, and the rest as they come.
 */
#pragma once

#include "analyze/flames/flame_table.h"
#include "analyze/summary/summary.h"

/* Start from one with only its table. Until it is prepared, it ignores records. */
struct operator_stacks {
    struct flame_table *table;
    bool is_prepared;
    struct operator_thread *threads;
    struct period focus;
};

MUST_CHECK struct error *operator_stacks_prepare(struct operator_stacks *operators,
                                                 const struct summary *summary,
                                                 struct capture_reader *reader);
void operator_stacks_deinit(struct operator_stacks *operators);

void operator_stacks_push(struct operator_stacks *operators, const struct record *record);
void operator_stacks_forget_before(struct operator_stacks *operators, uint64_t time_ns);

/* Visits keep to this period. Records must have been pushed until a second after it. */
void operator_stacks_focus(struct operator_stacks *operators, struct period period);

typedef void operator_sink(void *context, uint32_t tid, const struct flame_stack *stack,
                           uint64_t time_ns);

/*
 * Hands on each stretch of the period that the thread was in anything. Where that was no operator,
 * one that another thread of the process `helpers_pid` was in takes its place, unless that is 0.
 */
void operator_stacks_visit(struct operator_stacks *operators, uint32_t tid, uint32_t helpers_pid,
                           struct period period, operator_sink *sink, void *context);
void operator_stacks_visit_all(struct operator_stacks *operators, operator_sink *sink,
                               void *context);
