// SPDX-License-Identifier: BSD-2-Clause
/* Reads and caches Python's code objects: their names, files and line tables. */
#include "symbols/python_code.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/python_names.h"
#include "formats/records.h"
#include "symbols/python_classes.h"
#include "symbols/python_lines.h"
#include "symbols/python_threads.h"

/* These offsets are the same in every supported version, once header_padding is added. */
#define OBJECT_LENGTH 16
#define STRING_STATE 32
#define BYTES_DATA 32

#define FIRST_READ_BYTES 256 /* most names and line tables fit, so one read is enough */
#define MAX_NAME_CHARACTERS 512
#define MAX_MAIN_FRAMES 2048
#define MAIN_WALK_TRIES 4
#define MAX_LINE_TABLE_BYTES (1 << 20)
#define MAX_CACHE_BYTES (16 << 20)

struct code_key {
    uint64_t address;
    uint64_t fingerprint; /* tells apart code objects that reuse an address */
};

struct code {
    struct code_key key;
    struct python_location location; /* its line is the one for `position` */
    uint64_t position;               /* the frame position that was looked up last */
    int32_t first_line;
    char *name;
    char *function; /* with its class */
    char *file;
    uint8_t *line_table_object;
    size_t table_bytes;
    UT_hash_handle hh;
};

/*
 * A process's /proc/PID/mem. process_vm_readv is not used, because it would make the kernel copy
 * each page that we read from a forked worker.
 */
struct memory {
    pid_t pid;
    int fd; /* -1 until it is needed */
};

struct python_reader {
    struct python_build build;
    struct memory exec_process;
    struct memory worker; /* the forked process that was read last */
    struct python_threads threads;
    struct code *codes;
    size_t cached_bytes;
    int denied_errno;
    memory_opener *open_memory;
};

struct python_reader *python_reader_create(const struct python_build *build, uint64_t bias,
                                           pid_t exec_pid, memory_opener *opener)
{
    struct python_reader *reader = allocate(1, sizeof(*reader));

    reader->build = *build;
    reader->build.process.runtime += bias;
    reader->build.code_type += bias;
    reader->build.none += bias;
    reader->exec_process = (struct memory){.pid = exec_pid, .fd = -1};
    reader->worker.fd = -1;
    reader->open_memory = opener;
    return reader;
}

static void code_destroy(struct code *code)
{
    free(code->name);
    free(code->function);
    free(code->file);
    free(code->line_table_object);
    free(code);
}

DEFINE_GUARD(struct code *, code_destroy)

void python_reader_destroy(struct python_reader *reader)
{
    hash_destroy(reader->codes, code_destroy);
    python_threads_deinit(&reader->threads);
    close_indirect(&reader->exec_process.fd);
    close_indirect(&reader->worker.fd);
    free(reader);
}

const struct python_process *python_reader_process(const struct python_reader *reader)
{
    return &reader->build.process;
}

int python_reader_denied_errno(const struct python_reader *reader)
{
    return reader->denied_errno;
}

static int open_memory(struct python_reader *reader, pid_t pid)
{
    struct memory *memory =
        pid == reader->exec_process.pid ? &reader->exec_process : &reader->worker;

    if (memory->pid != pid)
        close_indirect(&memory->fd);
    memory->pid = pid;
    if (memory->fd < 0) {
        memory->fd = reader->open_memory((uint32_t)pid);
        if (memory->fd < 0 && (errno == EACCES || errno == EPERM))
            reader->denied_errno = errno;
    }
    return memory->fd;
}

/* Returns the number of bytes read. */
static size_t read_memory(int fd, uint64_t address, size_t size, void *out)
{
    ssize_t got = pread(fd, out, size, (off_t)address);

    return got > 0 ? (size_t)got : 0;
}

static uint64_t number_at(const uint8_t *object, size_t offset, size_t size)
{
    uint64_t number = 0;

    memcpy(&number, object + offset, size);
    return number;
}

/* Rereads an object at its full `size`, if the first read got fewer bytes than that. */
static bool read_rest(int fd, uint64_t address, size_t got, size_t size, uint8_t **object)
{
    if (size <= got)
        return true;
    *object = reallocate(*object, size, 1);
    return read_memory(fd, address, size, *object) == size;
}

static char *put_character(char *out, uint32_t character)
{
    /* Python stores the bytes of a file name that are not UTF-8 as lone surrogates. */
    bool is_raw_byte = character >= 0xdc80 && character <= 0xdcff;

    if (!is_raw_byte)
        return put_utf8(out, character ?: '?');
    *out = (char)character;
    return out + 1;
}

