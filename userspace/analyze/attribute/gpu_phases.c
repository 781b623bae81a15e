// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/gpu_phases.h"

#include "analyze/tally.h"

#define LAUNCHER_FRACTION 10
/* So long after its call, work is still on its way to the GPU, and that is a cost of launching. */
#define LAUNCH_LATENCY_NS (15 * MICROSECOND)

/* Beside the states, an edge may open or close this. */
#define WAITING PHASE_EMPTY
#define CONDITIONS (WAITING + 1)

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

/* A thread that only logs or monitors launches too, and its rhythm says nothing of the job's. */
static void find_launchers(struct past_ops ops, const struct thread *step_thread,
                           struct period step, struct gpu_phases *phases)
{
    CLEANUP(tally_deinit) struct tally work = {0};

    for (const struct past_op *op = ops.first; op != ops.end; op++)
        if (was_launched_in(op, step))
            tally_add(&work, op->launch.thread, 0, period_length(op->period));
    tally_finish(&work);
    vector_push(&phases->launchers, step_thread);
    vector_for_each (item, &work.items)
        if (item->time_ns > work.total_ns / LAUNCHER_FRACTION)
            vector_push(&phases->launchers, item->subject);
}

static void add_edges(struct sweep *sweep, struct period period, unsigned condition,
                      const struct past_op *op, const struct gpu_call *call)
{
    period = period_clip(period, sweep->step);
    if (!period_length(period))
        return;
    vector_push(&sweep->edges, (struct edge){period.start_ns, op, call, condition, +1});
    vector_push(&sweep->edges, (struct edge){period.end_ns, op, call, condition, -1});
}

static void add_op(struct sweep *sweep, const struct gpu_phases *phases, const struct past_op *op)
{
    const struct gpu_call *launch = &op->launch;

    add_edges(sweep, op->period,
              op->is_pageable               ? PHASE_COPYING
              : op->work == WORK_COLLECTIVE ? PHASE_COLLECTIVE
                                            : PHASE_WORKING,
              op, NULL);
    if (!launch->thread)
        return;
    if (op->period.start_ns > launch->period.end_ns + LAUNCH_LATENCY_NS)
        add_edges(sweep, (struct period){launch->period.end_ns, op->period.start_ns}, PHASE_QUEUED,
                  op, NULL);
    if (!op->holds_host || !is_launcher(phases, launch->thread))
        return;
    add_edges(sweep, launch->period, WAITING, op, launch);
    if (op->is_pageable)
        add_edges(sweep, launch->period, PHASE_STAGING, op, NULL);
}

static void add_syncs(struct sweep *sweep, const struct gpu_phases *phases,
                      const struct gpu_history *history)
{
    uint64_t latest_ns = sweep->step.end_ns + history->longest_sync_ns;

    for (size_t i =
             vector_partition(&history->syncs, old, old->period.end_ns < sweep->step.start_ns);
         i < history->syncs.count && history->syncs.items[i].period.end_ns <= latest_ns; i++) {
        const struct gpu_call *call = &history->syncs.items[i];

        if (is_launcher(phases, call->thread))
            add_edges(sweep, call->period, WAITING, NULL, call);
    }
}

/* The addresses only make the order the same on every run. */
static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;

    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE((uintptr_t)a->op, (uintptr_t)b->op) ?: COMPARE((uintptr_t)a->call, (uintptr_t)b->call);
}

static void add_phase(struct gpu_phases *phases, struct period period, const int *open,
                      const struct edge *const *latest)
{
    struct gpu_phase phase = {period, PHASE_WORKING};
    struct gpu_phase *last = phases->all.count ? vector_last(&phases->all) : NULL;

    while (phase.state < PHASE_EMPTY && !open[phase.state])
        phase.state++;
    if (phase.state == PHASE_COPYING || phase.state == PHASE_STAGING)
        phase.op = latest[phase.state]->op;
    if (open[WAITING]) {
        phase.wait = latest[WAITING]->call;
        phase.waits_to_upload = latest[WAITING]->op && latest[WAITING]->op->is_pageable &&
                                latest[WAITING]->op->kind == GPU_COPY_TO_DEVICE;
    }
    if (last && last->state == phase.state && last->op == phase.op && last->wait == phase.wait)
        last->period.end_ns = period.end_ns;
    else
        vector_push(&phases->all, phase);
}

/* Gives the phases of the latest gap, if that is what came last, its extent and what ended it. */
static void close_gap(struct gpu_phases *phases, const struct past_op *next)
{
    size_t first = phases->all.count;

    while (first && phases->all.items[first - 1].state == PHASE_EMPTY &&
           !period_length(phases->all.items[first - 1].gap))
        first--;
    for (size_t i = first; i < phases->all.count; i++) {
        phases->all.items[i].op = next;
        phases->all.items[i].gap = (struct period){phases->all.items[first].period.start_ns,
                                                   vector_last(&phases->all)->period.end_ns};
    }
}

void gpu_phases_find(const struct gpu_history *history, const struct thread *step_thread,
                     struct period step, struct gpu_phases *phases)
{
    struct past_ops ops = gpu_history_ops_around(history, step);
    struct sweep sweep = {step};
    const struct edge *latest[CONDITIONS] = {0};
    int open[CONDITIONS] = {0};
    uint64_t reached_ns = step.start_ns;

    find_launchers(ops, step_thread, step, phases);
    for (const struct past_op *op = ops.first; op != ops.end; op++)
        add_op(&sweep, phases, op);
    add_syncs(&sweep, phases, history);
    vector_sort(&sweep.edges, compare_edges);
    vector_for_each (edge, &sweep.edges) {
        if (edge->time_ns > reached_ns)
            add_phase(phases, (struct period){reached_ns, edge->time_ns}, open, latest);
        reached_ns = edge->time_ns;
        open[edge->condition] += edge->change;
        if (edge->change < 0)
            continue;
        latest[edge->condition] = edge;
        if (edge->condition != WAITING)
            close_gap(phases, edge->op);
    }
    if (step.end_ns > reached_ns)
        add_phase(phases, (struct period){reached_ns, step.end_ns}, open, latest);
    close_gap(phases, NULL);
    vector_deinit(&sweep.edges);
}
