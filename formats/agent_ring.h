// SPDX-License-Identifier: BSD-2-Clause
/*
 * How libstallplane.so, inside a traced process, talks to the collector.
 *
 * The agent connects to the abstract SOCK_SEQPACKET socket named in AGENT_ENVIRONMENT and sends one
 * hello with a sealed memfd: a ring_header, then the ring. Nothing is ever sent back, so the agent
 * cannot be made to wait. It then closes both descriptors, and the job is left with none of ours.
 *
 * Each process also has a dormant ring, a memfd named DORMANT_RING_NAME that it has only mapped. A
 * collector that attaches opens it through /proc/PID/map_files, which needs no namespace in common
 * and is closed to the unprivileged. It holds a flock on it, and wakes the agent through `stop`.
 * That ring serves one recording after another. The daemon has two more like it, so that it is in
 * nobody's way: one for its closer looks, and a small one for the marks that it always watches. The
 * agent's thread sleeps on the first alone, so whoever wakes the second nudges the first.
 *
 * Any thread may produce: it claims space by advancing `head`, fills the message, and publishes it
 * by storing its size last. The collector copies a message out, zeroes it, and advances `tail`.
 * Messages never wrap; one of kind AGENT_PADDING fills the end of the ring instead. While the ring
 * is empty, the collector may move both `head` and `tail` on to its start.
 */
#pragma once

#include <stdint.h>

#include "formats/vocabulary.h"

#define AGENT_LIBRARY "libstallplane.so"

/* Holds "SOCKET:TOKEN". Socket names are public, so the token is what admits a process. */
#define AGENT_ENVIRONMENT "STALLPLANE_AGENT"
#define AGENT_TOKEN_BYTES 32
#define AGENT_ADDRESS_BYTES 144
#define AGENT_PROTOCOL 2
#define DORMANT_RING_NAME "stallplane-dormant"
#define DETAILED_RING_NAME "stallplane-look"
#define MONITOR_RING_NAME "stallplane-watch"

/* The rings' sizes are powers of two. */
#define AGENT_RING_OFFSET 4096
#define AGENT_RING_BYTES (16U << 20) /* three seconds of the busiest GPU trace known to us */
#define AGENT_MAPPING_BYTES (AGENT_RING_OFFSET + AGENT_RING_BYTES)
#define MONITOR_RING_BYTES (512U << 10) /* 10,000 marks; it is drained every second */
#define AGENT_MAX_TEXT_BYTES 4096
#define AGENT_MESSAGE_ALIGN 8

struct agent_hello {
    uint32_t protocol;
    uint32_t pid; /* as the process sees itself */
    char token[AGENT_TOKEN_BYTES];
};

enum agent_counter {
    AGENT_RING_FULL,
    AGENT_CUPTI_DROPPED,
    AGENT_CUPTI_UNREADABLE,
    AGENT_GPU_UNTIMED,
    AGENT_GPU_MISTIMED,
    AGENT_COUNTERS,
};

enum agent_stop {
    STOP_REQUESTED = 1 << 0, /* the recording is over */
    STOP_RECHECK = 1 << 1,   /* to have the agent's thread look at all its rings */
    STOP_NOT_YET = 1 << 2,   /* set by the agent for a delayed start; the collector clears it */
    STOP_NO_GPU = 1 << 3,    /* a dormant agent is woken for its marks alone */
    STOP_ACTIVATION_UNIT = 1 << 8, /* the bits from here up count a dormant ring's recordings */
};

struct ring_header {
    _Alignas(64) uint64_t head; /* while it is misaligned, nothing can be claimed */
    _Alignas(64) uint64_t tail;
    uint64_t next_tail; /* stored before a message is zeroed, for the heir of a killed collector */
    _Alignas(64) uint64_t lost[AGENT_COUNTERS];
    _Alignas(64) uint32_t stop; /* a futex, holding enum agent_stop bits */
    uint32_t heartbeat;         /* changes at least every second while the collector lives */
    uint32_t protocol;          /* these two in a dormant ring only; no version may move them */
    uint32_t pid;               /* as the process sees itself; stored last */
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
    AGENT_GPU_WARNING, /* its body is the time alone */
    AGENT_GPU_PENDING, /* an agent_gpu_op that has not ended, with the time at which that was so */
    AGENT_MIG_DEVICE,  /* an agent_gpu_device that is a slice of a GPU */
    AGENT_COLLECTIVE,
    AGENT_MESSAGE_KINDS,
};

/* Followed by one of the bodies below, then by NUL-terminated text. */
struct agent_message {
    uint32_t size_bytes; /* all three parts, aligned; 0 until published */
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

struct agent_gpu_status {
    uint64_t time_ns;
    uint32_t state;
    uint32_t is_late; /* tracing begins after CUDA did */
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
    uint32_t is_release;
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