static char *read_string(const struct python_build *build, int fd, uint64_t address)
{
    AUTO_FREE uint8_t *object = allocate(FIRST_READ_BYTES, 1);
    size_t got = read_memory(fd, address, FIRST_READ_BYTES, object);
    uint64_t state =
        number_at(object, build->header_padding + STRING_STATE, 4) >> build->string_kind_bit;
    size_t width = state & 7, length = number_at(object, build->header_padding + OBJECT_LENGTH, 8);
    bool is_compact = state & 0x8, is_ascii = state & 0x10;
    size_t start = is_ascii ? build->process.layout.string_text : build->non_ascii_header_bytes;

    length = min_u64(length, MAX_NAME_CHARACTERS);
    if (!is_compact || (width != 1 && width != 2 && width != 4) ||
        !read_rest(fd, address, got, start + length * width, &object))
        return NULL;
    char *text = allocate(length + 1, is_ascii ? 2 : 4), *out = text;
    for (size_t i = 0; i < length; i++)
        out = put_character(out,
                            (uint32_t)number_at(object, start + i * width, is_ascii ? 1 : width));
    return text;
}

static bool read_line_table(const struct python_build *build, int fd, uint64_t address,
                            struct code *code)
{
    code->line_table_object = allocate(FIRST_READ_BYTES, 1);
    size_t got = read_memory(fd, address, FIRST_READ_BYTES, code->line_table_object);

    uint64_t length = number_at(code->line_table_object, build->header_padding + OBJECT_LENGTH, 8);

    code->table_bytes = min_u64(length, MAX_LINE_TABLE_BYTES);
    return read_rest(fd, address, got, build->header_padding + BYTES_DATA + code->table_bytes,
                     &code->line_table_object);
}

static void set_location(struct code *code, const char *path, uint32_t flags)
{
    const char *module = python_library_path(path);
    bool is_import = starts_with(path, "<frozen importlib._bootstrap");
    bool is_trampoline = strcmp(path, "<shim>") == 0 || strcmp(path, code->name) == 0;

    code->file = module ? format_string(LIBRARY_PREFIX "%s", module) : copy_string(path);
    code->location = (struct python_location){
        .function = code->function,
        .bare_name = code->name,
        .file = code->file,
        .is_generator = flags & (CO_GENERATOR | CO_ASYNC_GENERATOR),
        .is_trampoline = is_trampoline,
        .is_import = is_import,
    };
}

/* Returns "Class.name" for a method, or NULL. `object` is the start of the frame's code object. */
static char *read_method_name(const struct python_build *build, int fd,
                              const struct python_frame *frame, const uint8_t *object,
                              const char *name)
{
    if (name[0] == '<') /* <lambda>, <genexpr> and so on */
        return NULL;
    if (!build->qualified_name_offset) {
        AUTO_FREE char *first = read_string(build, fd, python_first_parameter(fd, frame->code));
        AUTO_FREE char *class = NULL;

        if (first && strcmp(first, "self") == 0)
            class = python_defining_class(build, fd, frame);
        return class ? format_string("%s.%s", class, name) : NULL;
    }
    AUTO_FREE char *qualified_name =
        read_string(build, fd, number_at(object, build->qualified_name_offset, 8));

    if (!qualified_name)
        return NULL;
    const char *start = python_local_name(qualified_name);
    const char *dot = strrchr(start, '.');

    /* code.replace(co_name=...) leaves the qualified name as it was. */
    return dot && strcmp(dot + 1, name) == 0 ? copy_string(start) : NULL;
}

static struct code *read_code(struct python_reader *reader, pid_t pid,
                              const struct python_frame *frame)
{
    struct code_key key = {.address = frame->code, .fingerprint = frame->fingerprint};
    const struct python_build *build = &reader->build;
    const struct python_layout *layout = &build->process.layout;
    uint8_t object[PYTHON_OBJECT_MAX_BYTES + sizeof(uint64_t)] = {0};
    int fd = open_memory(reader, pid);

    if (read_memory(fd, key.address, layout->code_bytes, object) != layout->code_bytes)
        return NULL;
    uint64_t name = number_at(object, layout->code_name, 8);
    uint64_t file = number_at(object, layout->code_file, 8);
    uint64_t table = number_at(object, layout->code_lines, 8);
    uint32_t first_line = (uint32_t)number_at(object, layout->code_first_line, 4);

    if (number_at(object, build->header_padding + PYTHON_OBJECT_TYPE, 8) != build->code_type ||
        python_fingerprint(name, file, table, first_line) != key.fingerprint)
        return NULL;
    CLEANUP(code_destroy_indirect) struct code *code = allocate(1, sizeof(*code));
    AUTO_FREE char *path = read_string(build, fd, file);

    code->key = key;
    code->first_line = (int32_t)first_line;
    code->name = read_string(build, fd, name);
    if (!path || !code->name || !read_line_table(build, fd, table, code))
        return NULL;
    code->function =
        read_method_name(build, fd, frame, object, code->name) ?: copy_string(code->name);
    set_location(code, path, (uint32_t)number_at(object, build->code_flags_offset, 4));
    return take(code);
}

