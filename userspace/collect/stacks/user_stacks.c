// SPDX-License-Identifier: BSD-2-Clause
/* Names Python and native frames, and shortens the stacks that do not fit in a record. */
#include "collect/stacks/user_stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"

#define MAX_UNWOUND_FRAMES 64
/* A deep Python stack keeps only this many of its innermost and outermost frames. */
#define INNER_FRAMES 64
#define OUTER_FRAMES 32
#define ESCAPED_SEPARATOR "\\x3b"
/* Leaves room at the end, so that STACK_CUT always fits. */
#define MAX_TEXT_BYTES (CAPTURE_MAX_STRING_BYTES - 16)

void user_stacks_deinit(struct user_stacks *stacks)
{
    loop_frame_finder_deinit(&stacks->loop_frames);
}

static void append(struct stack_text *stack, const char *text, size_t length)
{
    length = min_u64(length, MAX_TEXT_BYTES - stack->length);
    memcpy(stack->text + stack->length, text, length);
    stack->length += length;
}

static void append_name(struct stack_text *stack, const char *name)
{
    for (const char *end;; name = end + 1) {
        end = strchrnul(name, ';');
        append(stack, name, (size_t)(end - name));
        if (!*end)
            return;
        append(stack, ESCAPED_SEPARATOR, strlen(ESCAPED_SEPARATOR));
    }
}

static void append_line_number(struct stack_text *stack, uint64_t line)
{
    char digits[24], *end = digits + sizeof(digits), *start = end;

    do
        *--start = (char)('0' + line % 10);
    while (line /= 10);
    *--start = ':';
    append(stack, start, (size_t)(end - start));
}

/* Appends the whole frame, or returns false and appends nothing. A negative `line` is omitted. */
static bool append_frame(struct stack_text *stack, const char *prefix, const char *function,
                         const char *file, int64_t line)
{
    size_t before = stack->length;

    if (before > 0)
        append(stack, ";", 1);
    append_name(stack, prefix);
    append_name(stack, function);
    if (file) {
        append(stack, " (", 2);
        append_name(stack, file);
        if (line >= 0)
            append_line_number(stack, (uint64_t)line);
        append(stack, ")", 1);
    }
    if (stack->length < MAX_TEXT_BYTES)
        return true;
    stack->length = before;
    return false;
}

static const char *finish_text(struct stack_text *stack, bool is_whole)
{
    snprintf(stack->text + stack->length, sizeof(stack->text) - stack->length, "%s",
             is_whole ? "" : ";" STACK_CUT);
    return stack->length ? stack->text : NULL;
}

static struct python_reader *reader_for(struct user_stacks *stacks, uint32_t pid, uint64_t time_ns)
{
    const struct address_space *space = address_space_at(stacks->spaces, pid, time_ns);

    return space ? space->program->python : NULL;
}

static bool append_python_frame(struct stack_text *stack, const struct python_location *location)
{
    return append_frame(stack, location->is_generator ? GENERATOR_PREFIX : "",
                        location->function ?: STACK_UNKNOWN_FRAME, location->file,
                        location->line < 0 ? 0 : location->line);
}

/* The frames that a traceback would show. */
struct shown_frames {
    const struct python_location *locations; /* innermost first */
    size_t count;
    size_t loop_frame; /* an index, or NO_LOOP_FRAME */
};

/*
 * Writes the first `inner` frames and the last `outer`, with STACK_CUT for any between them.
 * Returns false if they do not fit.
 */
static bool write_both_ends(struct stack_text *stack, const struct shown_frames *shown,
                            size_t inner, size_t outer)
{
    stack->length = 0;
    for (size_t i = 0; i < inner; i++)
        if (!append_python_frame(stack, &shown->locations[i]))
            return false;
    if (outer && inner + outer < shown->count && !append_frame(stack, "", STACK_CUT, NULL, -1))
        return false;
    for (size_t i = shown->count - outer; i < shown->count; i++)
        if (!append_python_frame(stack, &shown->locations[i]))
            return false;
    return true;
}

