// SPDX-License-Identifier: BSD-2-Clause
/* Shares CUPTI among a process's recordings, and runs the thread that flushes it. */
#include "agent/cupti/cupti_session.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/cupti/cupti_buffers.h"
#include "agent/cupti/subscribers.h"
#include "agent/ring/old_glibc.h"
#include "base/clock.h"

#define NO_TIMEOUT (-1)
#define FLUSH_PERIOD_MS 250
/* The collector counts as dead after this long with no heartbeat. */
#define HEARTBEAT_TIMEOUT_MS 10000
#define QUEUED_WORK_MS 200 /* how long queued GPU work may take to end when tracing stops */
#define LOCK_TIMEOUT_S 3   /* a hung CUPTI must not block the job or its exit */

struct recording {
    struct ring_header *ring; /* NULL if the channel is not recording */
    bool is_tracing;          /* GPU tracing is on; false while a delayed start is pending */
    bool suspects_takeover;   /* the collector was told that another client may have CUPTI */
    uint32_t heartbeat;
    uint64_t began_ns;
    uint64_t last_heartbeat_ns;
};

static struct session {
    pthread_mutex_t lock; /* guards CUPTI and every field except the futexes */
    struct recording recordings[CHANNELS];
    struct ring_header *dormant;    /* NULL unless CUDA injected the agent */
    uint32_t activations[CHANNELS]; /* each dormant ring's last handled activation count */
    /* The process's own recording is waiting for CUDA to start; a forked child inherits this. */
    bool awaits_driver;
    bool was_injected;
    bool has_exit_handler;
    bool has_inherited_cupti; /* CUPTI was loaded before a fork, and would hang in this child */
    uint32_t has_flusher;     /* a futex: the thread that flushes CUPTI is running */
    uint32_t is_exiting;      /* a futex: the process is exiting */
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void reset_after_fork(void)
{
    session = (struct session){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .awaits_driver = session.awaits_driver,
        .has_inherited_cupti = cupti_is_loaded(),
    };
    for (enum channel_id id = 0; id < CHANNELS; id++)
        subscribers_set(id, NULL);
}

__attribute__((constructor)) static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
}

static void send_status(struct ring_header *ring, struct agent_gpu_status status,
                        const char *detail)
{
    ring_send(ring, AGENT_GPU_STATUS, &status, sizeof(status), detail);
}

static struct agent_gpu_status status_now(enum gpu_state state)
{
    return (struct agent_gpu_status){.time_ns = monotonic_ns(), .state = state};
}

static void send_state(struct ring_header *ring, enum gpu_state state, const char *detail)
{
    send_status(ring, status_now(state), detail);
}

static void futex_wait(uint32_t *word, uint32_t value, long timeout_ms)
{
    struct timespec timeout = {
        .tv_sec = timeout_ms / 1000,
        .tv_nsec = timeout_ms % 1000 * (long)MILLISECOND,
    };

    syscall(SYS_futex, word, FUTEX_WAIT, value, timeout_ms == NO_TIMEOUT ? NULL : &timeout, NULL,
            0);
}

static void futex_wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Makes the flusher thread recheck its rings, if it is waiting on this ring or is about to. */
static void request_recheck(struct ring_header *ring)
{
    if (!ring)
        return;
    __atomic_fetch_or(&ring->stop, STOP_RECHECK, __ATOMIC_SEQ_CST);
    futex_wake(&ring->stop);
}

static uint32_t stop_bits(const struct ring_header *ring)
{
    return __atomic_load_n(&ring->stop, __ATOMIC_ACQUIRE);
}

static bool is_exiting(void)
{
    return __atomic_load_n(&session.is_exiting, __ATOMIC_SEQ_CST);
}

static void yield_cupti(void);

static bool begin_tracing(enum channel_id id, bool is_late, char detail[CUPTI_DETAIL_BYTES])
{
    struct recording *recording = &session.recordings[id];

    subscribers_set(id, recording->ring);
    recording->is_tracing = cupti_enable(is_late, yield_cupti, detail);
    recording->began_ns = recording->last_heartbeat_ns = monotonic_ns();
    struct agent_gpu_status status = {
        .time_ns = recording->began_ns,
        .state = recording->is_tracing ? GPU_TRACING : GPU_UNAVAILABLE,
        .is_late = is_late,
    };

    send_status(recording->ring, status, detail);
    if (!recording->is_tracing) {
        subscribers_set(id, NULL);
        recording->ring = NULL;
    } else if (!session.has_exit_handler) {
        /* This handler is registered after CUPTI's own, so it runs first. */
        session.has_exit_handler = atexit(cupti_session_exit) == 0;
    }
    return recording->is_tracing;
}

