// SPDX-License-Identifier: BSD-2-Clause
/*
 * Names the frames that the probes walked, by reading their code objects out of the running
 * process. One reader serves a process and all that it forks, whose objects are at the same places.
 */
#pragma once

#include "symbols/python_build.h"

struct python_reader;

/* Returns a descriptor of /proc/PID/mem, or -1 and an errno. */
typedef int memory_opener(uint32_t pid);

/* `bias` is how far from its own addresses the build was loaded. */
struct python_reader *python_reader_create(const struct python_build *build, uint64_t bias,
                                           pid_t founder, memory_opener *opener);
void python_reader_destroy(struct python_reader *reader);

/* What the probes need, with the addresses of this process. */
const struct python_process *python_reader_process(const struct python_reader *reader);

struct python_place {
    const char *function;  /* NULL if the code was freed, or the process gone, before we looked */
    const char *bare_name; /* the function's, without its class */
    const char *file;      /* an installed module's begins with LIBRARY_PREFIX */
    int64_t line;
    bool is_generator;
    /* Tracebacks leave out both of these. */
    bool is_trampoline;
    bool is_import;
};

/* Empties the cache of code objects if it is too large. */
void python_reader_trim(struct python_reader *reader);

/* The strings last until the next python_reader_trim. */
struct python_place python_reader_locate(struct python_reader *reader, pid_t pid,
                                         const struct python_frame *frame);

/* The frames of a thread that is asleep, the innermost first. Returns how many. */
size_t python_reader_walk(struct python_reader *reader, pid_t pid, uint64_t thread_pointer,
                          size_t most, struct python_frame *frames, bool *had_gil_last);

/* The name of the .py file that the main thread was started with. A new string, or NULL. */
char *python_reader_main_script(struct python_reader *reader, pid_t pid);

/* The errno with which the kernel has refused to let us read, or 0. */
int python_reader_refusal(const struct python_reader *reader);
