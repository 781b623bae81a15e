// SPDX-License-Identifier: BSD-2-Clause
/* Subscribes to CUPTI, enables its activities, flushes its buffers and detects its failures. */
#include "agent/cupti/cupti_control.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/cupti/cupti_buffers.h"
#include "agent/cupti/cupti_clients.h"
#include "agent/cupti/cupti_records.h"
#include "agent/cupti/subscribers.h"
#include "base/clock.h"
#include "formats/array_length.h"

#define MIN_CHECK_INTERVAL_NS UINT64_C(1000000000) /* between checks for a takeover */
#define MAX_CHECK_INTERVAL_NS UINT64_C(60000000000)
#define STALL_NS UINT64_C(5000000000) /* buffers unchanged for this long are flushed by force */
#define MAX_STALL_DOUBLINGS 6         /* keeps the timeout well below NCCL's 10-minute watchdog */

/* The activities to record. Kernels are required; tracing continues if CUPTI refuses any other. */
static const struct {
    enum activity_kind kind;
    const char *description;
} activities[] = {
    {ACTIVITY_KERNEL, "kernels"},
    {ACTIVITY_COPY, "copies"},
    {ACTIVITY_PEER_COPY, "copies between devices"},
    {ACTIVITY_MEMSET, "memsets"},
    {ACTIVITY_DEVICE, "devices"},
    {ACTIVITY_RUNTIME_CALL, "the runtime's calls"},
    {ACTIVITY_DRIVER_CALL, "the driver's calls"},
    {ACTIVITY_INTERNAL_LAUNCH, "the driver's own launches"},
    {ACTIVITY_OVERHEAD, "the driver's overheads"},
    {ACTIVITY_MEMORY, "allocations"},
    {ACTIVITY_GRAPH, "whole graphs"},
};

static struct {
    struct cupti cupti;
    char path_or_error[CUPTI_MESSAGE_BYTES]; /* libcupti's path, or why it did not load */
    pid_t loader_pid;
    bool is_loaded;
    bool is_set_up;
    bool is_enabled;
    bool was_ever_enabled;
    bool has_checked_for_devices;
    bool is_forcing; /* a forced flush is in progress; any thread may read this */
    struct cupti_run run;
    void *subscriber;
    int enable_results[ARRAY_LENGTH(activities)]; /* CUPTI's result for each activity */
    /* Why CUPTI is permanently unusable, or NULL; any thread may set this. */
    const char *unusable_reason;
    char fatal_error[512];
    char flush_error[256];
    struct {
        uint64_t use_count; /* cupti_buffers_use_count() at the last check */
        uint64_t since_ns;
        uint64_t next_check_ns;
        bool suspects_takeover;
    } silence; /* the current period in which CUPTI has neither taken nor returned a buffer */
    struct {
        size_t filled_bytes;
        uint64_t since_ns;
        unsigned timeout_doublings;
    } stall; /* the current period in which the buffers' contents have not changed */
} state;

static const char *unusable_reason(void)
{
    return __atomic_load_n(&state.unusable_reason, __ATOMIC_ACQUIRE);
}

static void mark_unusable(const char *why)
{
    __atomic_store_n(&state.unusable_reason, why, __ATOMIC_RELEASE);
}

static void on_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;

    *buffer = cupti_buffer_acquire(size);
    *max_records = 0;
    errno = saved_errno;
}

static void on_buffer_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t valid_size)
{
    if (!cupti_buffer_is_ours(buffer))
        return;
    struct clock_map clock = cupti_clock_map();
    bool is_forced = __atomic_load_n(&state.is_forcing, __ATOMIC_RELAXED);
    void *record = NULL;
    int result;

    while ((result = state.cupti.next_record(buffer, valid_size, &record)) == RESULT_OK)
        cupti_forward_record(record, &state.run, &clock, is_forced);
    if (result != RESULT_END_OF_BUFFER)
        subscribers_count(AGENT_CUPTI_UNREADABLE, 1);
    cupti_buffer_release(buffer);
}

