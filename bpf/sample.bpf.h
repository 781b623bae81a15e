// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Takes stacks on a CPU timer, and at major page faults. */
#pragma once

#include "stack.h"

/* The cost of a timer interrupt on a virtual machine; see docs/internals/performance.md. */
#define TIMER_COST_NS 5000
/*
 * In a recording of many jobs, a thread that has made no mark for this long is sampled densely
 * again. For a single job, collect/kernel/sampling_mode.c decides.
 */
#define MARK_TIMEOUT_NS 10000000000
#define TIMER_SPACING_NS 1900000 /* between on_timer's samples, when sampling is dense */

SEC("perf_event")
int on_cpu_sample(struct bpf_perf_event_data *sample)
{
    struct task_state *state = state_of(bpf_get_current_task_btf());
    struct stack_request request = {
        .trigger = TRIGGER_CPU, .syscall = SYSCALL_NONE, .time_ns = clock_ns()};

    if (!state || state->is_kernel_thread)
        return 0;
    wake_collector(current_cpu_ring(), PROBE_WAKE_BYTES); /* before a burst can fill the ring */
    add_to_counter(SUM_STACK_NS, TIMER_COST_NS);
    if (request.time_ns > state->marked_ns + MARK_TIMEOUT_NS)
        state->thread_sampling = SAMPLING_DENSE;
    /* A sample that is kept also covers the skipped ones, so durations add up to the CPU time. */
    state->unsampled_ns += sample->sample_period;
    if (state->unsampled_ns < state->sample_spacing_ns)
        return 0;
    request.duration_ns = state->unsampled_ns;
    state->unsampled_ns = 0;
    /* With many jobs the timer is always dense, so skip samples of threads that need fewer. */
    if (control.has_many_jobs && sampling_of(state) != SAMPLING_DENSE)
        request.min_spacing_ns = SPARSE_SPACING_NS;
    report_stack(sample, &request);
    return 0;
}

/*
 * Where perf events are not allowed, samples are taken at the scheduler's tick and at the job's own
 * timers. The arguments are not used.
 *
 * TP_PROTO(struct hrtimer *timer, ...)
 */
SEC("tp_btf/hrtimer_expire_entry")
int on_timer(__u64 *ctx)
{
    struct task_state *state = state_of(bpf_get_current_task_btf());

    if (!state || state->is_kernel_thread)
        return 0;
    __u64 spacing_ns = sampling_of(state) == SAMPLING_DENSE ? TIMER_SPACING_NS : SPARSE_SPACING_NS;
    struct stack_request request = {
        .trigger = TRIGGER_CPU,
        .syscall = SYSCALL_NONE,
        .time_ns = clock_ns(),
        .duration_ns = spacing_ns,
        .min_spacing_ns = spacing_ns,
        .is_in_tracepoint = true,
    };

    if (is_stack_due(state, TRIGGER_CPU, request.time_ns))
        report_stack(ctx, &request);
    return 0;
}

static long save_mapped_file(struct task_struct *task, struct vm_area_struct *area,
                             struct stack_request *request)
{
    request->file = (__u64)BPF_CORE_READ(area, vm_file);
    return 0;
}

/* Names the file behind a major fault, so that reads through mmap are seen. */
SEC("perf_event")
int on_major_fault(struct bpf_perf_event_data *sample)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct task_state *state = state_of(current);
    struct stack_request request = {
        .trigger = TRIGGER_FAULT, .syscall = SYSCALL_NONE, .time_ns = clock_ns()};

    if (!state || !is_stack_due(state, TRIGGER_FAULT, request.time_ns))
        return 0;
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_find_vma)) /* from 5.17 */
        bpf_find_vma(current, sample->addr, save_mapped_file, &request, 0);
    report_stack(sample, &request);
    return 0;
}
