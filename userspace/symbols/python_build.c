// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/python_build.h"

#include <string.h>

#include "base/clock.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14
#define FIRST_SELF_DESCRIBING_MINOR 13
#define TYPE_BASIC_SIZE 32
#define GC_FIRST_COUNT 44
#define DEBUG_OFFSET_WORDS 96
/* 3.14 collected incrementally until this release. */
#define GENERATIONS_RESTORED 0x030e0500

/* For 64-bit builds; each is offsetof() in that version's headers. */
static const struct {
    struct python_layout layout;
    uint16_t code_size; /* PyCode_Type.tp_basicsize: a check on all the rest */
    uint16_t code_flags;
    uint16_t code_instructions;
} versions[] = {
#define BEFORE_3_11                                                                                \
    .runtime_interpreter = 40, .runtime_gil_holder = 360, .interpreter_threads = 8,                \
    .interpreter_collecting = 816, .interpreter_gc_counts = 660, .thread_next = 8,                 \
    .thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,                  \
    .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,                  \
    .code_locals = 28, .code_stack_size = 32
    [9] = {{BEFORE_3_11, .frame_position = 104, .frame_locals = 360}, 176, 36},
    [10] = {{BEFORE_3_11, .frame_position = 96, .frame_locals = 352}, 176, 36},
    /* clang-format off */
    [11] = {{.runtime_interpreter = 48, .runtime_gil_holder = 368, .interpreter_threads = 16,
             .interpreter_collecting = 848, .interpreter_gc_counts = 692,
             .thread_next = 8, .thread_id = 152, .thread_frame = 56,
             .has_cframe = true, .cframe_frame = 8,
             .frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_locals = 72,
             .code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 72,
             .code_locals = 76, .code_stack_size = 68},
            184, 48, 184},
    [12] = {{.runtime_interpreter = 48, .interpreter_gil_holder = 1048, .interpreter_threads = 72,
             .interpreter_collecting = 312, .interpreter_gc_counts = 156,
             .thread_next = 8, .thread_id = 136, .thread_frame = 56,
             .has_cframe = true, .cframe_frame = 0,
             .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_locals = 72,
             .code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 68,
             .code_locals = 72, .code_stack_size = 64},
            192, 48, 192},
    /* clang-format on */
    [13] = {.code_flags = 48},
    [14] = {.code_flags = 48},
};

/* From 3.13, _PyRuntime begins with the offsets. Each member is the place of one, in words. */
static const struct debug_offsets {
    uint8_t interpreters, threads, gc, gil_holder, collecting;
    uint8_t thread_next, thread_frame, thread_id;
    uint8_t frame_previous, frame_code, frame_position, frame_locals;
    uint8_t code_file, code_name, code_lines, code_first_line, code_instructions;
} debug_offsets[] = {
    [13] = {5, 9, 10, 18, 72, 21, 23, 24, 29, 30, 31, 32, 35, 36, 38, 39, 43},
    [14] = {5, 9, 11, 19, 82, 24, 26, 27, 32, 33, 34, 35, 40, 41, 43, 44, 48},
};
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 2

static bool exports(const struct elf_file *file, const char *name)
{
    Elf64_Sym symbol;

    return elf_find_export(file, name, &symbol);
}

bool is_python(const struct elf_file *file)
{
    return exports(file, "Py_GetVersion");
}

/* As PY_VERSION_HEX. Before 3.11 no variable holds it, but each release added to the C API. */
static uint32_t version_of(const struct elf_file *file)
{
    static const struct {
        const char *symbol;
        uint32_t version;
    } additions[] = {{"Py_NewRef", 0x030a0000},
                     {"PyFrame_GetCode", 0x03090000},
                     {"PyConfig_Read", 0x03080000},
                     {"_PyRuntime", 0x03070000}};
    Elf64_Sym symbol;
    uint32_t version;

    if (elf_find_export(file, "Py_Version", &symbol))
        return elf_read_at_address(file, symbol.st_value, sizeof(version), &version) ? version : 0;
    for (size_t i = 0; i < ARRAY_LENGTH(additions); i++)
        if (exports(file, additions[i].symbol))
            return additions[i].version;
    return 0;
}

static struct error *read_debug_offsets(const struct elf_file *file, struct python_build *build)
{
    const struct debug_offsets *at = &debug_offsets[build->minor];
    uint64_t words[DEBUG_OFFSET_WORDS];
    uint16_t offsets[DEBUG_OFFSET_WORDS];

