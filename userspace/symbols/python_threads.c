// SPDX-License-Identifier: BSD-2-Clause
/* Finds Python's thread states, and walks their frames, through /proc/PID/mem. */
#include "symbols/python_threads.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"

#define MAX_THREADS 4096
#define CODE_MAX_AGE_NS SECOND
#define HASHED_SLOTS 24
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

static struct python_object read_object(const struct python_memory *memory, uint64_t address,
                                        size_t size)
{
    struct python_object object = {0};

    if (!read_all_at(memory->fd, address, min_u64(size, PYTHON_OBJECT_MAX_BYTES), object.bytes))
        return (struct python_object){0};
    return object;
}

static uint64_t word_in(const struct python_object *object, size_t offset)
{
    uint64_t word;

    memcpy(&word, object->bytes + min_u64(offset, PYTHON_OBJECT_MAX_BYTES), sizeof(word));
    return word;
}

/* Returns the frame's first argument, even if it is in a closure's cell. The probes do the same. */
static uint64_t first_argument(const struct python_memory *memory, uint64_t frame,
                               const struct python_object *code)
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

/* Copies from the blocks that hold these bytes. Returns false if one cannot be read. */
static bool read_from_blocks(const struct python_memory *memory, uint64_t address, size_t size,
                             uint8_t *out)
{
    struct python_walk_cache *cache = memory->cache;

    for (size_t part; size; address += part, out += part, size -= part) {
        size_t offset = address % PYTHON_BLOCK_BYTES;

        if (cache->blocks[cache->last_block].address != address - offset)
            cache->last_block = !cache->last_block;
        struct python_block *block = &cache->blocks[cache->last_block];

        if (block->address != address - offset) {
            block->address = address - offset;
            if (!read_all_at(memory->fd, block->address, PYTHON_BLOCK_BYTES, block->bytes)) {
                block->address = UINT64_MAX;
                return false;
            }
        }
        part = min_u64(size, PYTHON_BLOCK_BYTES - offset);
        memcpy(out, block->bytes + offset, part);
    }
    return true;
}

static struct python_object read_frame_object(const struct python_memory *memory, uint64_t address)
{
    size_t size = min_u64(memory->python->layout.frame_bytes, PYTHON_OBJECT_MAX_BYTES);
    struct python_object frame = {0};

    if (!memory->cache)
        return read_object(memory, address, size);
    memory->cache->has_failed |= !read_from_blocks(memory, address, size, frame.bytes);
    return frame;
}

static struct python_object read_code_object(const struct python_memory *memory, uint64_t address,
                                             uint64_t position)
{
    struct python_walk_cache *cache = memory->cache;
    size_t size = memory->python->layout.code_bytes;

    if (!cache)
        return read_object(memory, address, size);
    struct python_cached_code *code =
        &cache->codes[hash_mix(hash_mix((uint64_t)memory->pid, address), position) %
                      PYTHON_CACHED_CODES];

    if (code->pid != memory->pid || code->address != address || code->position != position ||
        code->read_ns + CODE_MAX_AGE_NS < cache->walk_ns)
        *code = (struct python_cached_code){
            .pid = memory->pid,
            .address = address,
            .position = position,
            .read_ns = cache->walk_ns,
            .object = read_object(memory, address, size),
        };
    return code->object;
}

/* Hashes a frame's last variables and stack slots, which change most. */
static uint32_t hash_slots(const struct python_memory *memory, uint64_t frame,
                           const struct python_object *code)
{
    const struct python_layout *layout = &memory->python->layout;
    uint64_t count = (uint64_t)(uint32_t)word_in(code, layout->code_locals) +
                     (uint32_t)word_in(code, layout->code_stack_size);
    uint64_t skipped = sub_sat(count, HASHED_SLOTS), slots[HASHED_SLOTS] = {0};

    read_from_blocks(memory, frame + layout->frame_locals + skipped * sizeof(*slots),
                     (count - skipped) * sizeof(*slots), (uint8_t *)slots);
    return hash_bytes(slots, sizeof(slots));
}

