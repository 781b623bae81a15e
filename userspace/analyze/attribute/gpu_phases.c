// SPDX-License-Identifier: BSD-2-Clause
/* Finds a step's GPU phases with a sweep over the starts and ends of ops and blocking calls. */
#include "analyze/attribute/gpu_phases.h"

#include "analyze/core/time_totals.h"

#define LAUNCHER_DIVISOR 10

/* A condition is a phase state below PHASE_EMPTY, or WAITING plus a hold reason. */
#define WAITING PHASE_EMPTY
#define CONDITIONS (WAITING + HOLD_REASONS)

/* The moment at which a condition begins (`change` is +1) or ends (-1). */
struct edge {
    uint64_t time_ns;
    const struct past_op *op;
    const struct gpu_call *call;
    uint8_t condition;
    int8_t change;
};

struct sweep {
    struct period step;
    VECTOR(struct edge) edges;
};

void gpu_phases_deinit(struct gpu_phases *phases)
{
    vector_deinit(&phases->all);
    vector_deinit(&phases->launchers);
}

bool is_launcher(const struct gpu_phases *phases, const struct thread *thread)
{
    vector_for_each (launcher, &phases->launchers)
        if (*launcher == thread)
            return true;
    return false;
}

/*
 * Finds the threads that launch over a tenth of the step's GPU time. A logging or monitoring thread
 * also launches some work, but its timing says nothing about the job.
 */
static void find_launchers(struct gpu_op_range ops, const struct thread *step_thread,
                           struct period step, struct gpu_phases *phases)
{
    CLEANUP(time_totals_deinit) struct time_totals work = {0};

    for (const struct past_op *op = ops.first; op != ops.end; op++)
        if (was_launched_in(op, step))
            time_totals_add(&work, op->launch.thread, 0, period_length(op->period));
    time_totals_finish(&work);
    vector_push(&phases->launchers, step_thread);
    vector_for_each (item, &work.items)
        if (item->time_ns > work.total_ns / LAUNCHER_DIVISOR)
            vector_push(&phases->launchers, item->subject);
}

static void add_edges(struct sweep *sweep, struct period period, unsigned condition,
                      const struct past_op *op, const struct gpu_call *call)
{
    period = period_clip(period, sweep->step);
    if (!period_length(period))
        return;
    vector_push(&sweep->edges, (struct edge){
                                   .time_ns = period.start_ns,
                                   .op = op,
                                   .call = call,
                                   .condition = condition,
                                   .change = +1,
                               });
    vector_push(&sweep->edges, (struct edge){
                                   .time_ns = period.end_ns,
                                   .op = op,
                                   .call = call,
                                   .condition = condition,
                                   .change = -1,
                               });
}

static enum phase_state state_during(const struct past_op *op)
{
    if (op->is_pageable)
        return PHASE_COPYING;
    if (op->work == WORK_COLLECTIVE)
        return PHASE_COLLECTIVE;
    return op->host_bytes > SMALL_COPY_BYTES ? PHASE_TRANSFERRING : PHASE_WORKING;
}

static void add_op(struct sweep *sweep, const struct gpu_phases *phases, const struct past_op *op)
{
    const struct gpu_call *launch = &op->launch;

    add_edges(sweep, op->period, state_during(op), op, NULL);
    if (!launch->thread)
        return;
    if (op->period.start_ns > launch->period.end_ns + LAUNCH_LATENCY_NS)
        add_edges(sweep, (struct period){launch->period.end_ns, op->period.start_ns}, PHASE_QUEUED,
                  op, NULL);
    if (!op->blocks_host || !is_launcher(phases, launch->thread))
        return;
    add_edges(sweep, launch->period,
              WAITING + (op->kind == GPU_COPY_TO_DEVICE ? HOLD_UPLOAD : HOLD_SYNC), op, launch);
    if (op->is_pageable)
        add_edges(sweep, launch->period, PHASE_STAGING, op, NULL);
}

