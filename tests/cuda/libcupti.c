// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "buffers.h"

#define RUNTIME_NAME(name) [CUPTI_RUNTIME_TRACE_CBID_##name] = #name,
#define DRIVER_NAME(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name,

static const char *const runtime_names[CUPTI_RUNTIME_TRACE_CBID_SIZE] = {
#include "cupti_runtime_names.inc"
};
static const char *const driver_names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
#include "cupti_driver_names.inc"
};

static struct {
    pid_t owner;
    bool has_subscriber;
    bool is_torn_down;
    bool has_system_ids;
    bool has_sent_devices;
    CUpti_TimestampCallbackFunc clock;
    uint64_t clock_ahead_ns;
    bool is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
    bool runtime_is_off[CUPTI_RUNTIME_TRACE_CBID_SIZE];
    bool driver_is_off[CUPTI_DRIVER_TRACE_CBID_SIZE];
    long kernels;
} cupti;

static uint64_t realtime_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void set_clock(CUpti_TimestampCallbackFunc clock)
{
    uint64_t before_ns = double_now_ns(), theirs_ns = clock(), after_ns = double_now_ns();

    cupti.clock = clock;
    cupti.clock_ahead_ns =
        theirs_ns >= before_ns && theirs_ns <= after_ns ? 0 : theirs_ns - after_ns;
}

static void tear_down(void)
{
    cupti.is_torn_down = true;
}

static CUptiResult enter(const char *function)
{
    const char *fault = getenv("DOUBLE_FAIL");
    size_t length = strlen(function);

    if (!cupti.owner) {
        cupti.owner = getpid();
        set_clock(realtime_ns);
        atexit(tear_down);
    }
    if (cupti.owner != getpid())
        double_misuse("a call in a forked child can hang");
    if (cupti.is_torn_down)
        double_misuse("a call after the library's own exit handler");
    if (fault && strncmp(fault, function, length) == 0 && fault[length] == ':')
        return (CUptiResult)strtol(fault + length + 1, NULL, 10);
    return CUPTI_SUCCESS;
}

#define ENTER()                                                                                    \
    do {                                                                                           \
        CUptiResult fault_ = enter(__func__);                                                      \
        if (fault_)                                                                                \
            return fault_;                                                                         \
    } while (0)

static bool is_every(const char *variable, long count)
{
    const char *period = getenv(variable);

    return period && count % strtol(period, NULL, 10) == 0;
}

#define OP_FIELDS(op, call)                                                                        \
    .kind = (op)->kind, .start = (op)->start_ns + cupti.clock_ahead_ns,                            \
    .end = (op)->start_ns + (op)->duration_ns + cupti.clock_ahead_ns, .deviceId = (op)->device,    \
    .contextId = 1, .streamId = (op)->stream, .correlationId = (call)->correlation

#define COPY_FIELDS(op)                                                                            \
    .bytes = (op)->bytes, .copyKind = (uint8_t)(op)->direction, .srcKind = (uint8_t)(op)->from,    \
    .dstKind = (uint8_t)(op)->to

static void record_kernel(const struct double_call *call, const struct double_op *op)
{
    long count = __atomic_add_fetch(&cupti.kernels, 1, __ATOMIC_RELAXED);
    CUpti_ActivityKernel10 kernel = {
        OP_FIELDS(op, call),
        .name = op->name,
        .registersPerThread = op->registers,
        .staticSharedMemory = op->shared_bytes,
        .gridX = op->grid[0],
        .gridY = op->grid[1],
        .gridZ = op->grid[2],
        .blockX = op->block[0],
        .blockY = op->block[1],
        .blockZ = op->block[2],
    };

    if (is_every("DOUBLE_UNTIMED_EVERY", count))
        kernel.start = kernel.end = 0;
    if (is_every("DOUBLE_DROP_EVERY", count))
        buffers_drop();
    else
        buffers_add(&kernel, op->start_ns + op->duration_ns);
}

