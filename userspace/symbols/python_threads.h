// SPDX-License-Identifier: BSD-2-Clause
/*
 * Walks a thread's Python frames from outside its process, as bpf/python.h does from inside. The
 * thread is not stopped, so a running thread's frames may change during the walk.
 */
#pragma once

#include <sys/types.h>

#include "base/vector.h"
#include "formats/python_layout.h"

#define PYTHON_BLOCK_BYTES 4096
#define PYTHON_CACHED_CODES 1024

/*
 * A copy of an object's first bytes, padded so that a whole word can be read at any offset. It is
 * all zeros if the object could not be read.
 */
struct python_object {
    uint8_t bytes[PYTHON_OBJECT_MAX_BYTES + sizeof(uint64_t)];
};

/* Saves most of the reads of a walk, which cost a syscall each. Zero this to initialise it. */
struct python_walk_cache {
    /* Frames lie close together, so they are read a block at a time. Valid during one walk. */
    struct python_block {
        uint64_t address;
        uint8_t bytes[PYTHON_BLOCK_BYTES];
    } blocks[2];
    size_t last_block;
    bool has_failed; /* a block could not be read in this walk */
    uint64_t walk_ns;
    /* A code object is trusted for a short while, for a frame at the same instruction. */
    struct python_cached_code {
        pid_t pid;
        uint64_t address, position, read_ns;
        struct python_object object;
    } codes[PYTHON_CACHED_CODES];
};

struct python_memory {
    const struct python_process *python;
    pid_t pid;
    int fd;                          /* /proc/PID/mem */
    struct python_walk_cache *cache; /* needed only by python_thread_sample */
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

/* The newest thread state in the list, or 0. */
uint64_t python_first_thread(const struct python_memory *memory);
/* Reads the thread state at `*state`, and moves `*state` on to the next in the list. */
struct python_thread python_thread_read(const struct python_memory *memory, uint64_t *state);

enum python_walk_result {
    PYTHON_WALK_WHOLE,
    PYTHON_WALK_TORN,      /* a frame could not be read, so the stack was changing */
    PYTHON_WALK_NO_THREAD, /* the state no longer belongs to that thread */
};

/* Like python_thread_walk, but quicker, and fills in what is needed to recognise a loop. */
enum python_walk_result python_thread_sample(const struct python_memory *memory,
                                             struct python_thread thread, size_t max_frames,
                                             struct python_frame *frames, size_t *depth);

/*
 * Whether this thread is running the garbage collector. If so, and if it is known, stores how many
 * generations it is examining. bpf/python.h explains both rules.
 */
bool python_is_collecting(const struct python_memory *memory, uint64_t state,
                          uint32_t *generations);