static void add_holds(struct sweep *sweep, const struct gpu_phases *phases,
                      const struct gpu_window *window)
{
    uint64_t latest_end_ns = sweep->step.end_ns + window->longest_hold_ns;

    for (size_t i =
             vector_partition(&window->holds, old, old->call.period.end_ns < sweep->step.start_ns);
         i < window->holds.count && window->holds.items[i].call.period.end_ns <= latest_end_ns;
         i++) {
        const struct past_hold *hold = &window->holds.items[i];

        /*
         * Accept a kernel load from any thread: imported profiles, and CUPTI before 12.4, do not
         * say which thread loaded it.
         */
        if (hold->reason == HOLD_LOADING || is_launcher(phases, hold->call.thread))
            add_edges(sweep, hold->call.period, WAITING + hold->reason, NULL, &hold->call);
    }
}

/* Ties are broken by address only to make the order the same on every run. */
static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(a->time_ns, b->time_ns);
    if (a->op != b->op)
        return COMPARE((uintptr_t)a->op, (uintptr_t)b->op);
    return COMPARE((uintptr_t)a->call, (uintptr_t)b->call);
}

static void add_phase(struct gpu_phases *phases, struct period period, const int *active_counts,
                      const struct edge *const *latest)
{
    struct gpu_phase phase = {.period = period, .state = PHASE_WORKING};
    struct gpu_phase *last = phases->all.count ? vector_last(&phases->all) : NULL;

    while (phase.state < PHASE_EMPTY && !active_counts[phase.state])
        phase.state++;
    if (phase.state == PHASE_COPYING || phase.state == PHASE_TRANSFERRING ||
        phase.state == PHASE_STAGING)
        phase.op = latest[phase.state]->op;
    for (enum hold_reason reason = 0; reason < HOLD_REASONS; reason++) {
        if (active_counts[WAITING + reason]) {
            phase.wait = latest[WAITING + reason]->call;
            phase.wait_reason = reason;
        }
    }
    if (last && last->state == phase.state && last->op == phase.op && last->wait == phase.wait)
        last->period.end_ns = period.end_ns;
    else
        vector_push(&phases->all, phase);
}

/* Sets `gap` and `op` for the last phases, if they are in `state` and do not have a `gap` yet. */
static void close_gap(struct gpu_phases *phases, enum phase_state state, const struct past_op *next)
{
    size_t first = phases->all.count;

    while (first && phases->all.items[first - 1].state == state &&
           !period_length(phases->all.items[first - 1].gap))
        first--;
    for (size_t i = first; i < phases->all.count; i++) {
        phases->all.items[i].op = next;
        phases->all.items[i].gap = (struct period){phases->all.items[first].period.start_ns,
                                                   vector_last(&phases->all)->period.end_ns};
    }
}

void gpu_phases_find(const struct gpu_window *window, const struct thread *step_thread,
                     struct period step, struct gpu_phases *phases)
{
    struct gpu_op_range ops = gpu_window_ops_around(window, step);
    struct sweep sweep = {.step = step};
    const struct edge *latest[CONDITIONS] = {0};
    int active_counts[CONDITIONS] = {0};
    uint64_t reached_ns = step.start_ns;

    find_launchers(ops, step_thread, step, phases);
    for (const struct past_op *op = ops.first; op != ops.end; op++)
        add_op(&sweep, phases, op);
    add_holds(&sweep, phases, window);
    vector_sort(&sweep.edges, compare_edges);
    vector_for_each (edge, &sweep.edges) {
        if (edge->time_ns > reached_ns)
            add_phase(phases, (struct period){reached_ns, edge->time_ns}, active_counts, latest);
        reached_ns = edge->time_ns;
        active_counts[edge->condition] += edge->change;
        if (edge->change < 0)
            continue;
        latest[edge->condition] = edge;
        if (edge->condition < WAITING)
            close_gap(phases, PHASE_EMPTY, edge->op);
        if (edge->condition < PHASE_QUEUED)
            close_gap(phases, PHASE_QUEUED, edge->op);
    }
    if (step.end_ns > reached_ns)
        add_phase(phases, (struct period){reached_ns, step.end_ns}, active_counts, latest);
    close_gap(phases, PHASE_EMPTY, NULL);
    close_gap(phases, PHASE_QUEUED, NULL);
    vector_deinit(&sweep.edges);
}
