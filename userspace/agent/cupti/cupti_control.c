// SPDX-License-Identifier: BSD-2-Clause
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

#define LEAST_PROBE_SPACING_NS UINT64_C(1000000000)
#define MOST_PROBE_SPACING_NS UINT64_C(60000000000)
#define STALL_NS UINT64_C(5000000000)
#define MAX_STALL_DOUBLINGS 6 /* still well within the ten minutes of NCCL's watchdog */

/* Without kernels there is no point; the others are worth going on without. */
static const struct {
    enum activity_kind kind;
    const char *words;
} wanted[] = {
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
    char path[CUPTI_MESSAGE_BYTES];
    pid_t owner;
    bool is_loaded;
    bool is_set_up;
    bool is_on;
    bool was_ever_on;
    bool has_dumped_devices;
    bool is_forcing; /* a flush; any thread may read it */
    struct cupti_run run;
    void *subscriber;
    int enabled[ARRAY_LENGTH(wanted)]; /* the result of each */
    const char *lost_for_good;         /* why; any thread may set it */
    char fatal_error[512];
    char flush_error[256];
    struct {
        uint64_t traffic;
        uint64_t since_ns;
        uint64_t next_probe_ns;
        bool is_suspect;
    } silence;
    struct {
        size_t filled_bytes;
        uint64_t since_ns;
        unsigned flushes;
    } stall;
} state;

static const char *why_lost(void)
{
    return __atomic_load_n(&state.lost_for_good, __ATOMIC_ACQUIRE);
}