/* Runs on the job's threads or on CUPTI's. */
static void on_callback(void *data, uint32_t domain, uint32_t id, const void *details)
{
    int saved_errno = errno;

    if (domain == DOMAIN_STATE && id == CALLBACK_FATAL_ERROR && !unusable_reason()) {
        const struct callback_state *failure = details;

        snprintf(state.fatal_error, sizeof(state.fatal_error),
                 "CUPTI shut itself down after error %d, \"%.200s\" (%s)", failure->result,
                 failure->message ?: "", cupti_advice(failure->result));
        mark_unusable(state.fatal_error);
    } else if (domain == DOMAIN_RUNTIME && id == CALLBACK_DEVICE_RESET &&
               ((const struct callback_call *)details)->site == CALLBACK_ON_ENTRY &&
               state.loader_pid == getpid()) {
        cupti_flush(true); /* the reset destroys the context and its records */
    }
    errno = saved_errno;
}

bool cupti_is_loaded(void)
{
    return state.is_loaded;
}

int cupti_flush(bool is_forced)
{
    size_t dropped = 0;

    /* A flush can deadlock if CUPTI has not yet requested a buffer. */
    if (!cupti_buffers_were_used() || unusable_reason())
        return RESULT_OK;
    /*
     * A normal flush precedes a forced one. A record with no times in the forced flush therefore
     * belongs to unfinished work, not to finished work that CUPTI failed to time.
     */
    int result = state.cupti.flush(0);

    if (is_forced) {
        __atomic_store_n(&state.is_forcing, true, __ATOMIC_RELAXED);
        result = state.cupti.flush(FLUSH_FORCED);
        __atomic_store_n(&state.is_forcing, false, __ATOMIC_RELAXED);
    }
    if (state.cupti.count_dropped(NULL, 0, &dropped) == RESULT_OK)
        subscribers_count(AGENT_CUPTI_DROPPED, dropped);
    return result;
}

void cupti_disable(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(activities) && !unusable_reason(); i++)
        if (state.enable_results[i] == RESULT_OK)
            state.cupti.disable(activities[i].kind);
    if (!unusable_reason())
        state.cupti.unsubscribe(state.subscriber);
    state.is_enabled = false;
}

void cupti_abandon(void)
{
    if (state.is_set_up && !unusable_reason())
        state.cupti.set_thread_id_type(THREAD_IDS_BY_DEFAULT);
    mark_unusable(TAKEN_OVER_REASON);
}

/*
 * Requests the device records if none has arrived. The driver emits them as it starts, which may be
 * before it injects the agent.
 */
static void request_device_records(void)
{
    if (state.has_checked_for_devices || !cupti_buffers_were_used() || !state.cupti.enable_and_dump)
        return;
    state.has_checked_for_devices = true;
    if (!subscribers_have_devices())
        state.cupti.enable_and_dump(ACTIVITY_DEVICE);
}

/*
 * Records stop arriving if the GPU is idle, and also if another client has taken over CUPTI. To
 * tell which, request device records and check whether they reach our buffers.
 */
static void check_for_takeover(void)
{
    uint64_t now_ns = monotonic_ns(), use_count = cupti_buffers_use_count();

    if (use_count != state.silence.use_count || !state.silence.since_ns) {
        state.silence.since_ns = now_ns;
        state.silence.next_check_ns = now_ns + MIN_CHECK_INTERVAL_NS;
        state.silence.suspects_takeover = false;
    } else if (use_count && now_ns >= state.silence.next_check_ns &&
               !state.silence.suspects_takeover && state.cupti.enable_and_dump) {
        uint64_t silent_ns = now_ns - state.silence.since_ns;
        size_t filled_bytes = cupti_buffers_filled_bytes();

        state.silence.suspects_takeover =
            state.cupti.enable_and_dump(ACTIVITY_DEVICE) == RESULT_OK &&
            cupti_flush(false) == RESULT_OK && cupti_buffers_filled_bytes() == filled_bytes &&
            cupti_buffers_use_count() == use_count;
        state.silence.next_check_ns =
            now_ns + (silent_ns < MAX_CHECK_INTERVAL_NS ? silent_ns : MAX_CHECK_INTERVAL_NS);
        if (!state.silence.suspects_takeover)
            use_count = cupti_buffers_use_count();
    }
    state.silence.use_count = use_count;
}