/* NOLINTBEGIN(bugprone-branch-clone): the branches fill different structures */
static void record_op(const struct double_call *call, const struct double_op *op)
{
    uint64_t ready_ns = op->start_ns + op->duration_ns;

    if (op->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        record_kernel(call, op);
    else if (op->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        buffers_add(&(CUpti_ActivityMemcpy6){OP_FIELDS(op, call), COPY_FIELDS(op)}, ready_ns);
    else if (op->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        buffers_add(&(CUpti_ActivityMemcpyPtoP4){OP_FIELDS(op, call), COPY_FIELDS(op)}, ready_ns);
    else
        buffers_add(&(CUpti_ActivityMemset4){OP_FIELDS(op, call), .bytes = op->bytes, .value = ~0U},
                    ready_ns);
}
/* NOLINTEND(bugprone-branch-clone) */

static void record_call(const struct double_call *call, CUpti_ActivityKind kind, uint32_t id,
                        uint64_t inset_ns)
{
    const bool *is_off =
        kind == CUPTI_ACTIVITY_KIND_DRIVER ? cupti.driver_is_off : cupti.runtime_is_off;
    CUpti_ActivityAPI record = {
        .kind = kind,
        .cbid = id,
        .start = call->start_ns + inset_ns + cupti.clock_ahead_ns,
        .end = call->end_ns - inset_ns + cupti.clock_ahead_ns,
        .processId = (uint32_t)getpid(),
        .threadId = cupti.has_system_ids ? (uint32_t)gettid() : (uint32_t)pthread_self(),
        .correlationId = call->correlation,
    };

    if (id && cupti.is_enabled[kind] && !is_off[id])
        buffers_add(&record, 0);
}

static void record_devices(void)
{
    for (uint32_t id = 0; id < 2; id++)
        buffers_add(&(CUpti_ActivityDevice5){.kind = CUPTI_ACTIVITY_KIND_DEVICE,
                                             .id = id,
                                             .name = double_device_name,
                                             .computeCapabilityMajor = 7,
                                             .numMultiprocessors = 80,
                                             .coreClockRate = 1530000,
                                             .globalMemorySize = UINT64_C(32) << 30,
                                             .globalMemoryBandwidth = 898048000},
                    0);
    /* A kind that nobody asked for. */
    buffers_add(&(CUpti_ActivityStream){.kind = CUPTI_ACTIVITY_KIND_STREAM}, 0);
}

/* Work takes its slot before the call that launched it does. */
static void on_call(const struct double_call *call)
{
    if (cupti.is_enabled[CUPTI_ACTIVITY_KIND_DEVICE] &&
        !__atomic_test_and_set(&cupti.has_sent_devices, __ATOMIC_RELAXED))
        record_devices();
    for (size_t i = 0; i < call->op_count; i++)
        if (cupti.is_enabled[call->ops[i].kind])
            record_op(call, &call->ops[i]);
    record_call(call, CUPTI_ACTIVITY_KIND_DRIVER, call->driver_id,
                call->runtime_id ? (call->end_ns - call->start_ns) / 4 : 0);
    record_call(call, CUPTI_ACTIVITY_KIND_RUNTIME, call->runtime_id, 0);
}

bool double_is_recording(void)
{
    return cupti.has_subscriber || memchr(cupti.is_enabled, true, sizeof(cupti.is_enabled));
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    ENTER();
    if (cupti.has_subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    cupti.has_subscriber = true;
    *subscriber = (CUpti_SubscriberHandle)&cupti;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    ENTER();
    if (subscriber != (CUpti_SubscriberHandle)&cupti)
        return CUPTI_ERROR_INVALID_PARAMETER;
    cupti.has_subscriber = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    ENTER();
    if (memchr(cupti.is_enabled, true, sizeof(cupti.is_enabled)))
        return CUPTI_ERROR_INVALID_OPERATION;
    cupti.has_system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    ENTER();
    *timestamp = cupti.clock();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    ENTER();
    set_clock(funcTimestamp);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    ENTER();
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && cbid < CUPTI_RUNTIME_TRACE_CBID_SIZE)
        *name = runtime_names[cbid];
    else if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid < CUPTI_DRIVER_TRACE_CBID_SIZE)
        *name = driver_names[cbid];
    else
        return CUPTI_ERROR_INVALID_PARAMETER;
    return CUPTI_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): NVIDIA's signature */
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
    ENTER();
    if (attr != CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER || *valueSize != sizeof(uint8_t))
        return CUPTI_ERROR_INVALID_PARAMETER;
    buffers_expect_zeroed(*(uint8_t *)value);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    ENTER();
    buffers_set_callbacks(funcBufferRequested, funcBufferCompleted);
    double_listener = on_call;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    ENTER();
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        double_misuse("this kind would make the job's kernels run one at a time");
    if (kind == CUPTI_ACTIVITY_KIND_RUNTIME)
        memset(cupti.runtime_is_off, 0, sizeof(cupti.runtime_is_off));
    if (kind == CUPTI_ACTIVITY_KIND_DRIVER)
        memset(cupti.driver_is_off, 0, sizeof(cupti.driver_is_off));
    cupti.is_enabled[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    ENTER();
    cupti.is_enabled[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable)
{
    ENTER();
    if (cbid >= CUPTI_RUNTIME_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    cupti.runtime_is_off[cbid] = !enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable)
{
    ENTER();
    if (cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    cupti.driver_is_off[cbid] = !enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    ENTER();
    buffers_flush(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + record_size((*record)->kind) : buffer;

    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    ENTER();
    *dropped = buffers_take_dropped();
    return CUPTI_SUCCESS;
}
