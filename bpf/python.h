// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Walks the Python frames of the current thread, which cannot change during the walk. The event
 * holds only addresses, and the collector reads each code object's names once.
 */
#pragma once

#include "state.h"

#define PYTHON_MAX_THREADS 512
#define PYTHON_NEWEST_THREADS 16           /* how many PyThreadStates are in every search */
#define PYTHON_SEARCH_SPACING_NS 250000000 /* between searches of the other states */
#define HASHED_SLOTS 24                    /* the most slots of a frame that hash_slots reads */
#define MEDIUM_STACK_BLOCKS 4 /* an event has 1 frame_block, this many, or the maximum */
#define FROZEN_PREFIX_BYTES 8 /* "<frozen " */
#define IMPORTLIB_START 0x696c74726f706d69 /* "importli" */

/*
 * Keyed by task_state.exec_pid, so a forked worker's interpreter is known from its first
 * instruction.
 */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u32);
    __type(value, struct python_process);
} pythons SEC(".maps");

static __always_inline const struct python_process *python_of(const struct task_state *state)
{
    return bpf_map_lookup_elem(&pythons, &state->exec_pid);
}

static __always_inline enum sampling_mode sampling_of(const struct task_state *state)
{
    if (!control.has_many_jobs || control.has_step_function)
        return control.sampling;
    return state->tid == state->pid && python_of(state) ? state->thread_sampling : SAMPLING_SPARSE;
}

/* These two return 0 if the address cannot be read. */
static __always_inline __u64 read_user_u64(__u64 address)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

