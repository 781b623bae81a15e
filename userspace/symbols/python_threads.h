// SPDX-License-Identifier: BSD-2-Clause
/*
 * Walks the frames of a sleeping thread from outside its process, as bpf/python.h does for a
 * running one.
 */
#pragma once

#include <sys/types.h>

#include "base/vector.h"
#include "formats/python_layout.h"

struct python_memory {
    const struct python_process *python;
    pid_t pid;
    int fd; /* /proc/PID/mem */
};

struct python_thread {
    uint64_t id;    /* its pthread_t */
    uint64_t state; /* the address of its PyThreadState */
};

/* A cache of one process's list of threads, because hundreds of them may be looked up at once. */
struct python_threads {
    pid_t pid;
    uint64_t listed_ns;
    VECTOR(struct python_thread) all;
};

void python_threads_deinit(struct python_threads *threads);

/* These return the address of a thread state, or 0. */
uint64_t python_threads_find(struct python_threads *threads, const struct python_memory *memory,
                             uint64_t thread_pointer);
uint64_t python_threads_main(struct python_threads *threads, const struct python_memory *memory);
uint64_t python_last_gil_holder(const struct python_memory *memory);

/* Stores a thread's frames, innermost first, and returns how many. */
size_t python_thread_walk(const struct python_memory *memory, uint64_t state, size_t max_frames,
                          struct python_frame *frames);
