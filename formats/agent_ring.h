// SPDX-License-Identifier: BSD-2-Clause
/*
 * The protocol between the agent (libstallplane.so, inside a traced process) and the collector.
 *
 * The agent connects to the abstract SOCK_SEQPACKET socket named in AGENT_ENVIRONMENT and sends one
 * agent_hello with a sealed memfd, which holds a ring_header and then the ring. The collector never
 * replies, so it cannot make the agent wait. The agent then closes both descriptors, so none stays
 * open in the job.
 *
 * Each process also has a dormant ring: a memfd named DORMANT_RING_NAME that is mapped but has no
 * descriptor. An attaching collector opens it through /proc/PID/map_files, which needs no shared
 * namespace, and which unprivileged users cannot use. The collector holds a flock on the ring and
 * activates the agent through ring_header.stop. Successive recordings reuse the ring.
 *
 * The daemon has two dormant rings of its own, so that it does not block other recordings: one for
 * detailed captures, and a small one for the marks that the monitor reads. The agent's thread
 * sleeps only on the futex of DORMANT_RING_NAME, so a collector that activates the detailed ring
 * also sets STOP_RECHECK in the DORMANT_RING_NAME ring.
 *
 * Any thread may write a message: it claims space by advancing `head`, fills the message, and
 * publishes it by storing its size last. The collector copies a message out, zeroes it, and
 * advances `tail`. Messages never wrap; an AGENT_PADDING message fills the end of the ring instead.
 * While the ring is empty, the collector may advance both `head` and `tail` to the ring's start.
 */
#pragma once

#include <stdint.h>

#include "formats/vocabulary.h"

#define AGENT_LIBRARY "libstallplane.so"

/* Holds "SOCKET:TOKEN". Socket names are public, so the token authenticates a process. */
#define AGENT_ENVIRONMENT "STALLPLANE_AGENT"
/* Holds the pid of stallplane_start's recorder, if it can sample a process only by permission. */
#define READER_ENVIRONMENT "STALLPLANE_READER"
#define AGENT_TOKEN_BYTES 32
#define AGENT_ADDRESS_BYTES 144
#define AGENT_PROTOCOL 2
#define DORMANT_RING_NAME "stallplane-dormant"
#define DETAILED_RING_NAME "stallplane-look"
#define MONITOR_RING_NAME "stallplane-watch"

/* The rings' sizes are powers of two. */
#define AGENT_RING_OFFSET 4096
#define AGENT_RING_BYTES (16U << 20) /* holds 3 s of the busiest known GPU trace */
#define AGENT_MAPPING_BYTES (AGENT_RING_OFFSET + AGENT_RING_BYTES)
#define MONITOR_RING_BYTES (512U << 10) /* holds 10,000 marks; drained every second */
#define AGENT_MAX_TEXT_BYTES 4096
#define AGENT_MESSAGE_ALIGN 8

struct agent_hello {
    uint32_t protocol;
    uint32_t pid; /* in the process's own PID namespace */
    char token[AGENT_TOKEN_BYTES];
};

/* Indexes into ring_header.lost, which counts the data that the agent lost. */
enum agent_counter {
    AGENT_RING_FULL,
    AGENT_CUPTI_DROPPED,
    AGENT_CUPTI_UNREADABLE,
    AGENT_GPU_UNTIMED,  /* CUPTI gave no start or end time */
    AGENT_GPU_MISTIMED, /* CUPTI's times were implausible */
    AGENT_COUNTERS,
};

/* Bits of ring_header.stop, by which the collector controls the agent. */
enum agent_stop {
    STOP_REQUESTED = 1 << 0, /* the recording is over */
    STOP_RECHECK = 1 << 1,   /* the agent's thread must check all its rings */
    STOP_NOT_YET = 1 << 2,   /* set by the agent for a delayed start; the collector clears it */
    STOP_NO_GPU = 1 << 3,    /* activate a dormant agent for marks only */
    STOP_ACTIVATION_UNIT = 1 << 8, /* this and higher bits count a dormant ring's activations */
};

