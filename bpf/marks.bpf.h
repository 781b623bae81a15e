// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Uprobes on the frameworks' functions. They record raw marks, and analyze/ decides which marks
 * make a step. collect/files/uprobe_sites.c says where each program is attached.
 */
#pragma once

#include "stack.h"

/* The first eight bytes of the names of PyTorch's ranges for a fetch and an optimiser's step. */
#define FETCH_NAME_START 0x746172656d756e65     /* "enumerat" */
#define OPTIMIZER_NAME_START 0x657a696d6974704f /* "Optimize" */
#define MAX_EDGES_BYTES (1 << 20) /* the largest plausible `outputs` vector of a backward pass */
/*
 * The time between the stacks of backward passes. It is long because those stacks only locate the
 * loop.
 */
#define BACKWARD_SPACING_NS 1000000000
#define JITTED_WINDOW_NS 100000000
/*
 * The most stacks of one function per JITTED_WINDOW_NS. JAX dispatches work without waiting for it,
 * so steps come in bursts.
 */
#define JITTED_STACKS 100

/* Counts a uprobe's hit. Returns the current thread's state, or NULL if it is not traced. */
static __always_inline struct task_state *enter_uprobe(enum uprobe_id uprobe)
{
    struct task_state *state = state_of(bpf_get_current_task_btf());

    if (!state)
        return NULL;
    increment_counter(PROBE_COUNTERS + uprobe);
    /* Report every cycle even at `light`, because this thread's steps are analysed from them. */
    state->reports_every_cycle = true;
    state->makes_marks = true;
    if (uprobe != UPROBE_JAX_CALL && uprobe != UPROBE_TORCH_BACKWARD && uprobe != UPROBE_TF_FETCH)
        return state;
    state->marked_ns = clock_ns();
    state->thread_sampling = uprobe == UPROBE_JAX_CALL ? SAMPLING_MEDIUM : SAMPLING_SPARSE;
    return state;
}

static __always_inline void write_mark(struct mark_event *event, const struct task_state *state,
                                       __u16 source, __u16 kind, __u64 key, const char *user_name)
{
    event->header = make_header(state, EVENT_MARK, clock_ns());
    event->resident = resident_pages_of(bpf_get_current_task_btf());
    event->key = key;
    event->value = 0;
    event->pid = state->pid;
    event->source = source;
    event->kind = kind;
    event->name[0] = '\0';
    if (user_name)
        bpf_probe_read_user_str(event->name, sizeof(event->name), user_name);
}

static __always_inline void report_mark(const struct task_state *state, __u16 source, __u16 kind,
                                        __u64 key, __s64 value, const char *user_name)
{
    struct mark_event *event = reserve_event(sizeof(*event));

    if (WAS_DROPPED(event))
        return;
    write_mark(event, state, source, kind, key, user_name);
    event->value = value;
    submit_event(event);
}

/*
 * Reports a mark with its Python frames, which identify the iterator or optimiser, and show whether
 * a fetch raised an exception.
 */
static __always_inline void report_mark_with_frames(struct task_state *state, __u16 kind, __u64 key,
                                                    const char *user_name)
{
    struct mark_event *event = reserve_event(sizeof(*event) + sizeof(struct mark_frames));

    if (WAS_DROPPED(event))
        return;
    write_mark(event, state, SOURCE_PYTORCH, kind, key, user_name);
    read_mark_frames(state, (void *)(event + 1));
    submit_event(event);
}

/* intrusive_ptr<...> record_function_enter_new(const std::string &name, arguments) */
SEC("uprobe")
int on_torch_range_start(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TORCH_RANGE_START);

    if (!state)
        return 0;
    /* In both ABIs of std::string, the first word points to the text. */
    const char *name = (void *)read_user_u64(CALL_ARGUMENT_1(regs));
    __u64 name_start = read_user_u64((__u64)name);

    if (name_start == FETCH_NAME_START || name_start == OPTIMIZER_NAME_START) {
        report_mark_with_frames(state, MARK_PUSH, state->range_depth++, name);
        if (name_start == FETCH_NAME_START)
            state->fetch_depth = state->fetch_depth ?: state->range_depth;
    } else {
        report_mark(state, SOURCE_PYTORCH, MARK_PUSH, state->range_depth++, 0, name);
    }
    return 0;
}

SEC("uprobe")
int on_torch_range_end(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TORCH_RANGE_END);

    if (!state || !state->range_depth)
        return 0;
    if (state->range_depth == state->fetch_depth) {
        state->fetch_depth = 0;
        report_mark_with_frames(state, MARK_POP, --state->range_depth, NULL);
    } else {
        report_mark(state, SOURCE_PYTORCH, MARK_POP, --state->range_depth, 0, NULL);
    }
    return 0;
}

/* True for a call from torch.autograd.grad, which lists the tensors whose gradients it returns. */
static __always_inline bool only_returns_gradients(struct pt_regs *regs)
{
    __u64 arguments[2]; /* accumulate_grad, and the address of `outputs` */
    struct {
        __u64 begin, end, capacity;
    } outputs;

    return read_call_arguments_6_and_7(regs, arguments) && !(__u8)arguments[0] &&
           bpf_probe_read_user(&outputs, sizeof(outputs), (void *)arguments[1]) == 0 &&
           outputs.begin < outputs.end && outputs.end <= outputs.capacity &&
           outputs.capacity - outputs.begin < MAX_EDGES_BYTES;
}