/* Returns the loop frame's position in the written stack, from 1 for the outermost; 0 for none. */
static size_t loop_frame_as_written(const struct shown_frames *shown, size_t inner, size_t outer)
{
    if (shown->loop_frame == NO_LOOP_FRAME)
        return 0;
    if (!outer)
        return sub_sat(inner, shown->loop_frame);
    if (inner + outer == shown->count || shown->loop_frame >= shown->count - outer)
        return shown->count - shown->loop_frame;
    return outer + 1 + sub_sat(inner, shown->loop_frame);
}

static void write_python_stack(struct stack_text *stack, const struct shown_frames *shown,
                               bool is_cut, struct stack_record *record)
{
    size_t kept = min_u64(shown->count, INNER_FRAMES + OUTER_FRAMES), outer;

    /* If long paths overflow the string, shrink both ends in proportion until the stack fits. */
    for (;; kept -= kept / 16 + 1) {
        outer = is_cut ? 0 : kept * OUTER_FRAMES / (INNER_FRAMES + OUTER_FRAMES);
        if (write_both_ends(stack, shown, kept - outer, outer))
            break;
    }
    record->lap = (uint32_t)loop_frame_as_written(shown, kept - outer, outer);
    record->python = finish_text(stack, !is_cut && (outer || kept == shown->count));
}

/*
 * Resolves the frames, and returns how many were kept. Trampolines are dropped: their frames lie on
 * the C stack, among values that change all the time.
 */
static size_t locate_frames(struct user_stacks *stacks, struct python_reader *reader,
                            const struct stack_event *event, const struct python_frame *frames)
{
    size_t count = 0;

    python_reader_trim(reader);
    for (size_t i = 0; i < min_u64(event->python.depth, PROBE_PYTHON_DEPTH); i++) {
        stacks->frames[count] = frames[i];
        stacks->locations[count] = python_reader_locate(reader, (pid_t)event->pid, &frames[i]);
        if (!stacks->locations[count].is_trampoline)
            count++;
    }
    if (python_reader_denied_errno(reader) && !stacks->has_reported_refusal) {
        stacks->has_reported_refusal = true;
        capture_notice(stacks->writer,
                       "Python frames have no names: cannot read the job's memory: %s (record as "
                       "root, or with CAP_SYS_PTRACE).",
                       strerror(python_reader_denied_errno(reader)));
    }
    return count;
}

/* Returns whether the thread was importing a module. */
static bool name_python_stack(struct user_stacks *stacks, const struct stack_event *event,
                              const struct python_frame *frames, struct stack_record *record)
{
    struct python_reader *reader = reader_for(stacks, event->pid, event->header.time_ns);
    struct frame_list stack = {.frames = stacks->frames, .is_cut = event->python.is_cut};
    struct shown_frames shown = {.locations = stacks->locations, .loop_frame = NO_LOOP_FRAME};
    size_t loop_frame = NO_LOOP_FRAME;

    if (reader && event->python.depth)
        stack.depth = locate_frames(stacks, reader, event, frames);
    /* A blocked thread's stack is read later, so it is out of order with the probes' stacks. */
    if (event->trigger != TRIGGER_ASLEEP)
        loop_frame = loop_frame_finder_add(&stacks->loop_frames, event->header.tid, stack);
    for (size_t i = 0; i < stack.depth; i++) {
        if (stacks->locations[i].is_import)
            continue;
        if (i == loop_frame)
            shown.loop_frame = shown.count;
        stacks->locations[shown.count++] = stacks->locations[i];
    }
    write_python_stack(&stacks->python, &shown, stack.is_cut, record);
    return shown.count < stack.depth;
}

/* A native frame's address in its module's file. */
struct native_location {
    struct module *module;
    bool is_in_file;
    uint64_t address;
};

/* Returns false if the address is in no executable mapping, or the stack's text is full. */
static bool append_native(struct user_stacks *stacks, const struct address_space *space,
                          uint64_t address, struct native_location *location)
{
    /* A return address may lie just past the function that made the call. */
    if (stacks->native.length > 0)
        address--;
    const struct mapping *mapping = address_space_find(space, address);
    const char *function = NULL;
    char number[24];

    if (!mapping)
        return false;
    *location =
        (struct native_location){.module = mapping->module, .address = address - mapping->address};
    location->is_in_file = mapping_file_address(space->key, mapping, address, &location->address);
    if (location->is_in_file)
        function = module_function(&stacks->spaces->modules, space->key, location->module,
                                   location->address, stacks->has_only_native_stack);
    if (!function)
        snprintf(number, sizeof(number), "0x%" PRIx64, location->address);
    return append_frame(&stacks->native, "", function ?: number, location->module->name, -1);
}