    if (!elf_read_at_address(file, build->process.runtime, sizeof(words), words) ||
        memcmp(words, DEBUG_COOKIE, sizeof(words[0])) != 0)
        return error_new("this Python 3.%u does not describe its own layout", build->minor);
    if (words[DEBUG_FREE_THREADED])
        return error_new("free-threaded Python 3.%u is not supported", build->minor);
    for (size_t i = 0; i < DEBUG_OFFSET_WORDS; i++)
        offsets[i] = (uint16_t)words[i];

    build->code_instructions = offsets[at->code_instructions];
    build->process.layout = (struct python_layout){
        .runtime_interpreter = offsets[at->interpreters] + 8, /* the main one follows the list */
        .interpreter_gil_holder = offsets[at->gil_holder],
        .interpreter_threads = offsets[at->threads],
        .interpreter_collecting = offsets[at->gc] + offsets[at->collecting],
        .interpreter_gc_counts = offsets[at->gc] + GC_FIRST_COUNT,
        .thread_next = offsets[at->thread_next],
        .thread_id = offsets[at->thread_id],
        .thread_frame = offsets[at->thread_frame],
        .frame_previous = offsets[at->frame_previous],
        .frame_code = offsets[at->frame_code],
        .frame_position = offsets[at->frame_position],
        .frame_locals = offsets[at->frame_locals],
        .code_name = offsets[at->code_name],
        .code_file = offsets[at->code_file],
        .code_lines = offsets[at->code_lines],
        .code_first_line = offsets[at->code_first_line],
        /* These two are not listed. They lie on either side of it. */
        .code_locals = offsets[at->code_first_line] + 4,
        .code_stack_size = offsets[at->code_first_line] - 4,
    };
    return NULL;
}

static uint16_t bytes_to_hold(uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    return (uint16_t)min_u64(max_u64(max_u64(a, b), max_u64(c, d)) + 8, UINT16_MAX);
}

static struct error *check_sizes(const struct elf_file *file, struct python_build *build)
{
    struct python_layout *layout = &build->process.layout;
    uint64_t code_size = 0;

    layout->frame_bytes =
        bytes_to_hold(layout->frame_previous, layout->frame_code, layout->frame_position, 0);
    layout->code_bytes = bytes_to_hold(layout->code_name, layout->code_file, layout->code_lines,
                                       layout->code_first_line);
    elf_read_at_address(file, build->code_type + TYPE_BASIC_SIZE, sizeof(code_size), &code_size);
    if (code_size != (uint64_t)(build->code_instructions ?: versions[build->minor].code_size) ||
        max_u64(layout->frame_bytes, layout->code_bytes) > PYTHON_OBJECT_MAX_BYTES)
        return error_new("this build of Python 3.%u has a layout of its own", build->minor);
    return NULL;
}

struct error *python_build_describe(const struct elf_file *file, struct python_build *build)
{
    uint32_t version = version_of(file), major = version >> 24, minor = version >> 16 & 0xff;
    Elf64_Sym runtime, code_type, none;

    if (!version)
        return error_new("Python 3.6 or older is not supported");
    if (major != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        return error_new("Python %u.%u is not supported", major, minor);
    if (!elf_find_export(file, "_PyRuntime", &runtime) ||
        !elf_find_export(file, "PyCode_Type", &code_type) ||
        !elf_find_export(file, "_Py_NoneStruct", &none))
        return error_new("this build of Python 3.%u hides its runtime", minor);

    *build = (struct python_build){
        .minor = minor,
        .process = {runtime.st_value, runtime.st_size, versions[minor].layout},
        .code_type = code_type.st_value,
        .none = none.st_value,
        .code_flags = versions[minor].code_flags,
        .code_instructions = versions[minor].code_instructions,
        .ascii_bytes = minor < 12 ? 48 : 40,
        .compact_bytes = minor < 12 ? 72 : 56,
    };
    struct error *error =
        minor >= FIRST_SELF_DESCRIBING_MINOR ? read_debug_offsets(file, build) : NULL;
    if (minor == 14 && version < GENERATIONS_RESTORED)
        build->process.layout.interpreter_gc_counts = 0;
    return error ?: check_sizes(file, build);
}