static __always_inline __u32 read_user_u32(__u64 address)
{
    __u32 value;

    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

/* The masks in these two keep the offset aligned and within bounds, for the verifier. */
static __always_inline __u64 scratch_u64(const struct python_scratch *scratch, __u16 offset)
{
    return *(__u64 *)((char *)scratch + (offset & 0xf8));
}

static __always_inline __u32 scratch_u32(const struct python_scratch *scratch, __u16 offset)
{
    return *(__u32 *)((char *)scratch + (offset & 0xfc));
}

static __always_inline __u64 interpreter_of(const struct python_process *python)
{
    return read_user_u64(python->runtime + python->layout.runtime_interpreter);
}

static __always_inline bool is_current_thread(const struct python_layout *layout, __u64 thread,
                                              __u64 thread_pointer)
{
    return thread_pointer - read_user_u64(thread + layout->thread_id) < THREAD_POINTER_SLACK;
}

static __always_inline __u64 frame_of(const struct python_layout *layout, __u64 thread)
{
    __u64 frame = read_user_u64(thread + layout->thread_frame);

    return layout->has_cframe ? read_user_u64(frame + layout->cframe_frame) : frame;
}

/*
 * Finds the current thread's PyThreadState, and returns its innermost frame or 0. A thread that
 * Python did not create gets a new state for each call into Python, and often has none. New states
 * are first in the list, so every search covers the first few. The rest, which may belong to
 * hundreds of idle threads, are searched only once per PYTHON_SEARCH_SPACING_NS.
 */
VERIFIED_ONCE __u64 innermost_frame(const struct python_process *python, struct task_state *state)
{
    if (!python)
        return 0;
    if (!state)
        return 0;
    const struct python_layout *layout = &python->layout;
    __u64 thread_pointer = THREAD_POINTER(bpf_get_current_task_btf());
    __u64 thread = state->python_thread;

    if (thread && is_current_thread(layout, thread, thread_pointer)) {
        __u64 frame = frame_of(layout, thread);

        if (frame)
            return frame;
    }
    state->python_thread = 0;
    thread = read_user_u64(interpreter_of(python) + layout->interpreter_threads);
    for (int i = 0; i < PYTHON_MAX_THREADS && thread; i++) {
        if (i == PYTHON_NEWEST_THREADS) {
            __u64 now_ns = clock_ns();

            if (now_ns < state->python_search_due_ns)
                return 0;
            state->python_search_due_ns = now_ns + PYTHON_SEARCH_SPACING_NS;
        }
        if (is_current_thread(layout, thread, thread_pointer)) {
            state->python_thread = thread;
            state->python_search_due_ns = 0;
            return frame_of(layout, thread);
        }
        thread = read_user_u64(thread + layout->thread_next);
    }
    return 0;
}

/*
 * Hashes a frame's last variables and stack slots, which change most. `scratch` must hold the
 * frame's code object.
 */
static __always_inline __u32 hash_slots(const struct python_layout *layout, __u64 frame,
                                        struct python_scratch *scratch)
{
    __u64 count = (__u64)scratch_u32(scratch, layout->code_locals) +
                  scratch_u32(scratch, layout->code_stack_size);
    __u64 skipped = count > HASHED_SLOTS ? count - HASHED_SLOTS : 0;
    __u64 size_bytes = (count - skipped) * sizeof(__u64), hash = 0;

    barrier_var(size_bytes); /* or clang drops the mask that the verifier needs */
    __builtin_memset(scratch, 0, HASHED_SLOTS * sizeof(__u64));
    bpf_probe_read_user(scratch, size_bytes & PYTHON_OBJECT_MAX_BYTES,
                        (void *)(frame + layout->frame_locals + skipped * sizeof(__u64)));
#pragma unroll
    for (int i = 0; i < HASHED_SLOTS; i++)
        hash = hash * 31 + scratch->words[i];
    return hash ^ hash >> 32;
}

/*
 * Returns a frame's first argument, which is in a cell if a closure uses it. `scratch` must hold
 * the frame's code object.
 */
static __always_inline __u64 first_argument(const struct python_layout *layout, __u64 frame,
                                            const struct python_scratch *scratch)
{
    __u64 locals = frame + layout->frame_locals;
    __u64 argument = read_user_u64(locals);
    __u64 cell_arguments = scratch_u64(scratch, layout->code_cell_arguments);
    __u64 cells = locals + scratch_u32(scratch, layout->code_locals) * sizeof(__u64);

    if (argument || !cell_arguments)
        return argument;
    for (__u64 i = 0; i < PYTHON_SEARCHED_CELLS; i++)
        if (read_user_u64(cell_arguments + i * sizeof(__u64)) == 0)
            return read_user_u64(read_user_u64(cells + i * sizeof(__u64)) + PYTHON_CELL_CONTENT);
    return 0;
}

/* Reads one frame into `out`, and returns the address of its caller's frame. */
VERIFIED_ONCE __u64 read_frame(const struct python_process *python, __u64 frame,
                               struct python_walk *walk, struct python_frame *out)
{
    if (!python)
        return 0;
    if (!walk)
        return 0;
    if (!out)
        return 0;
    const struct python_layout *layout = &python->layout;
    struct python_scratch *scratch = &walk->scratch;

    bpf_probe_read_user(scratch, layout->frame_bytes & PYTHON_OBJECT_MAX_BYTES, (void *)frame);
    __u64 previous = scratch_u64(scratch, layout->frame_previous);
    __u64 bytecode_index = scratch_u32(scratch, layout->frame_bytecode_index);

    out->address = frame;
    out->code = scratch_u64(scratch, layout->frame_code) & ~STACK_REF_TAGS;
    out->position = scratch_u64(scratch, layout->frame_position);
    out->self_type = 0;

    bpf_probe_read_user(scratch, layout->code_bytes & PYTHON_OBJECT_MAX_BYTES, (void *)out->code);
    __u64 file = scratch_u64(scratch, layout->code_file);

    out->fingerprint = python_fingerprint(scratch_u64(scratch, layout->code_name), file,
                                          scratch_u64(scratch, layout->code_lines),
                                          scratch_u32(scratch, layout->code_first_line));
    if (layout->frame_bytecode_index && bytecode_index) {
        __u64 copies = scratch_u64(scratch, layout->code_bytecode_copies);
        __u64 copy = read_user_u64(copies + PYTHON_BYTECODE_COPIES_START + bytecode_index * 8);

        out->position += out->code + layout->code_instructions - copy;
    }
    if (layout->code_cell_arguments)
        out->self_type = read_user_u64(first_argument(layout, frame, scratch) + PYTHON_OBJECT_TYPE);
    if (walk->detects_import && !walk->is_importing)
        walk->is_importing =
            read_user_u64(file + layout->string_text + FROZEN_PREFIX_BYTES) == IMPORTLIB_START;
    out->slots = hash_slots(layout, frame, scratch);
    walk->depth++;
    return previous;
}

/* These two cover up to PROBE_BLOCK_FRAMES frames. They return the next outer frame, or 0. */
VERIFIED_ONCE __u64 read_frame_block(const struct python_process *python, __u64 frame,
                                     struct python_walk *walk, struct frame_block *block)
{
    if (!block)
        return 0;
    for (int i = 0; i < PROBE_BLOCK_FRAMES && frame; i++)
        frame = read_frame(python, frame, walk, &block->frames[i]);
    return frame;
}

VERIFIED_ONCE __u64 skip_frame_block(__u64 frame, __u64 frame_previous)
{
    for (int i = 0; i < PROBE_BLOCK_FRAMES && frame; i++)
        frame = read_user_u64(frame + frame_previous);
    return frame;
}

/*
 * How many frame_blocks to reserve for this stack. The verifier requires an event's size to be one
 * of a few constants.
 */
static __always_inline __u64 count_frame_blocks(const struct python_process *python, __u64 frame)
{
    frame = skip_frame_block(frame, python->layout.frame_previous);
    if (!frame)
        return 1;
    for (int i = 1; i < MEDIUM_STACK_BLOCKS; i++)
        frame = skip_frame_block(frame, python->layout.frame_previous);
    return frame ? PROBE_PYTHON_DEPTH / PROBE_BLOCK_FRAMES : MEDIUM_STACK_BLOCKS;
}

/*
 * Whether this thread is running the garbage collector. CPython's flag for a collection is per
 * interpreter, and does not name the thread. With a GIL, the collecting thread is the one that
 * holds it. Without a GIL, it is the one thread that is attached (in CPython's sense: it may run
 * Python code) while the others are suspended.
 */
static __always_inline bool is_in_gc(const struct python_process *python, __u64 thread)
{
    const struct python_layout *layout = &python->layout;
    __u64 interpreter = interpreter_of(python);

    if (read_user_u32(interpreter + layout->interpreter_collecting) != 1)
        return false;
    if (layout->runtime_gil_holder)
        return read_user_u64(python->runtime + layout->runtime_gil_holder) == thread;
    if (!layout->thread_attachment)
        return read_user_u64(interpreter + layout->interpreter_gil_holder) == thread;
    if (read_user_u32(thread + layout->thread_attachment) != PYTHON_THREAD_ATTACHED)
        return false;
    __u64 other = read_user_u64(thread + layout->thread_next);

    if (!other)
        other = read_user_u64(interpreter + layout->interpreter_threads);
    return other == thread ||
           read_user_u32(other + layout->thread_attachment) == PYTHON_THREAD_SUSPENDED;
}

static __always_inline void describe_gc(const struct python_process *python, __u64 thread,
                                        struct stack_event *event)
{
    if (!is_in_gc(python, thread))
        return;
    event->flags |= STACK_COLLECTING;
    if (!python->layout.interpreter_gc_counts)
        return;
    __u64 counts = interpreter_of(python) + python->layout.interpreter_gc_counts;

    /*
     * A collection begins by zeroing the counts of its generations, and incrementing the count of
     * the next older generation. So the first count that is not 0 shows how many generations are
     * being collected.
     */
    if (read_user_u32(counts + PYTHON_GENERATION_BYTES))
        event->generations = 1;
    else if (read_user_u32(counts + 2UL * PYTHON_GENERATION_BYTES))
        event->generations = 2;
    else
        event->generations = 3;
}

static __always_inline void begin_walk(struct python_walk *walk, bool detects_import)
{
    walk->depth = 0;
    walk->is_cut = false;
    walk->detects_import = detects_import;
    walk->is_importing = false;
}

static __always_inline void read_mark_frames(struct task_state *state, struct mark_frames *out)
{
    const struct python_process *python = python_of(state);

    begin_walk(&out->walk, false);
    if (!python)
        return;
    __u64 frame = innermost_frame(python, state);

    for (__u32 depth = 0; depth < PROBE_MARK_FRAMES && frame; depth++) {
        bpf_probe_read_user(out->arguments[depth], sizeof(out->arguments[depth]),
                            (void *)(frame + python->layout.frame_locals));
        frame = read_frame(python, frame, &out->walk, &out->frames[depth]);
    }
}
