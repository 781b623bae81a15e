// SPDX-License-Identifier: BSD-2-Clause
/*
 * The subset of CUPTI's interface that the agent uses, so that it builds without the CUDA toolkit.
 * Each record struct is only the prefix that is the same from CUDA 11.8 to 13.5, so never use its
 * size to step through a buffer. tests/cuda/abi_check.c verifies this file against NVIDIA's
 * headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum cupti_result {
    RESULT_OK = 0,
    RESULT_INVALID_OPERATION = 7,
    RESULT_OUT_OF_MEMORY = 8,
    RESULT_NOT_IMPLEMENTED = 11,
    RESULT_END_OF_BUFFER = 12,
    RESULT_NOT_COMPATIBLE = 14,
    RESULT_NOT_INITIALIZED = 15,
    RESULT_VIRTUAL_GPU = 33,
    RESULT_NO_PRIVILEGE = 35,
    RESULT_MULTIPLE_SUBSCRIBERS = 39,
    RESULT_HYPERVISOR = 40,
    RESULT_CONFIDENTIAL = 41,
    RESULT_MINING_CARD = 42,
    RESULT_MIG = 43,
    RESULT_SLI = 44,
    RESULT_WSL = 45,
    RESULT_UNKNOWN = 999,
};

enum activity_kind {
    ACTIVITY_COPY = 1,
    ACTIVITY_MEMSET = 2,
    ACTIVITY_DRIVER_CALL = 4,
    ACTIVITY_RUNTIME_CALL = 5,
    ACTIVITY_DEVICE = 8,
    ACTIVITY_KERNEL = 10, /* CONCURRENT_KERNEL; plain KERNEL (3) would serialise kernels */
    ACTIVITY_OVERHEAD = 17,
    ACTIVITY_PEER_COPY = 22,
    ACTIVITY_INTERNAL_LAUNCH = 48, /* a launch by the driver, outside any public call */
    ACTIVITY_MEMORY = 49,
    ACTIVITY_GRAPH = 51, /* one record per graph launch, instead of one per node */
};

enum {
    DOMAIN_DRIVER = 1,
    DOMAIN_RUNTIME = 2,
    THREAD_IDS_BY_DEFAULT = 0,
    THREAD_IDS_OF_SYSTEM = 1,
    FLUSH_FORCED = 1,
    DOMAIN_STATE = 6,
    CALLBACK_FATAL_ERROR = 1,
    CALLBACK_DEVICE_RESET = 164,
    CALLBACK_ON_ENTRY = 0,
    CALLBACK_IDS = 2048, /* an upper bound on callback ids, in any CUPTI version */
    OBJECT_THREAD = 2,
    MEMORY_ALLOCATED = 1,
    MEMORY_RELEASED = 2,
    SUBSCRIBER_NAME_BYTES = 64,
};

/* Results of cuptiGetVersion. Before CUDA 13, it returned an API revision number. */
enum cupti_version {
    VERSION_12_4 = 22,
    VERSION_13_0 = 130000,
    VERSION_13_1_UPDATE_1 = 130101,
};

enum overhead_kind {
    OVERHEAD_COMPILER = 1,
    OVERHEAD_FLUSH = 1 << 16,
    OVERHEAD_INSTRUMENTATION = 2 << 16,
    OVERHEAD_RESOURCE = 3 << 16,
    OVERHEAD_MODULE_LOADING = 4 << 16,
    OVERHEAD_FUNCTION_LOADING = 5 << 16,
    OVERHEAD_COMMAND_BUFFER_FULL = 6 << 16,
    OVERHEAD_BUFFER_REQUEST = 7 << 16,
};

/* In these records, unused_N is a field at byte offset N that the agent does not read. */
struct activity_kernel {
    uint32_t kind;
    uint16_t unused_4;
    uint16_t registers;
    uint64_t unused_8;
    uint64_t start;
    uint64_t end;
    uint64_t unused_32;
    uint32_t device;
    uint32_t context;
    uint32_t stream;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes;
    uint32_t unused_84[2];
    uint32_t correlation;
    uint64_t unused_96;
    const char *name;
    uint32_t unused_112[11];
    uint32_t graph;
};

