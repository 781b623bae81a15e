// SPDX-License-Identifier: BSD-2-Clause
/* The object layouts of each CPython version, and how to tell the versions apart. */
#include "symbols/python_build.h"

#include <string.h>

#include "base/clock.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 15
#define FIRST_SELF_DESCRIBING_MINOR 13
#define TYPE_BASIC_SIZE 32 /* the offset of tp_basicsize */
/* The size of a code object before 3.11. From 3.11, its size is the offset of its instructions. */
#define OLD_CODE_OBJECT_BYTES 176
#define DEBUG_OFFSET_WORDS 96
#define FREE_THREADED_PADDING 16
/* Before this version (3.14.5), 3.14 collected garbage incrementally, and not by generations. */
#define GENERATIONAL_GC_VERSION 0x030e0500

/*
 * Indexed by minor version, for 64-bit builds. Each number is an offsetof() in that version's
 * headers.
 */
static const struct python_layout layouts[FIRST_SELF_DESCRIBING_MINOR] = {
#define BEFORE_3_11                                                                                \
    .runtime_interpreter = 40, .runtime_gil_holder = 360, .interpreter_threads = 8,                \
    .interpreter_collecting = 816, .interpreter_gc_counts = 660, .thread_next = 8,                 \
    .thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,                  \
    .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,                  \
    .code_locals = 28, .code_stack_size = 32, .code_cell_arguments = 96, .string_text = 48
    [9] = {BEFORE_3_11, .frame_position = 104, .frame_locals = 360},
    [10] = {BEFORE_3_11, .frame_position = 96, .frame_locals = 352},
    /* clang-format off */
    [11] = {.runtime_interpreter = 48, .runtime_gil_holder = 368, .interpreter_threads = 16,
            .interpreter_collecting = 848, .interpreter_gc_counts = 692,
            .thread_next = 8, .thread_id = 152, .thread_frame = 56,
            .has_cframe = true, .cframe_frame = 8,
            .frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_locals = 72,
            .code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 72,
            .code_locals = 76, .code_stack_size = 68, .code_instructions = 184, .string_text = 48},
    [12] = {.runtime_interpreter = 48, .interpreter_gil_holder = 1048, .interpreter_threads = 72,
            .interpreter_collecting = 312, .interpreter_gc_counts = 156,
            .thread_next = 8, .thread_id = 136, .thread_frame = 56,
            .has_cframe = true, .cframe_frame = 0,
            .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_locals = 72,
            .code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 68,
            .code_locals = 72, .code_stack_size = 64, .code_instructions = 192, .string_text = 40},
    /* clang-format on */
};

/*
 * From 3.13, _PyRuntime begins with a table of offsets, _Py_DebugOffsets. Most members here are the
 * index of one offset in that table, in 64-bit words.
 */
static const struct debug_offsets {
    uint8_t interpreters, threads, gc, gil_holder, collecting;
    uint8_t thread_next, thread_frame, thread_id, thread_status;
    uint8_t frame_previous, frame_code, frame_position, frame_locals, frame_bytecode_index;
    uint8_t code_file, code_name, code_lines, code_first_line, code_instructions, code_copies;
    /* These two are not in the table. They are offsets in bytes. */
    uint8_t gc_first_count, status_to_attachment;
} debug_offsets[] = {
    /* clang-format off */
    [13] = {.interpreters = 5, .threads = 9, .gc = 10, .gil_holder = 18, .collecting = 72,
            .thread_next = 21, .thread_frame = 23, .thread_id = 24, .thread_status = 27,
            .frame_previous = 29, .frame_code = 30, .frame_position = 31, .frame_locals = 32,
            .code_file = 35, .code_name = 36, .code_lines = 38, .code_first_line = 39,
            .code_instructions = 43, .gc_first_count = 44, .status_to_attachment = 8},
    [14] = {.interpreters = 5, .threads = 9, .gc = 11, .gil_holder = 19, .collecting = 82,
            .thread_next = 24, .thread_frame = 26, .thread_id = 27, .thread_status = 30,
            .frame_previous = 32, .frame_code = 33, .frame_position = 34, .frame_locals = 35,
            .frame_bytecode_index = 38, .code_file = 40, .code_name = 41, .code_lines = 43,
            .code_first_line = 44, .code_instructions = 48, .code_copies = 49,
            .gc_first_count = 44, .status_to_attachment = 12},
    [15] = {.interpreters = 5, .threads = 9, .gc = 11, .gil_holder = 19, .collecting = 95,
            .thread_next = 24, .thread_frame = 26, .thread_id = 30, .thread_status = 33,
            .frame_previous = 40, .frame_code = 41, .frame_position = 42, .frame_locals = 43,
            .frame_bytecode_index = 46, .code_file = 48, .code_name = 49, .code_lines = 51,
            .code_first_line = 52, .code_instructions = 56, .code_copies = 57,
            .gc_first_count = 28, .status_to_attachment = 16},
    /* clang-format on */
};
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 2 /* the index of the word that is set in a free-threaded build */

static bool exports(const struct elf_file *file, const char *name)
{
    Elf64_Sym symbol;

    return elf_find_export(file, name, &symbol);
}

bool is_python(const struct elf_file *file)
{
    return exports(file, "Py_GetVersion");
}

/*
 * Returns the version as PY_VERSION_HEX, or 0. Before 3.11 no variable holds it, so it is inferred
 * from the symbols that each version added.
 */