/*
 * Forces a flush when the buffers stop changing. CUPTI keeps a buffer while any kernel in it runs,
 * so a hang would otherwise hide the last records. A forced flush loses the end times of unfinished
 * kernels. Some jobs routinely wait longer than STALL_NS, so the timeout doubles after each flush.
 */
static void flush_if_stalled(void)
{
    uint64_t now_ns = monotonic_ns();
    size_t filled_bytes = cupti_buffers_filled_bytes();

    if (!filled_bytes || filled_bytes != state.stall.filled_bytes ||
        cupti_buffers_use_count() != state.silence.use_count || state.silence.suspects_takeover) {
        state.stall.since_ns = now_ns;
    } else if (now_ns - state.stall.since_ns >= STALL_NS << state.stall.timeout_doublings) {
        cupti_flush(true);
        state.stall.since_ns = now_ns;
        if (state.stall.timeout_doublings < MAX_STALL_DOUBLINGS)
            state.stall.timeout_doublings++;
    }
}

uint64_t cupti_silent_since_ns(void)
{
    return state.silence.suspects_takeover ? state.silence.since_ns : 0;
}

static const char *flush_and_check(bool is_exiting)
{
    int result = cupti_flush(is_exiting || cupti_buffers_are_scarce());

    if (result != RESULT_OK) {
        snprintf(state.flush_error, sizeof(state.flush_error),
                 "flushing CUPTI failed with error %d (%s)", result, cupti_advice(result));
        return state.flush_error;
    }
    /* Refusing a buffer request can crash CUPTI, so tracing stops before the pool is empty. */
    if (cupti_buffers_are_scarce())
        return "CUPTI kept hundreds of buffers, and returned none (set " CUPTI_OVERRIDE
               " to another release of libcupti)";
    return NULL;
}

/* At exit this leaves CUPTI enabled, because disabling it then can deadlock. */
const char *cupti_poll(bool is_exiting)
{
    const char *failure = NULL;

    if (!unusable_reason()) {
        cupti_clock_calibrate(&state.cupti);
        failure = flush_and_check(is_exiting);
    }
    /* Checked again, because a callback may have reported a fatal error during the flush. */
    failure = unusable_reason() ?: failure;
    if (is_exiting)
        return failure;
    if (failure) {
        cupti_disable();
    } else {
        flush_if_stalled();
        request_device_records();
        check_for_takeover();
        /* Measure last, because the previous two calls may add device records. */
        state.stall.filled_bytes = cupti_buffers_filled_bytes();
    }
    return failure;
}

/*
 * Subscribing is how CUPTI's clients exclude each other. If another client has subscribed, `holder`
 * gets its name when CUPTI reports one.
 */
static int subscribe(char holder[SUBSCRIBER_NAME_BYTES])
{
    const struct cupti *cupti = &state.cupti;
    struct subscription names = {
        .size = sizeof(names),
        .name = "stallplane",
        .holder = holder,
        .holder_bytes = SUBSCRIBER_NAME_BYTES,
    };
    int result = RESULT_NOT_IMPLEMENTED;

    if (cupti->subscribe_by_name)
        result = cupti->subscribe_by_name(&state.subscriber, on_callback, NULL, &names);

    holder[result == RESULT_MULTIPLE_SUBSCRIBERS ? SUBSCRIBER_NAME_BYTES - 1 : 0] = '\0';
    if (result == RESULT_NOT_IMPLEMENTED)
        result = cupti->subscribe(&state.subscriber, on_callback, NULL);
    if (result == RESULT_OK && cupti->enable_callback) {
        /* CUPTI refuses the fatal error callback before CUDA 12.4. */
        cupti->enable_callback(1, state.subscriber, DOMAIN_STATE, CALLBACK_FATAL_ERROR);
        cupti->enable_callback(1, state.subscriber, DOMAIN_RUNTIME, CALLBACK_DEVICE_RESET);
    }
    return result;
}

/* CUPTI requires the thread id type and the callbacks to be set before any record is made. */
static int set_up(const struct cupti *cupti)
{
    if (state.is_set_up)
        return RESULT_OK;
    int result = cupti->set_thread_id_type(THREAD_IDS_OF_SYSTEM);

    if (result != RESULT_OK)
        return result;
    cupti_classify_calls(cupti);
    result = cupti->register_callbacks(on_buffer_request, on_buffer_complete);
    state.is_set_up = result == RESULT_OK;
    return result;
}