/* The common prefix of copy, peer copy and memset records. */
struct activity_transfer {
    uint32_t kind;
    uint8_t direction; /* in a memset, this and the next two bytes are the fill value */
    uint8_t from_memory;
    uint8_t to_memory;
    uint8_t unused_7;
    uint64_t bytes;
    uint64_t start;
    uint64_t end;
    uint32_t device;
    uint32_t context;
    uint32_t stream;
    uint32_t correlation;
    uint32_t unused_48[3];
    uint32_t peer_copy_correlation;
    uint64_t unused_64;
    uint32_t graph;
    uint32_t unused_76;
    uint32_t peer_copy_graph;
};

struct activity_graph {
    uint32_t kind;
    uint32_t correlation;
    uint64_t start;
    uint64_t end;
    uint32_t device;
    uint32_t graph;
    uint32_t context;
    uint32_t stream;
};

struct activity_memory {
    uint32_t kind;
    uint32_t operation;
    uint32_t memory;
    uint32_t correlation;
    uint64_t address;
    uint64_t bytes;
    uint64_t time;
    uint32_t unused_40[3];
    uint32_t device;
};

struct activity_overhead {
    uint32_t kind;
    uint32_t overhead;
    uint32_t object;
    uint32_t pid;
    uint32_t tid;
    uint64_t start;
    uint64_t end;
    /* From CUDA 12.4 only. */
    uint32_t correlation;
    void *data; /* the client must free this */
};

struct activity_call {
    uint32_t kind;
    uint32_t callback_id;
    uint64_t start;
    uint64_t end;
    uint32_t pid;
    uint32_t tid;
    uint32_t correlation;
    uint32_t result;
};

struct activity_device {
    uint32_t kind;
    uint32_t unused_4;
    uint64_t bandwidth_kb_per_s;
    uint64_t memory_bytes;
    uint32_t unused_24[3];
    uint32_t clock_khz;
    uint32_t unused_40;
    uint32_t multiprocessors;
    uint32_t unused_48[14];
    uint32_t compute_major;
    uint32_t compute_minor;
    uint32_t id;
    uint32_t unused_116;
    uint8_t uuid[16];
    const char *name;
    uint8_t is_visible;
    uint8_t is_mig;
    uint8_t unused_146[14];
    uint8_t mig_uuid[16];
};

struct callback_call {
    uint32_t site;
};

struct callback_state {
    int result;
    const char *message;
};

struct subscription {
    size_t size;
    const char *name;
    char *holder; /* gets the name of the client that has already subscribed */
    size_t holder_bytes;
};

typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void buffer_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t valid_size);
typedef void subscriber_callback(void *data, uint32_t domain, uint32_t id, const void *details);

/* CUPTI's functions. Each returns an enum cupti_result. Optional ones may be NULL. */
struct cupti {
    int (*subscribe)(void **subscriber, subscriber_callback *callback, void *data);
    int (*unsubscribe)(void *subscriber);
    int (*set_thread_id_type)(int type);
    int (*get_timestamp)(uint64_t *timestamp);
    int (*get_callback_name)(int domain, uint32_t id, const char **name);
    int (*register_callbacks)(buffer_request *request, buffer_completion *complete);
    int (*enable)(enum activity_kind kind);
    int (*disable)(enum activity_kind kind);
    int (*flush)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t valid_size, void **record);
    int (*count_dropped)(void *context, uint32_t stream, size_t *dropped);
    int (*register_clock)(uint64_t (*clock)(void));         /* optional */
    int (*enable_and_dump)(enum activity_kind kind);        /* optional */
    int (*enable_runtime_call)(uint32_t id, uint8_t is_on); /* optional */
    int (*enable_driver_call)(uint32_t id, uint8_t is_on);  /* optional */
    int (*get_version)(uint32_t *version);                  /* optional, as are the rest */
    int (*enable_callback)(uint32_t is_on, void *subscriber, int domain, uint32_t id);
    int (*subscribe_by_name)(void **subscriber, subscriber_callback *callback, void *data,
                             struct subscription *names);
};

/* Called by the CUDA driver while it initialises. */
int InitializeInjection(void);