static void locate_line(const struct python_build *build, struct code *code, uint64_t position)
{
    int64_t offset_bytes = (int32_t)position * (build->minor == 10 ? INT64_C(2) : 1);
    uint16_t instructions = build->process.layout.code_instructions;
    const uint8_t *table = code->line_table_object + build->header_padding + BYTES_DATA;

    if (instructions)
        offset_bytes = (int64_t)(position - code->key.address - instructions);
    code->position = position;
    code->location.line = python_line_at(build->minor, cursor_over(table, code->table_bytes),
                                         code->first_line, offset_bytes);
}

void python_reader_trim(struct python_reader *reader)
{
    if (reader->cached_bytes <= MAX_CACHE_BYTES)
        return;
    hash_destroy(reader->codes, code_destroy);
    reader->cached_bytes = 0;
}

struct python_location python_reader_locate(struct python_reader *reader, pid_t pid,
                                            const struct python_frame *frame)
{
    struct code_key key = {.address = frame->code, .fingerprint = frame->fingerprint};
    struct code *code = hash_find(reader->codes, key);

    if (code) {
        if (code->position != frame->position)
            locate_line(&reader->build, code, frame->position);
        return code->location;
    }
    if (!frame->code || frame->code == reader->build.none) /* where C called into Python */
        return (struct python_location){.is_trampoline = true};
    /*
     * Give up if the cache is far over its limit. It is trimmed only between stacks, and a single
     * stack can have huge line tables.
     */
    if (reader->cached_bytes > 2UL * MAX_CACHE_BYTES)
        return (struct python_location){0};
    /* A forked worker may have exited, but the process that exec'd Python has the same code. */
    code = read_code(reader, pid, frame);
    if (!code && pid != reader->exec_process.pid)
        code = read_code(reader, reader->exec_process.pid, frame);
    if (!code)
        return (struct python_location){0};
    reader->cached_bytes += sizeof(*code) + UINT64_C(2) * FIRST_READ_BYTES + code->table_bytes;
    hash_add(reader->codes, code);
    locate_line(&reader->build, code, frame->position);
    return code->location;
}

size_t python_reader_walk(struct python_reader *reader, pid_t pid, uint64_t thread_pointer,
                          size_t max_frames, struct python_frame *frames, bool *had_gil_last)
{
    struct python_memory memory = {
        .python = &reader->build.process, .pid = pid, .fd = open_memory(reader, pid)};
    uint64_t thread = python_threads_find(&reader->threads, &memory, thread_pointer);

    *had_gil_last = thread && python_last_gil_holder(&memory) == thread;
    return thread ? python_thread_walk(&memory, thread, max_frames, frames) : 0;
}

static char *outermost_script(struct python_reader *reader, pid_t pid,
                              const struct python_frame *frames, size_t depth)
{
    while (depth--) {
        struct python_location location = python_reader_locate(reader, pid, &frames[depth]);

        if (location.is_trampoline || (location.file && strstr(location.file, "runpy")))
            continue;
        if (!location.file || strcmp(location.bare_name, "<module>") != 0 ||
            !ends_with(location.file, ".py"))
            return NULL;
        return copy_string(basename(location.file));
    }
    return NULL;
}

char *python_reader_main_script(struct python_reader *reader, pid_t pid)
{
    AUTO_FREE struct python_frame *frames = allocate(MAX_MAIN_FRAMES, sizeof(*frames));
    char *script = NULL;

    python_reader_trim(reader);
    /* Retry, because a running thread may return from a frame while we walk it. */
    for (int i = 0; i < MAIN_WALK_TRIES && !script; i++) {
        struct python_memory memory = {
            .python = &reader->build.process, .pid = pid, .fd = open_memory(reader, pid)};
        uint64_t thread = python_threads_main(&reader->threads, &memory);
        size_t depth = thread ? python_thread_walk(&memory, thread, MAX_MAIN_FRAMES, frames) : 0;

        script = outermost_script(reader, pid, frames, depth);
    }
    return script;
}
