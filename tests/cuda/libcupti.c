// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "activity.h"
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
    bool is_torn_down;
    bool has_failed;
    struct subscriber {
        CUpti_CallbackFunc callback;
        void *data;
        char name[64];
        bool wants_fatal_errors;
        bool wants_resets;
    } subscriber;
} cupti;

static void finalize(void)
{
    memset(activity.is_enabled, 0, sizeof(activity.is_enabled));
    cupti.subscriber = (struct subscriber){0};
    buffers_abandon();
}

static void on_fatal_error(void)
{
#if SINCE(12_4)
    CUpti_StateData state = {.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "a simulated fault"}};

    if (cupti.subscriber.wants_fatal_errors)
        cupti.subscriber.callback(cupti.subscriber.data, CUPTI_CB_DOMAIN_STATE,
                                  CUPTI_CBID_STATE_FATAL_ERROR, &state);
#endif
    finalize();
    cupti.has_failed = true;
}

static void on_reset(void)
{
    for (CUpti_ApiCallbackSite site = CUPTI_API_ENTER; site <= CUPTI_API_EXIT; site++) {
        if (cupti.subscriber.wants_resets)
            cupti.subscriber.callback(cupti.subscriber.data, CUPTI_CB_DOMAIN_RUNTIME_API,
                                      CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020,
                                      &(CUpti_CallbackData){.callbackSite = site});
        buffers_abandon();
    }
}

static void tear_down(void)
{
    cupti.is_torn_down = true;
}

static void initialise(void)
{
    static const struct double_hooks hooks = {activity_record_devices, activity_record_memory,
                                              activity_record_stall, on_reset};

    cupti.owner = getpid();
    activity_set_clock(NULL);
    activity.on_fatal_error = on_fatal_error;
    double_hooks = &hooks;
    double_listener = activity_record_call;
    atexit(tear_down);
}

static CUptiResult enter(const char *function)
{
    const char *fault = getenv("DOUBLE_FAIL");
    size_t length = strlen(function);

    if (!strstr(function, "Api") && !strstr(function, "Name")) /* thousands at each start */
        double_note("cupti function=%s", function);
    if (!cupti.owner)
        initialise();
    if (cupti.owner != getpid())
        double_misuse("a call in a forked child can hang");
    if (cupti.is_torn_down)
        double_misuse("a call after the library's own exit handler");
    while (strcmp(getenv("DOUBLE_HANG") ?: "", function) == 0)
        pause();
    if (fault && strncmp(fault, function, length) == 0 && fault[length] == ':')
        return (CUptiResult)strtol(fault + length + 1, NULL, 10);
    return cupti.has_failed ? CUPTI_ERROR_NOT_INITIALIZED : CUPTI_SUCCESS;
}

#define ENTER()                                                                                    \
    do {                                                                                           \
        CUptiResult fault_ = enter(__func__);                                                      \
        if (fault_)                                                                                \
            return fault_;                                                                         \
    } while (0)

static bool has_any_kind(void)
{
    return memchr(activity.is_enabled, true, sizeof(activity.is_enabled));
}

bool double_is_recording(void)
{
    return cupti.subscriber.callback || has_any_kind();
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    ENTER();
    *version = (uint32_t)double_setting("DOUBLE_CUPTI_VERSION") ?: CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

static CUptiResult subscribe(CUpti_SubscriberHandle *handle, struct subscriber subscriber)
{
    CUptiResult fault = enter("cuptiSubscribe");

    if (fault || cupti.subscriber.callback)
        return fault ?: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    cupti.subscriber = subscriber;
    *handle = (CUpti_SubscriberHandle)&cupti;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    return subscribe(subscriber, (struct subscriber){callback, userdata});
}

#if SINCE(13_0)
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                              void *userdata, CUpti_SubscriberParams *pParams)
{
    struct subscriber named = {callback, userdata};

    if (pParams->structSize < offsetof(CUpti_SubscriberParams, oldSubscriberSize) + sizeof(size_t))
        return CUPTI_ERROR_INVALID_PARAMETER;
    snprintf(named.name, sizeof(named.name), "CUPTI for %s", pParams->subscriberName ?: "");
    if (pParams->oldSubscriberName)
        snprintf(pParams->oldSubscriberName, pParams->oldSubscriberSize, "%s",
                 cupti.subscriber.name);
    return subscribe(subscriber, named);
}
#endif

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    ENTER();
    if (subscriber != (CUpti_SubscriberHandle)&cupti)
        return CUPTI_ERROR_INVALID_PARAMETER;
    cupti.subscriber = (struct subscriber){0};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    ENTER();
    if (subscriber != (CUpti_SubscriberHandle)&cupti || domain >= CUPTI_CB_DOMAIN_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
#if SINCE(12_4)
    if (domain == CUPTI_CB_DOMAIN_STATE && cbid == CUPTI_CBID_STATE_FATAL_ERROR)
        cupti.subscriber.wants_fatal_errors = enable;
#endif
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API &&
        cbid == CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020)
        cupti.subscriber.wants_resets = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
    ENTER();
    if (!activity_device_is_idle() || !buffers_are_flushed())
        double_misuse("finalising with no sync and flush races with the job's threads");
    finalize();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    ENTER();
    if (has_any_kind())
        return CUPTI_ERROR_INVALID_OPERATION;
    activity.has_system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    ENTER();
    *timestamp = activity_timestamp();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    ENTER();
    activity_set_clock(funcTimestamp);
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
    if (attr == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT && *valueSize == sizeof(size_t))
        return CUPTI_SUCCESS;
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
    return CUPTI_SUCCESS;
}

static CUptiResult enable_kind(CUpti_ActivityKind kind)
{
    const bool *is_on = activity.is_enabled;

    if (kind >= CUPTI_ACTIVITY_KIND_COUNT)
        return CUPTI_ERROR_INVALID_KIND;
    if (kind == double_setting("DOUBLE_REFUSE_KIND") ||
        (kind == CUPTI_ACTIVITY_KIND_KERNEL && is_on[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]) ||
        (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && is_on[CUPTI_ACTIVITY_KIND_KERNEL]))
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (kind == CUPTI_ACTIVITY_KIND_RUNTIME)
        memset(activity.runtime_is_off, 0, sizeof(activity.runtime_is_off));
    if (kind == CUPTI_ACTIVITY_KIND_DRIVER)
        memset(activity.driver_is_off, 0, sizeof(activity.driver_is_off));
    activity.is_enabled[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    ENTER();
    return enable_kind(kind);
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind)
{
    ENTER();
    CUptiResult result = enable_kind(kind);

    if (kind == CUPTI_ACTIVITY_KIND_DEVICE)
        activity_record_devices();
    return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    ENTER();
    activity.is_enabled[kind] = false;
    return CUPTI_SUCCESS;
}

#if SINCE(12_6)
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable)
{
    ENTER();
    if (cbid >= CUPTI_RUNTIME_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    activity.runtime_is_off[cbid] = !enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable)
{
    ENTER();
    if (cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    activity.driver_is_off[cbid] = !enable;
    return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    ENTER();
    buffers_flush(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    return buffers_next_record(buffer, validBufferSizeBytes, record);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    ENTER();
    *dropped = buffers_take_dropped();
    return CUPTI_SUCCESS;
}