static void end_recording(enum channel_id id, struct agent_gpu_status ending, const char *why)
{
    const struct recording *recording = &session.recordings[id];

    /* A suspected takeover was reported as GPU_CUT_SHORT, which GPU_FINISHED must not replace. */
    if (recording->is_tracing && (ending.state == GPU_CUT_SHORT || !recording->suspects_takeover))
        send_status(recording->ring, ending, why);
    subscribers_set(id, NULL);
    session.recordings[id] = (struct recording){0};
}

/* Whether a recording other than `id` is tracing. Pass CHANNELS to include every recording. */
static bool is_another_tracing(enum channel_id id)
{
    for (enum channel_id other = 0; other < CHANNELS; other++)
        if (other != id && session.recordings[other].is_tracing)
            return true;
    return false;
}

/*
 * Flushes the last records and ends GPU tracing for one recording. The flush is forced only if no
 * other recording continues, since a continuing recording would lose the end times of running
 * kernels.
 */
static void flush_and_end_recording(enum channel_id id, const char *why_cut_short)
{
    bool is_only_recording = !is_another_tracing(id);
    struct agent_gpu_status finished_status = status_now(GPU_FINISHED);

    if (is_only_recording)
        cupti_disable();
    /* Give queued GPU work time to end, unless the process exits. */
    if (cupti_buffers_were_used())
        futex_wait(&session.is_exiting, 0, QUEUED_WORK_MS);
    cupti_flush(is_only_recording && !cupti_silent_since_ns());
    end_recording(id, why_cut_short ? status_now(GPU_CUT_SHORT) : finished_status,
                  why_cut_short ?: "the recording ended before the process");
}

/* Tells the collector when a takeover of CUPTI is first suspected, and when that is cleared. */
static void report_suspected_takeover(struct recording *recording)
{
    uint64_t silent_since_ns = recording->is_tracing ? cupti_silent_since_ns() : 0;
    uint64_t end_ns =
        silent_since_ns > recording->began_ns ? silent_since_ns : recording->began_ns + 1;

    if (silent_since_ns && !recording->suspects_takeover)
        send_status(recording->ring,
                    (struct agent_gpu_status){.time_ns = end_ns, .state = GPU_CUT_SHORT},
                    TAKEN_OVER_REASON);
    else if (!silent_since_ns && recording->suspects_takeover)
        send_state(recording->ring, GPU_TRACING, NULL);
    recording->suspects_takeover = silent_since_ns != 0;
}

static void update_recording(enum channel_id id)
{
    struct recording *recording = &session.recordings[id];
    uint32_t stop = stop_bits(recording->ring);
    uint32_t heartbeat = __atomic_load_n(&recording->ring->heartbeat, __ATOMIC_RELAXED);
    char detail[CUPTI_DETAIL_BYTES];

    if (heartbeat != recording->heartbeat)
        recording->last_heartbeat_ns = monotonic_ns();
    recording->heartbeat = heartbeat;
    report_suspected_takeover(recording);
    if (!recording->is_tracing && (stop & STOP_REQUESTED))
        end_recording(id, status_now(GPU_FINISHED), NULL);
    else if (!recording->is_tracing && !(stop & STOP_NOT_YET))
        begin_tracing(id, true, detail);
    else if (recording->is_tracing && (stop & STOP_REQUESTED))
        flush_and_end_recording(id, NULL);
    else if (recording->is_tracing &&
             monotonic_ns() > recording->last_heartbeat_ns + HEARTBEAT_TIMEOUT_MS * MILLISECOND)
        flush_and_end_recording(id, "the collector did not answer for ten seconds");
}

/*
 * Handles a collector's activation of a dormant ring. CUPTI may still be enabled, if the previous
 * collector was killed.
 */
