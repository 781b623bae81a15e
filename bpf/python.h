// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Walks the Python frames of the current thread, which cannot change while we do. It brings back
 * only addresses: the collector reads each code object's names, once.
 */
#pragma once

#include "state.h"

#define PYTHON_MAX_THREADS 512
#define PYTHON_NEWEST_THREADS 16
#define PYTHON_SEARCH_SPACING_NS 250000000
#define HASHED_SLOTS 24

/* By task_state.founder_pid, so a forked worker is known from its first instruction. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u32);
    __type(value, struct python_process);
} pythons SEC(".maps");

static __always_inline const struct python_process *python_of(const struct task_state *state)
{
    return bpf_map_lookup_elem(&pythons, &state->founder_pid);
}

static __always_inline enum step_clues clues_for(const struct task_state *state)
{
    if (!control.has_many_jobs)
        return control.step_clues;
    return state->tid == state->pid && python_of(state) ? state->marked_clues : CLUES_NONE;
}

/* Both give 0 for what cannot be read. */
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

static __always_inline __u32 user_int(__u64 address)
{
    __u32 value;

    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline __u64 scratch_word(const struct python_scratch *scratch, __u16 offset)
{
    return *(__u64 *)((char *)scratch + (offset & 0xf8));
}

static __always_inline __u32 scratch_int(const struct python_scratch *scratch, __u16 offset)
{
    return *(__u32 *)((char *)scratch + (offset & 0xfc));
}

static __always_inline __u64 interpreter_of(const struct python_process *python)
{
    return user_word(python->runtime + python->layout.runtime_interpreter);
}

static __always_inline bool is_own_thread(const struct python_layout *layout, __u64 thread,
                                          __u64 thread_pointer)
{
    return thread_pointer - user_word(thread + layout->thread_id) < THREAD_POINTER_SLACK;
}

static __always_inline __u64 frame_of(const struct python_layout *layout, __u64 thread)
{
    __u64 frame = user_word(thread + layout->thread_frame);

    return layout->has_cframe ? user_word(frame + layout->cframe_frame) : frame;
}

/*
 * A thread that Python did not create has a new state for each call into Python, and often none.
 * New states come first, so it need not pass hundreds of idle threads' at every sample.
 */
static __noinline __u64 innermost_frame(const struct python_process *python,
                                        struct task_state *state)
{
    const struct python_layout *layout = &python->layout;
    __u64 thread_pointer = THREAD_POINTER(bpf_get_current_task_btf());
    __u64 thread = state->python_thread;

    if (thread && is_own_thread(layout, thread, thread_pointer)) {
        __u64 frame = frame_of(layout, thread);

        if (frame)
            return frame;
    }
    state->python_thread = 0;
    thread = user_word(interpreter_of(python) + layout->interpreter_threads);
    for (int i = 0; i < PYTHON_MAX_THREADS && thread; i++) {
        if (i == PYTHON_NEWEST_THREADS) {
            __u64 now_ns = clock_ns();

            if (now_ns < state->python_search_due_ns)
                return 0;
            state->python_search_due_ns = now_ns + PYTHON_SEARCH_SPACING_NS;
        }
        if (is_own_thread(layout, thread, thread_pointer)) {
            state->python_thread = thread;
            state->python_search_due_ns = 0;
            return frame_of(layout, thread);
        }
        thread = user_word(thread + layout->thread_next);
    }
    return 0;
}

/* Returns the caller's frame. */
static __always_inline __u64 read_frame(const struct python_layout *layout, __u64 frame,
                                        struct python_scratch *scratch, struct python_frame *out)
{
    bpf_probe_read_user(scratch, layout->frame_bytes & PYTHON_OBJECT_MAX_BYTES, (void *)frame);
    __u64 previous = scratch_word(scratch, layout->frame_previous);
    __u64 code = scratch_word(scratch, layout->frame_code) & ~STACK_REF_TAGS;

    out->code = code;
    out->position = scratch_word(scratch, layout->frame_position);
    bpf_probe_read_user(scratch, layout->code_bytes & PYTHON_OBJECT_MAX_BYTES, (void *)code);
    out->fingerprint = python_fingerprint(
        scratch_word(scratch, layout->code_name), scratch_word(scratch, layout->code_file),
        scratch_word(scratch, layout->code_lines), scratch_int(scratch, layout->code_first_line));
    return previous;
}

/* The flag is the interpreter's, and the collection is the work of whoever has the GIL. */
static __always_inline void note_collection(const struct python_process *python, __u64 thread,
                                            struct stack_event *event)
{
    const struct python_layout *layout = &python->layout;
    __u64 interpreter = interpreter_of(python);
    __u64 holder = layout->runtime_gil_holder ? python->runtime + layout->runtime_gil_holder
                                              : interpreter + layout->interpreter_gil_holder;
    __u64 counts = interpreter + layout->interpreter_gc_counts;

    if (user_int(interpreter + layout->interpreter_collecting) != 1 || user_word(holder) != thread)
        return;
    event->flags |= STACK_COLLECTING;
    /* A collection begins by zeroing the counts of its generations, and adding to the next. */
    if (layout->interpreter_gc_counts)
        event->generations = user_int(counts + PYTHON_GENERATION_BYTES)         ? 1
                             : user_int(counts + 2UL * PYTHON_GENERATION_BYTES) ? 2
                                                                                : 3;
}

/* The scratch holds the frame's code object. The last slots are the ones that change most. */
static __always_inline __u64 hash_slots(const struct python_layout *layout, __u64 frame,
                                        struct python_scratch *scratch)
{
    __u64 count = (__u64)scratch_int(scratch, layout->code_locals) +
                  scratch_int(scratch, layout->code_stack_size);
    /* The lesser of the two, with no branch for the verifier to follow at every frame. */
    __s64 over = (__s64)count - HASHED_SLOTS;
    __u64 skipped = over & ~(over >> 63), hash = 0;

    barrier_var(skipped);
    __builtin_memset(scratch, 0, HASHED_SLOTS * sizeof(__u64));
    bpf_probe_read_user(scratch, (count - skipped) * sizeof(__u64) & PYTHON_OBJECT_MAX_BYTES,
                        (void *)(frame + layout->frame_locals + skipped * sizeof(__u64)));
#pragma unroll
    for (int i = 0; i < HASHED_SLOTS; i++)
        hash = hash * 31 + scratch->words[i];
    return hash;
}

/*
 * A frame stands still while it waits for a call. So the outermost one that has changed has gone
 * round a loop if it is now further back, or in the same place with other objects.
 */
static __noinline void note_lap(struct task_state *state, struct stack_event *event)
{
    __u64 depth = *(volatile __u16 *)&event->python_depth;
    bool has_moved = false;

    for (__u64 i = 0; i < LAP_DEPTH; i++) {
        struct frame_state *last = &state->last_frames[i];
        __u64 index = depth - 1 - i;

        barrier_var(index);
        if (index >= PROBE_PYTHON_DEPTH) {
            last->code = 0;
            return;
        }
        const struct python_frame *frame = &event->python[index];
        struct frame_state now = {frame->code, frame->slots ^ frame->slots >> 32, frame->position};

        if (!has_moved && ((now.code ^ last->code) | (now.slots ^ last->slots) |
                           (now.position ^ last->position))) {
            has_moved = true;
            if (now.code == last->code && now.position <= last->position)
                event->lap = i + 1;
        }
        *last = now;
    }
}

static __always_inline void read_python_stack(struct task_state *state, struct stack_event *event)
{
    const struct python_process *python = python_of(state);
    __u32 depth = 0;

    if (!python)
        return;
    __u64 frame = innermost_frame(python, state);

    if (frame && event->trigger == TRIGGER_CPU)
        note_collection(python, state->python_thread, event);
    if (state->tid == state->pid &&
        (clues_for(state) != CLUES_NONE || event->trigger == TRIGGER_JITTED)) {
        for (; depth < PROBE_PYTHON_DEPTH && frame; depth++) {
            struct python_frame *out = &event->python[depth];
            __u64 caller = read_frame(&python->layout, frame, &event->scratch, out);

            out->slots = hash_slots(&python->layout, frame, &event->scratch);
            frame = caller;
        }
        event->python_depth = depth;
        if (depth && !frame)
            note_lap(state, event);
        return;
    }
    for (; depth < PROBE_PYTHON_DEPTH && frame; depth++)
        frame = read_frame(&python->layout, frame, &event->scratch, &event->python[depth]);
    event->python_depth = depth;
}

static __always_inline void read_mark_frames(struct task_state *state, struct mark_frames *out)
{
    const struct python_process *python = python_of(state);

    out->depth = 0;
    if (!python)
        return;
    __u64 frame = innermost_frame(python, state);

    for (__u32 depth = 0; depth < PROBE_MARK_FRAMES && frame; depth++) {
        bpf_probe_read_user(out->arguments[depth], sizeof(out->arguments[depth]),
                            (void *)(frame + python->layout.frame_locals));
        frame = read_frame(&python->layout, frame, &out->scratch, &out->frames[depth]);
        out->depth = depth + 1;
    }
}
