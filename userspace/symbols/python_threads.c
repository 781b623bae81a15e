// SPDX-License-Identifier: BSD-2-Clause
/* Finds Python's thread states, and walks their frames, through /proc/PID/mem. */
#include "symbols/python_threads.h"

#include "base/clock.h"
#include "base/files.h"

#define MAX_THREADS 4096
#define LIST_MAX_AGE_NS (200 * MILLISECOND)

void python_threads_deinit(struct python_threads *threads)
{
    vector_deinit(&threads->all);
}

/* Returns 0 if the word cannot be read. */
static uint64_t word_at(const struct python_memory *memory, uint64_t address)
{
    uint64_t word;

    return read_all_at(memory->fd, address, sizeof(word), &word) ? word : 0;
}

static uint64_t interpreter_of(const struct python_memory *memory)
{
    return word_at(memory, memory->python->runtime + memory->python->layout.runtime_interpreter);
}

static void refresh_list(struct python_threads *threads, const struct python_memory *memory)
{
    const struct python_layout *layout = &memory->python->layout;

    threads->all.count = 0;
    for (uint64_t state = word_at(memory, interpreter_of(memory) + layout->interpreter_threads);
         state && threads->all.count < MAX_THREADS;
         state = word_at(memory, state + layout->thread_next))
        vector_push(&threads->all,
                    (struct python_thread){.id = word_at(memory, state + layout->thread_id),
                                           .state = state});
    threads->pid = memory->pid;
    threads->listed_ns = monotonic_ns();
}

uint64_t python_threads_find(struct python_threads *threads, const struct python_memory *memory,
                             uint64_t thread_pointer)
{
    if (threads->pid != memory->pid || monotonic_ns() > threads->listed_ns + LIST_MAX_AGE_NS)
        refresh_list(threads, memory);
    vector_for_each (thread, &threads->all)
        if (thread_pointer - thread->id < THREAD_POINTER_SLACK &&
            word_at(memory, thread->state + memory->python->layout.thread_id) == thread->id)
            return thread->state;
    return 0;
}

uint64_t python_threads_main(struct python_threads *threads, const struct python_memory *memory)
{
    refresh_list(threads, memory);
    /* The list has the newest thread first, so the main thread is last. */
    return threads->all.count ? vector_last(&threads->all)->state : 0;
}

uint64_t python_last_gil_holder(const struct python_memory *memory)
{
    const struct python_layout *layout = &memory->python->layout;

    if (layout->runtime_gil_holder)
        return word_at(memory, memory->python->runtime + layout->runtime_gil_holder);
    return word_at(memory, interpreter_of(memory) + layout->interpreter_gil_holder);
}

/*
 * A copy of an object's first bytes, padded so that a whole word can be read at any offset. It is
 * all zeros if the object could not be read.
 */
struct object {
    uint8_t bytes[PYTHON_OBJECT_MAX_BYTES + sizeof(uint64_t)];
};

static struct object read_object(const struct python_memory *memory, uint64_t address, size_t size)
{
    struct object object = {0};

    if (!read_all_at(memory->fd, address, min_u64(size, PYTHON_OBJECT_MAX_BYTES), object.bytes))
        return (struct object){0};
    return object;
}

static uint64_t word_in(const struct object *object, size_t offset)
{
    uint64_t word;

    memcpy(&word, object->bytes + min_u64(offset, PYTHON_OBJECT_MAX_BYTES), sizeof(word));
    return word;
}

/* Returns the frame's first argument, even if it is in a closure's cell. The probes do the same. */
static uint64_t first_argument(const struct python_memory *memory, uint64_t frame,
                               const struct object *code)
{
    const struct python_layout *layout = &memory->python->layout;
    uint64_t locals = frame + layout->frame_locals, argument = word_at(memory, locals);
    uint64_t cell_arguments = word_in(code, layout->code_cell_arguments);
    uint64_t cells = locals + (uint32_t)word_in(code, layout->code_locals) * sizeof(uint64_t);

    if (argument || !cell_arguments)
        return argument;
    for (uint64_t i = 0; i < PYTHON_SEARCHED_CELLS; i++)
        if (word_at(memory, cell_arguments + i * sizeof(uint64_t)) == 0)
            return word_at(memory,
                           word_at(memory, cells + i * sizeof(uint64_t)) + PYTHON_CELL_CONTENT);
    return 0;
}

/* Fills in `out`, and returns the address of the caller's frame. */
static uint64_t read_frame(const struct python_memory *memory, uint64_t address,
                           struct python_frame *out)
{
    const struct python_layout *layout = &memory->python->layout;
    struct object frame = read_object(memory, address, layout->frame_bytes);
    uint64_t code_address = word_in(&frame, layout->frame_code) & ~STACK_REF_TAGS;
    uint64_t bytecode_index = (uint32_t)word_in(&frame, layout->frame_bytecode_index);
    struct object code = read_object(memory, code_address, layout->code_bytes);

    *out = (struct python_frame){
        .code = code_address,
        .fingerprint = python_fingerprint(
            word_in(&code, layout->code_name), word_in(&code, layout->code_file),
            word_in(&code, layout->code_lines), (uint32_t)word_in(&code, layout->code_first_line)),
        .position = word_in(&frame, layout->frame_position),
    };
    /* A free-threaded build may run a copy of the bytecode. Map the position to the original. */
    if (layout->frame_bytecode_index && bytecode_index) {
        uint64_t copies = word_in(&code, layout->code_bytecode_copies);
        uint64_t copy = word_at(memory, copies + PYTHON_BYTECODE_COPIES_START + bytecode_index * 8);

        out->position += code_address + layout->code_instructions - copy;
    }
    if (layout->code_cell_arguments)
        out->self_type =
            word_at(memory, first_argument(memory, address, &code) + PYTHON_OBJECT_TYPE);
    return word_in(&frame, layout->frame_previous);
}

size_t python_thread_walk(const struct python_memory *memory, uint64_t state, size_t max_frames,
                          struct python_frame *frames)
{
    const struct python_layout *layout = &memory->python->layout;
    uint64_t address = word_at(memory, state + layout->thread_frame);
    size_t depth = 0;

    if (layout->has_cframe)
        address = word_at(memory, address + layout->cframe_frame);
    for (; address && depth < max_frames; depth++)
        address = read_frame(memory, address, &frames[depth]);
    return depth;
}