static void handle_activation(enum channel_id id, struct ring_header *ring, bool is_late)
{
    struct recording *recording = &session.recordings[id];
    uint32_t stop = session.dormant && ring ? stop_bits(ring) : 0;
    char detail[CUPTI_DETAIL_BYTES];

    if (stop / STOP_ACTIVATION_UNIT == session.activations[id])
        return;
    session.activations[id] = stop / STOP_ACTIVATION_UNIT;
    if (stop & (STOP_REQUESTED | STOP_NO_GPU)) {
        if (recording->is_tracing)
            flush_and_end_recording(id, NULL);
        return;
    }
    /* begin_tracing replaces this status, unless the recording ends first. */
    send_state(
        ring, GPU_UNAVAILABLE,
        "CUPTI was still starting when the recording ended (record for longer: on a busy GPU "
        "it can take 15 s)");
    *recording = (struct recording){.ring = ring};
    begin_tracing(id, is_late, detail);
}

static void handle_activations(bool is_late)
{
    handle_activation(CHANNEL_DORMANT, session.dormant, is_late);
    handle_activation(CHANNEL_DETAILED, channel_detailed_ring(), is_late);
}

static void update_recordings(bool is_final_pass)
{
    const char *failure = is_another_tracing(CHANNELS) ? cupti_poll(is_final_pass) : NULL;

    for (enum channel_id id = 0; id < CHANNELS; id++) {
        if (is_final_pass || (failure && session.recordings[id].is_tracing))
            end_recording(id, status_now(failure ? GPU_CUT_SHORT : GPU_FINISHED), failure);
        else if (session.recordings[id].ring)
            update_recording(id);
    }
    if (!is_final_pass)
        handle_activations(true);
}

/*
 * The flusher can wait on only one futex. It prefers that of the process's own recording, because a
 * thread blocks in stallplane_stop until the flusher responds.
 */
static struct ring_header *ring_to_wait_on(void)
{
    if (session.recordings[CHANNEL_OWN].ring)
        return session.recordings[CHANNEL_OWN].ring;
    if (session.recordings[CHANNEL_ENCLOSING].ring)
        return session.recordings[CHANNEL_ENCLOSING].ring;
    return session.dormant;
}

static void *run_flusher(void *unused)
{
    bool is_final_pass = false;

    prctl(PR_SET_NAME, "stallplane-gpu");
    pthread_mutex_lock(&session.lock);
    for (struct ring_header *ring; !is_final_pass && (ring = ring_to_wait_on());) {
        uint32_t seen = __atomic_and_fetch(&ring->stop, ~(uint32_t)STOP_RECHECK, __ATOMIC_SEQ_CST);

        is_final_pass = is_exiting();
        update_recordings(is_final_pass);
        if (is_final_pass || ring != ring_to_wait_on())
            continue;
        bool is_idle = ring == session.dormant && !session.recordings[CHANNEL_DORMANT].ring &&
                       !session.recordings[CHANNEL_DETAILED].ring;

        pthread_mutex_unlock(&session.lock);
        futex_wait(&ring->stop, seen, is_idle ? NO_TIMEOUT : FLUSH_PERIOD_MS);
        pthread_mutex_lock(&session.lock);
    }
    __atomic_store_n(&session.has_flusher, false, __ATOMIC_RELEASE);
    futex_wake(&session.has_flusher);
    pthread_mutex_unlock(&session.lock);
    return NULL;
}

