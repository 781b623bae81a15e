// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti_control.h"

#include <errno.h>
#include <stdio.h>

#include "agent/cupti_buffers.h"
#include "agent/cupti_records.h"
#include "agent/gpu_audience.h"
#include "formats/array_length.h"

#define FOREIGN_CLOCK_NS 1000000000
#define QUICK_READING_NS 100000

static const enum activity_kind wanted_kinds[] = {
    ACTIVITY_KERNEL, ACTIVITY_COPY,         ACTIVITY_PEER_COPY,   ACTIVITY_MEMSET,
    ACTIVITY_DEVICE, ACTIVITY_RUNTIME_CALL, ACTIVITY_DRIVER_CALL,
};

static struct {
    struct cupti cupti;
    char path[CUPTI_NOTE_BYTES];
    bool is_loaded;
    bool is_set_up;
    bool is_on;
    bool was_taken_over;
    void *subscriber;
    bool has_our_clock;
    int64_t clock_ahead_ns;
} state;

static void on_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    int saved_errno = errno;

    *buffer = buffer_lend(size);
    *max_records = 0;
    errno = saved_errno;
}

static void on_buffer_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t valid_size)
{
    int64_t clock_ahead_ns = __atomic_load_n(&state.clock_ahead_ns, __ATOMIC_RELAXED);
    void *record = NULL;
    int result;

    if (!buffer_is_ours(buffer))
        return;
    while ((result = state.cupti.next_record(buffer, valid_size, &record)) == RESULT_OK)
        cupti_forward_record(record, clock_ahead_ns);
    if (result != RESULT_END_OF_BUFFER)
        audience_count(AGENT_CUPTI_UNREADABLE, 1);
    buffer_return(buffer);
}

/* Subscribing only takes the lock that CUPTI's clients agree on. No callback is enabled. */
static void on_callback(void *data, uint32_t domain, uint32_t id, const void *details)
{
}

/* False if the clock is no longer ours. */
static bool check_clock(void)
{
    uint64_t before_ns = channel_now_ns(), theirs_ns;

    if (state.cupti.get_timestamp(&theirs_ns) != RESULT_OK)
        return true;
    uint64_t after_ns = channel_now_ns();

    if (state.has_our_clock)
        return theirs_ns + FOREIGN_CLOCK_NS > before_ns && theirs_ns < after_ns + FOREIGN_CLOCK_NS;
    if (after_ns - before_ns < QUICK_READING_NS || !state.clock_ahead_ns)
        __atomic_store_n(&state.clock_ahead_ns, (int64_t)(theirs_ns - before_ns), __ATOMIC_RELAXED);
    return true;
}

bool cupti_was_taken_over(void)
{
    state.was_taken_over |= buffer_was_ever_lent() && !check_clock();
    return state.was_taken_over;
}

bool cupti_is_loaded(void)
{
    return state.is_loaded;
}

void cupti_flush(bool is_forced)
{
    size_t dropped = 0;

    /* Before the first buffer, a flush can deadlock. */
    if (!buffer_was_ever_lent())
        return;
    state.cupti.flush(is_forced ? FLUSH_FORCED : 0);
    if (state.cupti.count_dropped(NULL, 0, &dropped) == RESULT_OK)
        audience_count(AGENT_CUPTI_DROPPED, dropped);
}

void cupti_switch_off(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(wanted_kinds); i++)
        state.cupti.disable(wanted_kinds[i]);
    state.cupti.unsubscribe(state.subscriber);
    state.is_on = false;
}

/* Once: each new registration of the clock is said to leave a record on the wrong one. */
static int set_up(const struct cupti *cupti)
{
    int result = state.is_set_up ? RESULT_OK : cupti->set_thread_id_type(THREAD_IDS_OF_SYSTEM);

    if (state.is_set_up || result != RESULT_OK)
        return result;
    state.has_our_clock =
        state.has_our_clock ||
        (cupti->register_clock && cupti->register_clock(channel_now_ns) == RESULT_OK);
    check_clock();
    cupti->set_attribute(ATTRIBUTE_BUFFERS_ARE_ZEROED, &(size_t){1}, &(uint8_t){1});
    result = cupti->register_callbacks(on_buffer_request, on_buffer_complete);
    state.is_set_up = result == RESULT_OK;
    return result;
}

/* The order is CUPTI's: ids, clock and attributes must be settled before any record is made. */
static int enable_kinds(const struct cupti *cupti, bool is_late)
{
    int result = set_up(cupti);

    for (size_t i = 0; result == RESULT_OK && i < ARRAY_LENGTH(wanted_kinds); i++) {
        enum activity_kind kind = wanted_kinds[i];
        bool is_call = kind == ACTIVITY_RUNTIME_CALL || kind == ACTIVITY_DRIVER_CALL;
        /* Devices are described as the driver starts, which it may have done. */
        bool wants_dump = kind == ACTIVITY_DEVICE && is_late && cupti->enable_and_dump;

        if (is_call)
            cupti_learn_calls(cupti, kind);
        int enabled = wants_dump ? cupti->enable_and_dump(kind) : cupti->enable(kind);
        if (is_call && enabled == RESULT_OK)
            cupti_silence_other_calls(cupti, kind);
        if (kind == ACTIVITY_KERNEL) /* the others are worth going on without */
            result = enabled;
    }
    return result;
}

bool cupti_switch_on(bool is_late, char detail[CUPTI_DETAIL_BYTES])
{
    state.is_loaded = state.is_loaded || cupti_load(&state.cupti, state.path);
    bool is_usable = state.is_loaded && !cupti_was_taken_over();

    snprintf(detail, CUPTI_DETAIL_BYTES, "%s",
             state.was_taken_over ? TAKEN_OVER_REASON : state.path);
    if (!is_usable || state.is_on)
        return is_usable;
    int result = state.cupti.subscribe(&state.subscriber, on_callback, NULL);
    bool has_subscribed = result == RESULT_OK;

    if (has_subscribed)
        result = enable_kinds(&state.cupti, is_late);
    state.is_on = result == RESULT_OK;
    if (state.is_on)
        return true;
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s failed with error %d (%s)", state.path, result,
             cupti_advice(result));
    if (has_subscribed)
        cupti_switch_off();
    return false;
}