struct ring_header {
    _Alignas(64) uint64_t head; /* while this is misaligned, writers cannot claim space */
    _Alignas(64) uint64_t tail;
    /*
     * The value that `tail` is about to get. Stored before a message is zeroed, so that the next
     * collector can recover if this one is killed.
     */
    uint64_t next_tail;
    _Alignas(64) uint64_t lost[AGENT_COUNTERS];
    _Alignas(64) uint32_t stop; /* a futex, holding enum agent_stop bits */
    uint32_t heartbeat;         /* changes at least every second while the collector lives */
    /* `protocol` and `pid` are set only in a dormant ring. No version may change their offsets. */
    uint32_t protocol;
    uint32_t pid; /* in the process's own PID namespace; stored last */
};
_Static_assert(sizeof(struct ring_header) <= AGENT_RING_OFFSET, "the header has one page");

enum agent_message_kind {
    AGENT_PADDING,
    AGENT_MARK,
    AGENT_GPU_STATUS,
    AGENT_GPU_DEVICE,
    AGENT_GPU_CALL,
    AGENT_GPU_OP,
    AGENT_GPU_ALLOCATION,
    AGENT_GPU_WARNING, /* the body is only a uint64_t time, and the text is the warning */
    AGENT_GPU_PENDING, /* an agent_gpu_op that was still unfinished at time_ns */
    AGENT_MIG_DEVICE,  /* an agent_gpu_device that is a slice of a GPU */
    AGENT_COLLECTIVE,
    /* The rest come from the framework hooks. A collector that has probes ignores them. */
    AGENT_HOOK_MARK,   /* an agent_mark of SOURCE_PYTORCH or SOURCE_TENSORFLOW */
    AGENT_HOOK_STACK,  /* the text is a Python stack, in the form that records.h gives */
    AGENT_HOOK_NOTICE, /* like AGENT_GPU_WARNING */
    AGENT_MESSAGE_KINDS,
};

/* Followed by one of the bodies below, then by NUL-terminated text. */
struct agent_message {
    uint32_t size_bytes; /* header, body and text together, rounded up; 0 until published */
    uint32_t kind;
};

struct agent_mark {
    uint64_t time_ns;
    uint64_t key;
    int64_t value;
    uint32_t tid;
    uint16_t source;
    uint16_t kind;
};
_Static_assert(sizeof(struct agent_mark) == 32, "shared layout");

struct agent_stack {
    uint64_t time_ns;
    uint32_t tid;
    uint32_t trigger;
};
_Static_assert(sizeof(struct agent_stack) == 16, "shared layout");

struct agent_gpu_status {
    uint64_t time_ns;
    uint32_t state;
    uint32_t is_late; /* tracing began after CUDA was initialised */
};
_Static_assert(sizeof(struct agent_gpu_status) == 16, "shared layout");

struct agent_gpu_device {
    uint64_t time_ns;
    uint64_t memory_bytes;
    uint64_t bandwidth_bytes_per_s;
    uint32_t device;
    uint32_t multiprocessors;
    uint32_t clock_khz;
    uint16_t compute_major;
    uint16_t compute_minor;
    uint8_t uuid[16];
};
_Static_assert(sizeof(struct agent_gpu_device) == 56, "shared layout");

struct agent_gpu_call {
    uint64_t time_ns;
    uint64_t start_ns;
    uint32_t tid;
    uint32_t correlation;
    uint32_t kind;
    uint32_t result;
};
_Static_assert(sizeof(struct agent_gpu_call) == 32, "shared layout");

struct agent_gpu_op {
    uint64_t time_ns;
    uint64_t start_ns;
    uint64_t bytes;
    uint32_t correlation;
    uint32_t device;
    uint32_t stream;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes;
    uint32_t registers;
    uint32_t graph;
    uint16_t kind;
    uint8_t from_memory;
    uint8_t to_memory;
};
_Static_assert(sizeof(struct agent_gpu_op) == 80, "shared layout");

struct agent_gpu_allocation {
    uint64_t time_ns;
    uint64_t address;
    uint64_t bytes;
    uint32_t device;
    uint32_t is_release; /* the memory was freed, not allocated */
};
_Static_assert(sizeof(struct agent_gpu_allocation) == 32, "shared layout");

struct agent_collective {
    uint64_t time_ns;
    uint64_t bytes;
    uint64_t communicator;
    uint64_t sequence;
    uint32_t tid;
    uint32_t kind;
    uint32_t ranks;
    uint32_t rank;
    uint32_t peer;
    uint32_t unused;
};
_Static_assert(sizeof(struct agent_collective) == 56, "shared layout");