static bool ensure_flusher(void)
{
    sigset_t all, previous;
    pthread_t thread;

    if (session.has_flusher)
        return true;
    /* Block every signal in the new thread, so that the job's threads receive them. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(&thread, NULL, run_flusher, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_detach(thread);
    __atomic_store_n(&session.has_flusher, has_started, __ATOMIC_RELEASE);
    return has_started;
}

static bool lock_with_timeout(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOCK_TIMEOUT_S;
    return pthread_mutex_timedlock(&session.lock, &deadline) == 0;
}

/*
 * Runs on the other client's thread, and blocks that thread until CUPTI has returned our buffers.
 */
static void yield_cupti(void)
{
    int saved_errno = errno;

    if (!session.has_inherited_cupti && !is_exiting() && lock_with_timeout()) {
        for (enum channel_id id = 0; id < CHANNELS; id++)
            if (session.recordings[id].is_tracing)
                flush_and_end_recording(id, TAKEN_OVER_REASON);
        cupti_abandon();
        pthread_mutex_unlock(&session.lock);
    }
    errno = saved_errno;
}

void cupti_session_exit(void)
{
    uint64_t deadline_ns = monotonic_ns() + MILLISECOND * 1000 * LOCK_TIMEOUT_S;
    int saved_errno = errno;

    __atomic_store_n(&session.is_exiting, true, __ATOMIC_SEQ_CST);
    futex_wake(&session.is_exiting);
    for (enum channel_id id = 0; id < CHANNELS; id++)
        request_recheck(__atomic_load_n(&session.recordings[id].ring, __ATOMIC_RELAXED));
    request_recheck(__atomic_load_n(&session.dormant, __ATOMIC_RELAXED));
    while (__atomic_load_n(&session.has_flusher, __ATOMIC_ACQUIRE) && monotonic_ns() < deadline_ns)
        futex_wait(&session.has_flusher, true, FLUSH_PERIOD_MS);
    errno = saved_errno;
}

static bool report_unavailable(struct ring_header *ring, const char *reason,
                               char detail[CUPTI_DETAIL_BYTES])
{
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s", reason);
    send_state(ring, GPU_UNAVAILABLE, reason);
    return false;
}

static bool add_recording(enum channel_id id, struct ring_header *ring, bool is_late,
                          char detail[CUPTI_DETAIL_BYTES])
{
    if (session.recordings[id].is_tracing) /* left by a recording whose collector died */
        flush_and_end_recording(id, NULL);
    session.recordings[id] = (struct recording){.ring = ring};
    if (!(stop_bits(ring) & STOP_NOT_YET) && !begin_tracing(id, is_late, detail))
        return false;
    request_recheck(session.dormant);
    if (ensure_flusher())
        return true;
    if (session.recordings[id].is_tracing && !is_another_tracing(id))
        cupti_disable();
    session.recordings[id].is_tracing = false;
    end_recording(id, status_now(GPU_FINISHED), NULL);
    return report_unavailable(
        ring, "cannot start a thread in the job (raise ulimit -u, or pids.max)", detail);
}

bool cupti_session_join_own(struct ring_header *ring, char detail[CUPTI_DETAIL_BYTES])
{
    bool has_driver = cuda_driver_is_loaded();

    if (session.has_inherited_cupti)
        return report_unavailable(
            ring, "this process was forked after CUPTI was loaded (start it with spawn, not fork)",
            detail);
    if (!lock_with_timeout())
        return report_unavailable(
            ring, "CUPTI has stopped answering (restart the job to trace its GPU)", detail);
    __atomic_store_n(&session.awaits_driver, !has_driver, __ATOMIC_RELAXED);
    bool has_joined = !has_driver || add_recording(CHANNEL_OWN, ring, true, detail);

    pthread_mutex_unlock(&session.lock);
    return has_joined;
}

void cupti_session_forget_own(void)
{
    __atomic_store_n(&session.awaits_driver, false, __ATOMIC_RELAXED);
}

/*
 * Starts waiting for activations. The exit handler stops a collector from starting CUPTI in a
 * process that is exiting.
 */
static void await_activations(void)
{
    if (!channel_dormant_ring() || atexit(cupti_session_exit) != 0 || !ensure_flusher())
        return;
    __atomic_store_n(&session.dormant, channel_dormant_ring(), __ATOMIC_RELAXED);
    handle_activations(false);
}

/* Always succeeds: whatever happens to tracing, CUDA must start. */
int InitializeInjection(void)
{
    int saved_errno = errno;
    struct ring_header *enclosing = channel_open(CHANNEL_ENCLOSING);
    struct ring_header *own = channel_open(CHANNEL_OWN);
    char detail[CUPTI_DETAIL_BYTES];

    if (!session.has_inherited_cupti &&
        !__atomic_test_and_set(&session.was_injected, __ATOMIC_RELAXED) && lock_with_timeout()) {
        if (enclosing)
            add_recording(CHANNEL_ENCLOSING, enclosing, false, detail);
        if (own && __atomic_load_n(&session.awaits_driver, __ATOMIC_RELAXED))
            add_recording(CHANNEL_OWN, own, false, detail);
        await_activations();
        pthread_mutex_unlock(&session.lock);
    }
    errno = saved_errno;
    return 1;
}