/* variable_list execute(this, roots, inputs, keep_graph, create_graph, accumulate_grad, outputs) */
SEC("uprobe")
int on_torch_backward(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TORCH_BACKWARD);

    if (!state)
        return 0;
    struct stack_request request = {.trigger = TRIGGER_BACKWARD,
                                    .syscall = SYSCALL_NONE,
                                    .time_ns = clock_ns(),
                                    .min_spacing_ns = BACKWARD_SPACING_NS};

    if (is_stack_due(state, TRIGGER_BACKWARD, request.time_ns))
        report_stack(regs, &request);
    report_mark(state, SOURCE_PYTORCH, MARK_BACKWARD, 0, only_returns_gradients(regs), NULL);
    return 0;
}

SEC("uprobe")
int on_torch_new_iterator(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TORCH_NEW_ITERATOR);

    if (state)
        report_mark(state, SOURCE_PYTORCH, MARK_NEW_ITERATOR, 0, 0, NULL);
    return 0;
}

/* Status SetIteratorFromDataset(this, context, dataset) */
SEC("uprobe")
int on_tf_new_iterator(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TF_NEW_ITERATOR);

    if (!state)
        return 0;
    report_mark(state, SOURCE_TENSORFLOW, MARK_NEW_ITERATOR, CALL_ARGUMENT_1(regs),
                CALL_ARGUMENT_3(regs), NULL);
    struct stack_request request = {
        .trigger = TRIGGER_ITERATOR, .syscall = SYSCALL_NONE, .time_ns = clock_ns()};

    if (is_stack_due(state, TRIGGER_ITERATOR, request.time_ns))
        report_stack(regs, &request);
    return 0;
}

/* Status GetNext(this, context, tensors, bool *end_of_sequence) */
SEC("uprobe")
int on_tf_fetch(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TF_FETCH);

    if (!state)
        return 0;
    state->end_of_sequence_address = CALL_ARGUMENT_4(regs);
    report_mark(state, SOURCE_TENSORFLOW, MARK_FETCH_BEGIN, CALL_ARGUMENT_1(regs), 0, NULL);
    return 0;
}

SEC("uretprobe")
int on_tf_fetched(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_TF_FETCHED);
    __u8 is_end_of_sequence = 0;

    if (!state)
        return 0;
    bpf_probe_read_user(&is_end_of_sequence, sizeof(is_end_of_sequence),
                        (void *)state->end_of_sequence_address);
    state->end_of_sequence_address = 0;
    report_mark(state, SOURCE_TENSORFLOW, MARK_FETCH_END, 0, is_end_of_sequence == 1, NULL);
    return 0;
}

/*
 * A call of a JIT-compiled function. Every eager operation also makes such a call, so stacks are
 * rate-limited for each function.
 */
SEC("uprobe")
int on_jax_call(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_JAX_CALL);

    if (!state)
        return 0;
    struct stack_request request = {
        .trigger = TRIGGER_JITTED, .syscall = SYSCALL_NONE, .time_ns = clock_ns()};
    __u64 function = PLAIN_CALL_ARGUMENT_1(regs);
    __u32 slot = (function * HASH_MULTIPLIER) >> 61;

    if (function != state->jit_limits[slot].function ||
        request.time_ns >= state->jit_limits[slot].until_ns) {
        state->jit_limits[slot].function = function;
        state->jit_limits[slot].until_ns = request.time_ns + JITTED_WINDOW_NS;
        state->jit_limits[slot].stacks_left = JITTED_STACKS;
    }
    if (!state->jit_limits[slot].stacks_left)
        return 0;
    state->jit_limits[slot].stacks_left--;
    report_stack(regs, &request);
    return 0;
}

/* A call of the native function that --step-function names. */
SEC("uprobe")
int on_step_function(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_STEP_FUNCTION);

    if (state)
        report_mark(state, SOURCE_FUNCTION, MARK_STEP_BEGIN, 0, 0, NULL);
    else /* the whole host may use this library, so untraced hits count as overhead too */
        increment_counter(PROBE_COUNTERS + UPROBE_STEP_FUNCTION);
    return 0;
}

/*
 * on_cuda_wait and on_cuda_waited measure CUDA's blocking calls in a job that has no CUPTI. A job
 * may lack it if it was already running when the recording attached.
 */
SEC("uprobe")
int on_cuda_wait(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_CUDA_WAIT);

    if (state)
        state->cuda_wait_ns = clock_ns();
    return 0;
}

SEC("uretprobe")
int on_cuda_waited(struct pt_regs *regs)
{
    struct task_state *state = enter_uprobe(UPROBE_CUDA_WAITED);

    if (!state || !state->cuda_wait_ns)
        return 0;
    __u64 now_ns = clock_ns(), duration_ns = now_ns - state->cuda_wait_ns;

    state->cuda_wait_ns = 0;
    struct cuda_wait_event *event = reserve_event(sizeof(*event));
    if (WAS_DROPPED(event))
        return 0;
    *event = (struct cuda_wait_event){
        .header = make_header(state, EVENT_CUDA_WAIT, now_ns),
        .duration_ns = duration_ns,
        .pid = state->pid,
        .function = bpf_get_attach_cookie(regs),
    };
    submit_event(event);
    return 0;
}