static void lose(const char *why)
{
    __atomic_store_n(&state.lost_for_good, why, __ATOMIC_RELEASE);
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

/* On the job's threads, or CUPTI's. */
static void on_callback(void *data, uint32_t domain, uint32_t id, const void *details)
{
    int saved_errno = errno;

    if (domain == DOMAIN_STATE && id == CALLBACK_FATAL_ERROR && !why_lost()) {
        const struct callback_state *failure = details;

        snprintf(state.fatal_error, sizeof(state.fatal_error),
                 "CUPTI shut itself down after error %d, \"%.200s\" (%s)", failure->result,
                 failure->message ?: "", cupti_advice(failure->result));
        lose(state.fatal_error);
    } else if (domain == DOMAIN_RUNTIME && id == CALLBACK_DEVICE_RESET &&
               ((const struct callback_call *)details)->site == CALLBACK_ON_ENTRY &&
               state.owner == getpid()) {
        cupti_flush(true); /* the records are about to go with their context */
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

    /* Before the first buffer, a flush can deadlock. */
    if (!cupti_buffers_were_used() || why_lost())
        return RESULT_OK;
    /* Even before a forced one: what then lacks times has not ended, and was not just untimed. */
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
    for (size_t i = 0; i < ARRAY_LENGTH(wanted) && !why_lost(); i++)
        if (state.enabled[i] == RESULT_OK)
            state.cupti.disable(wanted[i].kind);
    if (!why_lost())
        state.cupti.unsubscribe(state.subscriber);
    state.is_on = false;
}

void cupti_abandon(void)
{
    if (state.is_set_up && !why_lost())
        state.cupti.set_thread_id_type(THREAD_IDS_BY_DEFAULT);
    lose(TAKEN_OVER_REASON);
}

/* The driver describes its devices as it starts, which may be before it tells us. */
static void describe_devices(void)
{
    if (state.has_dumped_devices || !cupti_buffers_were_used() || !state.cupti.enable_and_dump)
        return;
    state.has_dumped_devices = true;
    if (!subscribers_knows_devices())
        state.cupti.enable_and_dump(ACTIVITY_DEVICE);
}

/* An idle GPU and a stolen stream look alike, so ask for a few records and see where they go. */
static void review_silence(void)
{
    uint64_t now_ns = monotonic_ns(), traffic = cupti_buffers_use_count();

    if (traffic != state.silence.traffic || !state.silence.since_ns) {
        state.silence.since_ns = now_ns;
        state.silence.next_probe_ns = now_ns + LEAST_PROBE_SPACING_NS;
        state.silence.is_suspect = false;
    } else if (traffic && now_ns >= state.silence.next_probe_ns && !state.silence.is_suspect &&
               state.cupti.enable_and_dump) {
        uint64_t silent_ns = now_ns - state.silence.since_ns;
        size_t filled_bytes = cupti_buffers_filled_bytes();

        state.silence.is_suspect = state.cupti.enable_and_dump(ACTIVITY_DEVICE) == RESULT_OK &&
                                   cupti_flush(false) == RESULT_OK &&
                                   cupti_buffers_filled_bytes() == filled_bytes &&
                                   cupti_buffers_use_count() == traffic;
        state.silence.next_probe_ns =
            now_ns + (silent_ns < MOST_PROBE_SPACING_NS ? silent_ns : MOST_PROBE_SPACING_NS);
        traffic = state.silence.is_suspect ? traffic : cupti_buffers_use_count();
    }
    state.silence.traffic = traffic;
}

/*
 * CUPTI keeps a buffer for as long as one of its kernels runs, so a hang would take the last
 * records with it. Forcing them out costs the ends of the unfinished ones: a job that then goes on
 * has long waits as a matter of course, and is given more time.
 */
static void review_stall(void)
{
    uint64_t now_ns = monotonic_ns();
    size_t filled_bytes = cupti_buffers_filled_bytes();

    if (!filled_bytes || filled_bytes != state.stall.filled_bytes ||
        cupti_buffers_use_count() != state.silence.traffic || state.silence.is_suspect) {
        state.stall.since_ns = now_ns;
    } else if (now_ns - state.stall.since_ns >= STALL_NS << state.stall.flushes) {
        cupti_flush(true);
        state.stall.since_ns = now_ns;
        state.stall.flushes += state.stall.flushes < MAX_STALL_DOUBLINGS;
    }
}

uint64_t cupti_silent_since_ns(void)
{
    return state.silence.is_suspect ? state.silence.since_ns : 0;
}

static const char *flush_and_check(bool is_exiting)
{
    int result = cupti_flush(is_exiting || cupti_buffers_are_scarce());

    if (result != RESULT_OK) {
        snprintf(state.flush_error, sizeof(state.flush_error),
                 "flushing CUPTI failed with error %d (%s)", result, cupti_advice(result));
        return state.flush_error;
    }
    /* Declining a request for a buffer can crash CUPTI, so it must not come to that. */
    return cupti_buffers_are_scarce()
               ? "CUPTI kept hundreds of buffers, and returned none (try another "
                 "release, through " CUPTI_OVERRIDE ")"
               : NULL;
}

/* Nothing is switched off at exit, where that can deadlock. */
const char *cupti_poll(bool is_exiting)
{
    const char *failure = NULL;

    if (!why_lost()) {
        cupti_clock_calibrate(&state.cupti);
        failure = flush_and_check(is_exiting);
    }
    failure = why_lost() ?: failure;
    if (is_exiting)
        return failure;
    if (failure) {
        cupti_disable();
    } else {
        review_stall();
        describe_devices();
        review_silence();
        state.stall.filled_bytes =
            cupti_buffers_filled_bytes(); /* those two add records of their own */
    }
    return failure;
}

/* Subscribing takes the lock that CUPTI's clients agree on. `holder` gets the name of who has it.
 */
static int subscribe(char holder[SUBSCRIBER_NAME_BYTES])
{
    const struct cupti *cupti = &state.cupti;
    struct subscription names = {sizeof(names), "stallplane", holder, SUBSCRIBER_NAME_BYTES};
    int result = cupti->subscribe_by_name
                     ? cupti->subscribe_by_name(&state.subscriber, on_callback, NULL, &names)
                     : RESULT_NOT_IMPLEMENTED;

    holder[result == RESULT_TAKEN ? SUBSCRIBER_NAME_BYTES - 1 : 0] = '\0';
    if (result == RESULT_NOT_IMPLEMENTED)
        result = cupti->subscribe(&state.subscriber, on_callback, NULL);
    if (result == RESULT_OK && cupti->enable_callback) {
        /* Before CUDA 12.4, the first is refused. */
        cupti->enable_callback(1, state.subscriber, DOMAIN_STATE, CALLBACK_FATAL_ERROR);
        cupti->enable_callback(1, state.subscriber, DOMAIN_RUNTIME, CALLBACK_DEVICE_RESET);
    }
    return result;
}

/* The order is CUPTI's: thread ids and callbacks must be settled before any record is made. */
static int set_up(const struct cupti *cupti)
{
    int result = state.is_set_up ? RESULT_OK : cupti->set_thread_id_type(THREAD_IDS_OF_SYSTEM);

    if (state.is_set_up || result != RESULT_OK)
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
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        enum activity_kind kind = wanted[i].kind;
        /* Devices are described as the driver starts, which it may have done. */
        bool wants_dump = kind == ACTIVITY_DEVICE && state.run.is_late && cupti->enable_and_dump;

        state.enabled[i] = result != RESULT_OK || !is_wanted(kind) ? RESULT_UNKNOWN
                           : wants_dump                            ? cupti->enable_and_dump(kind)
                                                                   : cupti->enable(kind);
        if (kind == ACTIVITY_KERNEL)
            result = result ?: state.enabled[i];
        if (state.enabled[i] == RESULT_OK)
            cupti_disable_other_calls(cupti, kind);
    }
    return result;
}

static void warn_of_shortcomings(void)
{
    char text[256];

    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        if (state.enabled[i] == RESULT_OK || !is_wanted(wanted[i].kind))
            continue;
        snprintf(text, sizeof(text), "CUPTI refused to record %s, with error %d (%s)",
                 wanted[i].words, state.enabled[i], cupti_advice(state.enabled[i]));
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
    state.run.is_repeated = state.was_ever_on;
    state.silence.since_ns = 0;
    state.silence.is_suspect = false;
    if (result == RESULT_OK) {
        result = enable_kinds(&state.cupti);
        if (result != RESULT_OK)
            cupti_disable();
    }
    state.is_on = result == RESULT_OK;
    state.was_ever_on |= state.is_on;
    snprintf(detail, CUPTI_DETAIL_BYTES,
             "%s, version %u, failed with error %d on a driver for CUDA %d.%d%s%s (%s)", state.path,
             state.run.version, result, driver / 1000, driver % 1000 / 10,
             *holder ? ": it is held by " : "", holder, cupti_advice(result));
    return state.is_on;
}

bool cupti_enable(bool is_late, void (*yield_cupti)(void), char detail[CUPTI_DETAIL_BYTES])
{
    if (!state.is_loaded && cupti_load(&state.cupti, state.path)) {
        state.is_loaded = true;
        state.owner = getpid();
        if (state.cupti.get_version)
            state.cupti.get_version(&state.run.version);
        cupti_hook_other_clients(&state.cupti, yield_cupti);
    }
    /* A profiler that does not subscribe may be running already. */
    if (state.is_loaded && is_late && !state.is_on && !why_lost() &&
        cupti_clock_was_replaced(&state.cupti))
        lose(TAKEN_OVER_REASON);
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s", why_lost() ?: state.path);
    if (!state.is_loaded || why_lost() || (!state.is_on && !start(is_late, detail)))
        return false;
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s, version %u", state.path, state.run.version);
    warn_of_shortcomings();
    return true;
}