static uint32_t version_of(const struct elf_file *file)
{
    static const struct {
        const char *symbol;
        uint32_t version;
    } first_exports[] = {{"Py_NewRef", 0x030a0000},
                         {"PyFrame_GetCode", 0x03090000},
                         {"PyConfig_Read", 0x03080000},
                         {"_PyRuntime", 0x03070000}};
    Elf64_Sym symbol;
    uint32_t version;

    if (elf_find_export(file, "Py_Version", &symbol))
        return elf_read_at_address(file, symbol.st_value, sizeof(version), &version) ? version : 0;
    for (size_t i = 0; i < ARRAY_LENGTH(first_exports); i++)
        if (exports(file, first_exports[i].symbol))
            return first_exports[i].version;
    return 0;
}

static void describe_free_threading(const struct debug_offsets *indexes, const uint16_t *offsets,
                                    struct python_build *build)
{
    struct python_layout *layout = &build->process.layout;

    build->header_padding = FREE_THREADED_PADDING;
    build->code_flags_offset += FREE_THREADED_PADDING;
    build->non_ascii_header_bytes += FREE_THREADED_PADDING;
    layout->string_text += FREE_THREADED_PADDING;
    layout->interpreter_gc_counts = 0; /* every collection is of the whole heap */
    layout->thread_attachment = offsets[indexes->thread_status] + indexes->status_to_attachment;
    if (build->minor == 13)
        return;
    build->string_kind_bit = 8; /* `interned` has a byte of its own */
    layout->frame_bytecode_index = offsets[indexes->frame_bytecode_index];
    layout->code_bytecode_copies = offsets[indexes->code_copies];
}

static struct error *read_debug_offsets(const struct elf_file *file, struct python_build *build)
{
    const struct debug_offsets *indexes = &debug_offsets[build->minor];
    uint64_t words[DEBUG_OFFSET_WORDS];
    uint16_t offsets[DEBUG_OFFSET_WORDS];

    if (!elf_read_at_address(file, build->process.runtime, sizeof(words), words) ||
        memcmp(words, DEBUG_COOKIE, sizeof(words[0])) != 0)
        return error_new("this Python 3.%u does not describe its own layout", build->minor);
    for (size_t i = 0; i < DEBUG_OFFSET_WORDS; i++)
        offsets[i] = (uint16_t)words[i];

    build->process.layout = (struct python_layout){
        .runtime_interpreter = offsets[indexes->interpreters] + 8, /* `main` follows `head` */
        .interpreter_gil_holder = offsets[indexes->gil_holder],
        .interpreter_threads = offsets[indexes->threads],
        .interpreter_collecting = offsets[indexes->gc] + offsets[indexes->collecting],
        .interpreter_gc_counts = offsets[indexes->gc] + indexes->gc_first_count,
        .thread_next = offsets[indexes->thread_next],
        .thread_id = offsets[indexes->thread_id],
        .thread_frame = offsets[indexes->thread_frame],
        .frame_previous = offsets[indexes->frame_previous],
        .frame_code = offsets[indexes->frame_code],
        .frame_position = offsets[indexes->frame_position],
        .frame_locals = offsets[indexes->frame_locals],
        .code_name = offsets[indexes->code_name],
        .code_file = offsets[indexes->code_file],
        .code_lines = offsets[indexes->code_lines],
        .code_first_line = offsets[indexes->code_first_line],
        /* These two are not in the table. They lie on either side of co_firstlineno. */
        .code_locals = offsets[indexes->code_first_line] + 4,
        .code_stack_size = offsets[indexes->code_first_line] - 4,
        .code_instructions = offsets[indexes->code_instructions],
        .string_text = 40,
    };
    if (words[DEBUG_FREE_THREADED])
        describe_free_threading(indexes, offsets, build);
    return NULL;
}

/* Returns how many bytes of an object must be read to get the words at these offsets. */
static uint16_t bytes_to_hold(uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    return (uint16_t)min_u64(max_u64(max_u64(a, b), max_u64(c, d)) + 8, UINT16_MAX);
}

static struct error *set_and_check_sizes(const struct elf_file *file, struct python_build *build)
{
    struct python_layout *layout = &build->process.layout;
    uint64_t code_size = 0;

    layout->frame_bytes = bytes_to_hold(layout->frame_previous, layout->frame_code,
                                        layout->frame_position, layout->frame_bytecode_index);
    layout->code_bytes =
        bytes_to_hold(layout->code_name, layout->code_file, layout->code_lines,
                      max_u64(layout->code_first_line, layout->code_bytecode_copies));
    /* If PyCode_Type.tp_basicsize is as expected, the rest of the layout should be too. */
    elf_read_at_address(file, build->code_type + build->header_padding + TYPE_BASIC_SIZE,
                        sizeof(code_size), &code_size);
    if (code_size != (uint64_t)(layout->code_instructions ?: OLD_CODE_OBJECT_BYTES) ||
        max_u64(layout->frame_bytes, layout->code_bytes) > PYTHON_OBJECT_MAX_BYTES)
        return error_new("this build of Python 3.%u has a nonstandard object layout", build->minor);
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
        return error_new("this build of Python 3.%u does not export its runtime's symbols", minor);

    *build = (struct python_build){
        .minor = minor,
        .process = {.runtime = runtime.st_value, .runtime_bytes = runtime.st_size},
        .code_type = code_type.st_value,
        .none = none.st_value,
        .code_flags_offset = minor < 11 ? 36 : 48,
        .non_ascii_header_bytes = minor < 12 ? 72 : 56,
        .string_kind_bit = 2,
    };
    struct error *error = NULL;

    if (minor < FIRST_SELF_DESCRIBING_MINOR)
        build->process.layout = layouts[minor];
    else
        error = read_debug_offsets(file, build);
    if (minor >= 11)
        build->qualified_name_offset = build->process.layout.code_name + 8;
    if (minor == 14 && version < GENERATIONAL_GC_VERSION)
        build->process.layout.interpreter_gc_counts = 0;
    if (error)
        return error;
    return set_and_check_sizes(file, build);
}