static bool is_wanted(enum activity_kind kind)
{
    return kind != ACTIVITY_GRAPH || strcmp(secure_getenv(GRAPHS_VARIABLE) ?: "", "whole") == 0;
}

static int enable_kinds(const struct cupti *cupti)
{
    int result = set_up(cupti);

    cupti_clock_calibrate(cupti);
    for (size_t i = 0; i < ARRAY_LENGTH(activities); i++) {
        enum activity_kind kind = activities[i].kind;
        /* The driver emits device records as it starts, so a late start must request them. */
        bool wants_dump = kind == ACTIVITY_DEVICE && state.run.is_late && cupti->enable_and_dump;

        if (result != RESULT_OK || !is_wanted(kind))
            state.enable_results[i] = RESULT_UNKNOWN;
        else if (wants_dump)
            state.enable_results[i] = cupti->enable_and_dump(kind);
        else
            state.enable_results[i] = cupti->enable(kind);
        if (kind == ACTIVITY_KERNEL && result == RESULT_OK)
            result = state.enable_results[i];
        if (state.enable_results[i] == RESULT_OK)
            cupti_disable_other_calls(cupti, kind);
    }
    return result;
}

static void warn_of_limitations(void)
{
    char text[256];

    for (size_t i = 0; i < ARRAY_LENGTH(activities); i++) {
        if (state.enable_results[i] == RESULT_OK || !is_wanted(activities[i].kind))
            continue;
        snprintf(text, sizeof(text), "CUPTI refused to record %s, with error %d (%s)",
                 activities[i].description, state.enable_results[i],
                 cupti_advice(state.enable_results[i]));
        subscribers_warn(TOPIC_FIRST_KIND + i, text);
    }
    if (state.run.version == VERSION_13_0)
        subscribers_warn(TOPIC_RELEASE, "this first release of CUPTI 13.0 can hang or crash as "
                                        "tracing ends (update to 13.0 Update 1: nvidia-cuda-cupti "
                                        "13.0.85)");
}

static bool start(bool is_late, char detail[CUPTI_DETAIL_BYTES])
{
    char holder[SUBSCRIBER_NAME_BYTES] = "";
    int result = subscribe(holder), driver = cuda_driver_version();

    state.run.is_late = is_late;
    state.run.is_repeated = state.was_ever_enabled;
    state.silence.since_ns = 0;
    state.silence.suspects_takeover = false;
    if (result == RESULT_OK) {
        result = enable_kinds(&state.cupti);
        if (result != RESULT_OK)
            cupti_disable();
    }
    state.is_enabled = result == RESULT_OK;
    state.was_ever_enabled |= state.is_enabled;
    snprintf(detail, CUPTI_DETAIL_BYTES,
             "%s, version %u, failed with error %d on a driver for CUDA %d.%d%s%s (%s)",
             state.path_or_error, state.run.version, result, driver / 1000, driver % 1000 / 10,
             *holder ? ": it is held by " : "", holder, cupti_advice(result));
    return state.is_enabled;
}

bool cupti_enable(bool is_late, void (*yield_cupti)(void), char detail[CUPTI_DETAIL_BYTES])
{
    if (!state.is_loaded && cupti_load(&state.cupti, state.path_or_error)) {
        state.is_loaded = true;
        state.loader_pid = getpid();
        if (state.cupti.get_version)
            state.cupti.get_version(&state.run.version);
        cupti_hook_other_clients(&state.cupti, yield_cupti);
    }
    /* A profiler that does not subscribe may be running already. A replaced clock reveals it. */
    if (state.is_loaded && is_late && !state.is_enabled && !unusable_reason() &&
        cupti_clock_was_replaced(&state.cupti))
        mark_unusable(TAKEN_OVER_REASON);
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s", unusable_reason() ?: state.path_or_error);
    if (!state.is_loaded || unusable_reason())
        return false;
    if (!state.is_enabled && !start(is_late, detail))
        return false;
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s, version %u", state.path_or_error, state.run.version);
    warn_of_limitations();
    return true;
}
