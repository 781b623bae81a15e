// SPDX-License-Identifier: BSD-2-Clause
/*
 * Starts CUPTI when the driver injects us, flushes it from a thread of our own, and stops it.
 * cuptiFinalize is never called: outside an API callback it races with the job's threads.
 */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/channel.h"
#include "agent/cupti_buffers.h"
#include "agent/cupti_library.h"
#include "agent/cupti_records.h"
#include "agent/old_glibc.h"
#include "formats/array_length.h"

#define MILLISECOND 1000000
#define FLUSH_PERIOD_MS 250
#define SILENT_PERIODS 40     /* without a heartbeat, after which the collector counts as dead */
#define QUEUED_WORK_MS 200    /* how long work that is under way gets to end when we stop */
#define EXIT_PATIENCE_MS 3000 /* a CUPTI that hangs must not keep the job from exiting */
#define FOREIGN_CLOCK_NS 1000000000

static const enum activity_kind wanted_kinds[] = {
    ACTIVITY_KERNEL, ACTIVITY_COPY,         ACTIVITY_PEER_COPY,   ACTIVITY_MEMSET,
    ACTIVITY_DEVICE, ACTIVITY_RUNTIME_CALL, ACTIVITY_DRIVER_CALL,
};

static struct {
    struct cupti cupti;
    void *subscriber;
    pid_t owner; /* CUPTI hangs in a forked child, which inherits our exit handler */
    bool has_our_clock;
    int64_t clock_ahead_ns;
    uint32_t has_ended; /* a futex */
} session;

static void report(enum gpu_state state, const char *detail)
{
    struct agent_gpu_status status = {channel_now_ns(), state};

    channel_send(AGENT_GPU_STATUS, &status, sizeof(status), detail);
}

static void wait_while(uint32_t *word, uint32_t value, long most_ms)
{
    struct timespec timeout = {most_ms / 1000, most_ms % 1000 * MILLISECOND};

    syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout, NULL, 0);
}

static void set_and_wake(uint32_t *word, uint32_t bits)
{
    __atomic_fetch_or(word, bits, __ATOMIC_RELEASE);
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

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
    int64_t clock_ahead_ns = __atomic_load_n(&session.clock_ahead_ns, __ATOMIC_RELAXED);
    void *record = NULL;
    int result;

    if (!buffer_is_ours(buffer))
        return;
    while ((result = session.cupti.next_record(buffer, valid_size, &record)) == RESULT_OK)
        cupti_forward_record(record, clock_ahead_ns);
    if (result != RESULT_END_OF_BUFFER)
        channel_count(AGENT_CUPTI_UNREADABLE, 1);
    buffer_return(buffer);
}

/* Subscribing only takes the lock that CUPTI's clients agree on. No callback is enabled. */
static void on_callback(void *data, uint32_t domain, uint32_t id, const void *details)
{
}

/* False if another client has put its own clock in place of ours, as torch.profiler does. */
static bool check_clock(void)
{
    uint64_t before_ns = channel_now_ns(), theirs_ns;

    if (session.cupti.get_timestamp(&theirs_ns) != RESULT_OK)
        return true;
    uint64_t after_ns = channel_now_ns();

    if (session.has_our_clock)
        return theirs_ns + FOREIGN_CLOCK_NS > before_ns && theirs_ns < after_ns + FOREIGN_CLOCK_NS;
    if (after_ns - before_ns < MILLISECOND / 10 || !session.clock_ahead_ns)
        __atomic_store_n(&session.clock_ahead_ns, (int64_t)(theirs_ns - before_ns),
                         __ATOMIC_RELAXED);
    return true;
}

static void flush(uint32_t flags)
{
    size_t dropped = 0;

    /* Before the first buffer, a flush can deadlock. */
    if (!buffer_was_ever_lent())
        return;
    session.cupti.flush(flags);
    if (session.cupti.count_dropped(NULL, 0, &dropped) == RESULT_OK)
        channel_count(AGENT_CUPTI_DROPPED, dropped);
}

static void release_cupti(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(wanted_kinds); i++)
        session.cupti.disable(wanted_kinds[i]);
    session.cupti.unsubscribe(session.subscriber);
}

enum ending {
    JOB_EXITS,
    RECORDING_ENDED,
    COLLECTOR_SILENT,
    TAKEN_OVER
};

static enum ending flush_until_stopped(struct ring_header *ring)
{
    uint32_t last_heartbeat = 0;

    for (unsigned silent = 0; silent < SILENT_PERIODS; silent++) {
        wait_while(&ring->stop, 0, FLUSH_PERIOD_MS);
        uint32_t stop = __atomic_load_n(&ring->stop, __ATOMIC_ACQUIRE);
        uint32_t heartbeat = __atomic_load_n(&ring->heartbeat, __ATOMIC_RELAXED);

        if (buffer_was_ever_lent() && !check_clock())
            return TAKEN_OVER;
        if (stop)
            return stop & STOP_EXITING ? JOB_EXITS : RECORDING_ENDED;
        flush(0);
        if (heartbeat != last_heartbeat)
            silent = 0;
        last_heartbeat = heartbeat;
    }
    return COLLECTOR_SILENT;
}