/* Fills in `out`, and returns the address of the caller's frame. */
static uint64_t read_frame(const struct python_memory *memory, uint64_t address,
                           struct python_frame *out)
{
    const struct python_layout *layout = &memory->python->layout;
    struct python_object frame = read_frame_object(memory, address);
    uint64_t code_address = word_in(&frame, layout->frame_code) & ~STACK_REF_TAGS;
    uint64_t bytecode_index = (uint32_t)word_in(&frame, layout->frame_bytecode_index);
    uint64_t position = word_in(&frame, layout->frame_position);
    struct python_object code = read_code_object(memory, code_address, position);

    *out = (struct python_frame){
        .code = code_address,
        .fingerprint = python_fingerprint(
            word_in(&code, layout->code_name), word_in(&code, layout->code_file),
            word_in(&code, layout->code_lines), (uint32_t)word_in(&code, layout->code_first_line)),
        .position = position,
        .address = (uint32_t)address,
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
    if (memory->cache)
        out->slots = hash_slots(memory, address, &code);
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

uint64_t python_first_thread(const struct python_memory *memory)
{
    return word_at(memory, interpreter_of(memory) + memory->python->layout.interpreter_threads);
}

static struct python_object read_thread_state(const struct python_memory *memory, uint64_t state)
{
    const struct python_layout *layout = &memory->python->layout;
    size_t last = max_u64(max_u64(layout->thread_id, layout->thread_next), layout->thread_frame);

    return read_object(memory, state, last + sizeof(uint64_t));
}

struct python_thread python_thread_read(const struct python_memory *memory, uint64_t *state)
{
    const struct python_layout *layout = &memory->python->layout;
    struct python_object object = read_thread_state(memory, *state);
    struct python_thread thread = {.id = word_in(&object, layout->thread_id), .state = *state};

    *state = word_in(&object, layout->thread_next);
    return thread;
}

enum python_walk_result python_thread_sample(const struct python_memory *memory,
                                             struct python_thread thread, size_t max_frames,
                                             struct python_frame *frames, size_t *depth)
{
    const struct python_layout *layout = &memory->python->layout;
    struct python_object state = read_thread_state(memory, thread.state);
    struct python_walk_cache *cache = memory->cache;
    uint64_t address = word_in(&state, layout->thread_frame);

    *depth = 0;
    if (word_in(&state, layout->thread_id) != thread.id)
        return PYTHON_WALK_NO_THREAD;
    cache->blocks[0].address = cache->blocks[1].address = UINT64_MAX;
    cache->has_failed = false;
    cache->walk_ns = monotonic_ns();
    if (layout->has_cframe)
        address = word_at(memory, address + layout->cframe_frame);
    for (; address && *depth < max_frames; ++*depth)
        address = read_frame(memory, address, &frames[*depth]);
    return cache->has_failed ? PYTHON_WALK_TORN : PYTHON_WALK_WHOLE;
}

static uint32_t number_at(const struct python_memory *memory, uint64_t address)
{
    return (uint32_t)word_at(memory, address);
}

/* With no GIL, the collector's thread stays attached while the others are suspended. */
static bool is_only_thread_attached(const struct python_memory *memory, uint64_t state)
{
    const struct python_layout *layout = &memory->python->layout;
    uint64_t other = word_at(memory, state + layout->thread_next) ?: python_first_thread(memory);

    return number_at(memory, state + layout->thread_attachment) == PYTHON_THREAD_ATTACHED &&
           (other == state ||
            number_at(memory, other + layout->thread_attachment) == PYTHON_THREAD_SUSPENDED);
}

bool python_is_collecting(const struct python_memory *memory, uint64_t state, uint32_t *generations)
{
    const struct python_layout *layout = &memory->python->layout;
    uint64_t interpreter = interpreter_of(memory),
             counts = interpreter + layout->interpreter_gc_counts;

    if (number_at(memory, interpreter + layout->interpreter_collecting) != 1)
        return false;
    if (layout->thread_attachment ? !is_only_thread_attached(memory, state)
                                  : python_last_gil_holder(memory) != state)
        return false;
    for (*generations = layout->interpreter_gc_counts ? 1 : 0; *generations && *generations < 3;
         ++*generations)
        if (number_at(memory, counts + (uint64_t)*generations * PYTHON_GENERATION_BYTES))
            break;
    return true;
}