/* Returns whether unwinding reached the outermost frame. */
static bool append_unwound(struct user_stacks *stacks, const struct address_space *space,
                           const struct stack_copy *copy)
{
    const struct user_registers *saved = &copy->registers;
    struct stack_bytes bytes = {
        .address = saved->sp,
        .bytes = copy->bytes,
        .size_bytes = min_u64(copy->size_bytes, PROBE_COPY_BYTES),
    };
    struct unwind_registers registers = {
        .pc = saved->pc, .sp = saved->sp, .fp = saved->fp, .link = saved->link};
    enum unwind_result result = UNWIND_STEPPED;
    struct native_location location;

    for (int depth = 0; depth < MAX_UNWOUND_FRAMES && result == UNWIND_STEPPED; depth++) {
        if (!append_native(stacks, space, registers.pc, &location) || !location.is_in_file ||
            !module_cfi(location.module))
            return false;
        result = unwind_step(module_cfi(location.module), location.address, &bytes, &registers);
    }
    return result == UNWIND_OUTERMOST;
}

static const char *name_native_stack(struct user_stacks *stacks, const struct stack_event *event,
                                     const struct stack_copy *copy)
{
    struct address_space *space =
        address_space_at(stacks->spaces, event->pid, event->header.time_ns);
    size_t depth = min_u64(event->native_bytes / sizeof(event->native[0]), PROBE_NATIVE_DEPTH);
    struct native_location location;

    stacks->native.length = 0;
    /* Exclude Python's main thread: it lacks Python frames during every start-up and shut-down. */
    stacks->has_only_native_stack = !stacks->python.length && space &&
                                    (!space->program->python || event->header.tid != event->pid);
    if (space && (copy || depth))
        address_spaces_reread_for(stacks->spaces, space,
                                  copy ? copy->registers.pc : event->native[0]);
    if (space && copy)
        return finish_text(&stacks->native, append_unwound(stacks, space, copy));
    for (size_t i = 0; space && i < depth; i++)
        if (!append_native(stacks, space, event->native[i], &location))
            break;
    /*
     * Always mark the stack as cut: there is no way to tell whether a frame pointer chain skipped
     * frames or ended early.
     */
    return finish_text(&stacks->native, false);
}

void name_user_stacks(struct user_stacks *stacks, const struct stack_event *event,
                      const struct python_frame *frames, const struct stack_copy *copy,
                      struct stack_record *record)
{
    stacks->is_importing = name_python_stack(stacks, event, frames, record);
    /*
     * Skip the native stack while Python imports a module, unless the stack was copied. Imports run
     * a little code in every library, and opening them all would cost more than the names are
     * worth.
     */
    record->native = stacks->is_importing && !copy ? NULL : name_native_stack(stacks, event, copy);
}

int64_t mark_value_from_frames(struct user_stacks *stacks, const struct mark_event *event,
                               const struct mark_frames *frames)
{
    struct python_reader *reader = reader_for(stacks, event->pid, event->header.time_ns);
    const char *wanted = event->kind == MARK_PUSH ? "__next__" : "__exit__";

    if (reader)
        python_reader_trim(reader);
    for (size_t i = 0; reader && i < min_u64(frames->walk.depth, PROBE_MARK_FRAMES); i++) {
        const char *function =
            python_reader_locate(reader, (pid_t)event->pid, &frames->frames[i]).bare_name;
        const __u64 *arguments = frames->arguments[i];

        /*
         * __next__(self) gives the iterator. In __exit__(self, type, value), the exception's type
         * and value are the same object only if both are None.
         */
        if (function && strcmp(function, wanted) == 0)
            return event->kind == MARK_PUSH ? (int64_t)(arguments[0] >> 3)
                                            : arguments[1] != arguments[2];
        /*
         * Optimizer.step's hook is wrapper(*args, **kwargs), whose first local variable is the
         * optimiser.
         */
        if (function && event->kind == MARK_PUSH && strcmp(function, "wrapper") == 0)
            return (int64_t)(arguments[2] >> 3);
    }
    return 0;
}