static void *run_flusher(void *shared)
{
    static const char *const reasons[] = {
        [COLLECTOR_SILENT] = "the collector did not answer for ten seconds",
        [TAKEN_OVER] = "another profiler, such as torch.profiler, took CUPTI over",
    };
    struct ring_header *ring = shared;

    prctl(PR_SET_NAME, "stallplane-gpu");
    enum ending ending = flush_until_stopped(ring);

    /* Not at exit, where disabling can deadlock, nor when the activities are another client's. */
    if (ending == RECORDING_ENDED || ending == COLLECTOR_SILENT) {
        release_cupti();
        wait_while(&ring->stop, STOP_REQUESTED, QUEUED_WORK_MS);
    }
    if (ending != TAKEN_OVER)
        flush(FLUSH_FORCED);
    report(reasons[ending] ? GPU_CUT_SHORT : GPU_FINISHED, reasons[ending]);
    set_and_wake(&session.has_ended, 1);
    return NULL;
}

static void flush_at_exit(void)
{
    uint64_t deadline_ns = channel_now_ns() + (uint64_t)EXIT_PATIENCE_MS * MILLISECOND;
    int saved_errno = errno;

    if (getpid() != session.owner)
        return;
    set_and_wake(&channel_ring()->stop, STOP_EXITING);
    while (!__atomic_load_n(&session.has_ended, __ATOMIC_ACQUIRE) && channel_now_ns() < deadline_ns)
        wait_while(&session.has_ended, 0, FLUSH_PERIOD_MS);
    errno = saved_errno;
}

static bool start_flusher(struct ring_header *ring)
{
    sigset_t all, previous;
    pthread_t thread;

    /* The job's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(&thread, NULL, run_flusher, ring) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}

/* The order is CUPTI's: ids, clock and attributes must be settled before any record is made. */
static int start_recording(const struct cupti *cupti)
{
    int result = cupti->set_thread_id_type(THREAD_IDS_OF_SYSTEM);

    if (result != RESULT_OK)
        return result;
    session.has_our_clock =
        cupti->register_clock && cupti->register_clock(channel_now_ns) == RESULT_OK;
    check_clock();
    cupti->set_attribute(ATTRIBUTE_BUFFERS_ARE_ZEROED, &(size_t){1}, &(uint8_t){1});
    result = cupti->register_callbacks(on_buffer_request, on_buffer_complete);

    for (size_t i = 0; result == RESULT_OK && i < ARRAY_LENGTH(wanted_kinds); i++) {
        enum activity_kind kind = wanted_kinds[i];
        bool is_call = kind == ACTIVITY_RUNTIME_CALL || kind == ACTIVITY_DRIVER_CALL;

        if (is_call)
            cupti_learn_calls(cupti, kind);
        int enabled = cupti->enable(kind);
        if (is_call && enabled == RESULT_OK)
            cupti_silence_other_calls(cupti, kind);
        if (kind == ACTIVITY_KERNEL) /* the others are worth going on without */
            result = enabled;
    }
    return result;
}

static void start_session(struct ring_header *ring)
{
    char note[CUPTI_NOTE_BYTES], detail[CUPTI_NOTE_BYTES + 256];

    if (!cupti_load(&session.cupti, note)) {
        report(GPU_UNAVAILABLE, note);
        return;
    }
    int result = session.cupti.subscribe(&session.subscriber, on_callback, NULL);
    bool has_subscribed = result == RESULT_OK;

    if (has_subscribed)
        result = start_recording(&session.cupti);
    if (result == RESULT_OK) {
        report(GPU_TRACING, note);
        /* Registered after CUPTI's own exit handler, and so run before it. */
        if (start_flusher(ring) && atexit(flush_at_exit) == 0)
            return;
        snprintf(detail, sizeof(detail), "cannot start a thread in the job (raise its limit)");
    } else {
        snprintf(detail, sizeof(detail), "%s failed with error %d (%s)", note, result,
                 cupti_advice(result));
    }
    if (has_subscribed)
        release_cupti();
    report(GPU_UNAVAILABLE, detail);
}

/* Always succeeds: whatever happens to tracing, CUDA must start. */
int InitializeInjection(void)
{
    pid_t nobody = 0;
    int saved_errno = errno;
    struct ring_header *ring = channel_open();

    if (ring && __atomic_compare_exchange_n(&session.owner, &nobody, getpid(), false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        start_session(ring);
    errno = saved_errno;
    return 1;
}
