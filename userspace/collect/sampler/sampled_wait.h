// SPDX-License-Identifier: BSD-2-Clause
/* What the sampler knows about one wait of a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WAIT_CHANNELS 8

/* Who can end a wait. */
enum wait_ender {
    ENDED_OUTSIDE,      /* a timer, a disk or a peer */
    ENDED_BY_HOLDER,    /* the holder of a lock or of the GIL */
    ENDED_BY_SIBLING,   /* another thread of the process */
    ENDED_BY_CHANNEL,   /* a thread with the other end of a pipe or a local socket */
    ENDED_BY_CHILD,     /* a child process, by exiting */
    ENDED_BY_ANY_THREAD /* as for a semaphore in shared memory */
};

struct sampled_wait {
    const char *syscall; /* static; NULL in a page fault */
    char *resource;      /* may be NULL */
    bool is_on_stream;   /* see CYCLE_ON_STREAM */
    bool is_io;          /* a page fault that reads from a file */
    bool is_stopped;     /* by a signal or a debugger */
    bool has_several_fds;
    bool has_peer;           /* `resource` is a peer, perhaps one among several descriptors */
    bool continues_download; /* nothing was sent to that peer since its last wait was seen */
    bool is_on_unix_socket;  /* and on nothing else; its resource is named after the waker */
    enum wait_ender ender;
    /* The inodes of the other ends, for ENDED_BY_CHANNEL. With none, any process may have one. */
    uint64_t channels[WAIT_CHANNELS];
    uint32_t channel_count;
    uint64_t first_argument;
    uint64_t inode;       /* of the file, for a lock on it */
    uint64_t deadline_ns; /* when the wait times out; 0 if never, or unknown */
    uint64_t stack_pointer, program_counter;
    uint64_t seen_ns; /* when it was first seen */

    bool has_stack;
    char *python; /* as in stack_record, like `lap` */
    uint32_t lap;
    bool is_reported; /* a TRIGGER_ASLEEP stack has been written */

    uint32_t waker_tid; /* inferred, or the holder; 0 if unknown */
    bool has_timed_out;
    bool was_killed; /* a signal ended the wait, and the thread with it */
};

static inline bool is_for_file_lock(const struct sampled_wait *wait)
{
    return wait->ender == ENDED_BY_HOLDER && wait->inode;
}
