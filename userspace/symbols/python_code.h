// SPDX-License-Identifier: BSD-2-Clause
/*
 * Names the Python frames that the probes walked, by reading their code objects from the running
 * process. One reader serves the process that exec'd Python and all its forked descendants, because
 * their objects have the same addresses.
 */
#pragma once

#include "symbols/python_build.h"

struct python_reader;

/* Returns a descriptor of /proc/PID/mem, or -1 with errno set. */
typedef int memory_opener(uint32_t pid);

/* `bias` is the interpreter's load bias. `exec_pid` is the process that exec'd Python. */
struct python_reader *python_reader_create(const struct python_build *build, uint64_t bias,
                                           pid_t exec_pid, memory_opener *opener);
void python_reader_destroy(struct python_reader *reader);

/* Returns the layout that the probes need, with the load bias applied. */
const struct python_process *python_reader_process(const struct python_reader *reader);

struct python_location {
    const char *function;  /* NULL if the code object or the process was already gone */
    const char *bare_name; /* the function's name without its class */
    const char *file;      /* begins with LIBRARY_PREFIX for an installed module */
    int64_t line;
    bool is_generator;
    /* Python's own tracebacks omit the next two kinds of frame. */
    bool is_trampoline; /* a dummy frame where C called into Python */
    bool is_import;     /* inside importlib */
};

/* Empties the cache of code objects if it is too large. */
void python_reader_trim(struct python_reader *reader);

/* Finds a frame's function, file and line. The strings are valid until python_reader_trim. */
struct python_location python_reader_locate(struct python_reader *reader, pid_t pid,
                                            const struct python_frame *frame);

/*
 * Walks the frames of a sleeping thread, innermost first, and returns how many it stored.
 * `thread_pointer` is its TLS register. `had_gil_last` says if it was the GIL's latest holder.
 */
size_t python_reader_walk(struct python_reader *reader, pid_t pid, uint64_t thread_pointer,
                          size_t max_frames, struct python_frame *frames, bool *had_gil_last);

/* The name of the .py file that the main thread was started with. A new string, or NULL. */
char *python_reader_main_script(struct python_reader *reader, pid_t pid);

/* Returns the errno if the kernel has denied access to a process's memory, or else 0. */
int python_reader_denied_errno(const struct python_reader *reader);
