// SPDX-License-Identifier: BSD-2-Clause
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

#define FOR_EVER (-1)
#define FLUSH_PERIOD_MS 250
#define SILENCE_MS 10000   /* without a heartbeat, after which the collector counts as dead */
#define QUEUED_WORK_MS 200 /* how long work that is under way gets to end when we stop */
#define LOCK_TIMEOUT_S 3   /* a CUPTI that hangs must not keep the job from going on, or exiting */

struct recording {
    struct ring_header *ring; /* NULL if there is none */
    bool is_tracing;          /* else its delay has yet to pass */
    bool is_in_doubt;         /* it has been told that its records may have been taken */
    uint32_t heartbeat;
    uint64_t began_ns;
    uint64_t heard_ns;
};

static struct session {
    pthread_mutex_t lock; /* for CUPTI and all of this but the futexes */
    struct recording recordings[CHANNELS];
    struct ring_header *dormant;    /* NULL unless we were injected */
    uint32_t activations[CHANNELS]; /* of the dormant rings, that have been answered */
    bool awaits_driver;             /* for our own recording, which a forked child is in too */
    bool was_injected;
    bool has_exit_handler;
    bool is_inherited;    /* CUPTI hangs in a forked child */
    uint32_t has_flusher; /* a futex */
    uint32_t is_exiting;  /* a futex */
} session = {PTHREAD_MUTEX_INITIALIZER};

static void forget_parent(void)
{
    session = (struct session){PTHREAD_MUTEX_INITIALIZER, .awaits_driver = session.awaits_driver,
                               .is_inherited = cupti_is_loaded()};
    for (enum channel_id id = 0; id < CHANNELS; id++)
        subscribers_set(id, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static void report_at(struct ring_header *ring, struct agent_gpu_status status, const char *detail)
{
    ring_send(ring, AGENT_GPU_STATUS, &status, sizeof(status), detail);
}

static struct agent_gpu_status as_of_now(enum gpu_state state)
{
    return (struct agent_gpu_status){monotonic_ns(), state};
}

static void report(struct ring_header *ring, enum gpu_state state, const char *detail)
{
    report_at(ring, as_of_now(state), detail);
}

static void wait_while(uint32_t *word, uint32_t value, long most_ms)
{
    struct timespec timeout = {most_ms / 1000, most_ms % 1000 * (long)MILLISECOND};

    syscall(SYS_futex, word, FUTEX_WAIT, value, most_ms == FOR_EVER ? NULL : &timeout, NULL, 0);
}

static void wake(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Has our thread look again, if it waits on this ring or is about to. */
static void nudge(struct ring_header *ring)
{
    if (!ring)
        return;
    __atomic_fetch_or(&ring->stop, STOP_RECHECK, __ATOMIC_SEQ_CST);
    wake(&ring->stop);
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
    recording->began_ns = recording->heard_ns = monotonic_ns();
    report_at(recording->ring,
              (struct agent_gpu_status){recording->heard_ns,
                                        recording->is_tracing ? GPU_TRACING : GPU_UNAVAILABLE,
                                        is_late},
              detail);
    if (!recording->is_tracing) {
        subscribers_set(id, NULL);
        recording->ring = NULL;
    } else if (!session.has_exit_handler) {
        /* Registered after CUPTI's own exit handler, and so run before it. */
        session.has_exit_handler = atexit(cupti_session_exit) == 0;
    }
    return recording->is_tracing;
}

static void leave(enum channel_id id, struct agent_gpu_status ending, const char *why)
{
    const struct recording *recording = &session.recordings[id];

    if (recording->is_tracing && (ending.state == GPU_CUT_SHORT || !recording->is_in_doubt))
        report_at(recording->ring, ending, why);
    subscribers_set(id, NULL);
    session.recordings[id] = (struct recording){0};
}

static bool is_anyone_else_tracing(enum channel_id id)
{
    for (enum channel_id other = 0; other < CHANNELS; other++)
        if (other != id && session.recordings[other].is_tracing)
            return true;
    return false;
}

/* A forced flush would cost a recording that goes on the kernels that are running. */
static void hand_over_and_leave(enum channel_id id, const char *why_cut_short)
{
    bool is_last = !is_anyone_else_tracing(id);
    struct agent_gpu_status finish = as_of_now(GPU_FINISHED);

    if (is_last)
        cupti_disable();
    if (cupti_buffers_were_used())
        wait_while(&session.is_exiting, 0, QUEUED_WORK_MS);
    cupti_flush(is_last && !cupti_silent_since_ns());
    leave(id, why_cut_short ? as_of_now(GPU_CUT_SHORT) : finish,
          why_cut_short ?: "the recording ended before the process");
}

static void review_doubt(struct recording *recording)
{
    uint64_t silent_since_ns = recording->is_tracing ? cupti_silent_since_ns() : 0;
    uint64_t end_ns =
        silent_since_ns > recording->began_ns ? silent_since_ns : recording->began_ns + 1;

    if (silent_since_ns && !recording->is_in_doubt)
        report_at(recording->ring, (struct agent_gpu_status){end_ns, GPU_CUT_SHORT},
                  TAKEN_OVER_REASON);
    else if (!silent_since_ns && recording->is_in_doubt)
        report(recording->ring, GPU_TRACING, NULL);
    recording->is_in_doubt = silent_since_ns;
}

static void update_recording(enum channel_id id)
{
    struct recording *recording = &session.recordings[id];
    uint32_t stop = stop_bits(recording->ring);
    uint32_t heartbeat = __atomic_load_n(&recording->ring->heartbeat, __ATOMIC_RELAXED);
    char detail[CUPTI_DETAIL_BYTES];

    if (heartbeat != recording->heartbeat)
        recording->heard_ns = monotonic_ns();
    recording->heartbeat = heartbeat;
    review_doubt(recording);
    if (!recording->is_tracing && (stop & STOP_REQUESTED))
        leave(id, as_of_now(GPU_FINISHED), NULL);
    else if (!recording->is_tracing && !(stop & STOP_NOT_YET))
        begin_tracing(id, true, detail);
    else if (recording->is_tracing && (stop & STOP_REQUESTED))
        hand_over_and_leave(id, NULL);
    else if (recording->is_tracing &&
             monotonic_ns() > recording->heard_ns + SILENCE_MS * MILLISECOND)
        hand_over_and_leave(id, "the collector did not answer for ten seconds");
}

/* The last collector may have been killed, in which case CUPTI is still on. */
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
            hand_over_and_leave(id, NULL);
        return;
    }
    report(ring, GPU_UNAVAILABLE,
           "CUPTI was still starting when the recording ended (record for longer: on a busy GPU "
           "it can take 15 s)");
    *recording = (struct recording){ring};
    begin_tracing(id, is_late, detail);
}

static void handle_activations(bool is_late)
{
    handle_activation(CHANNEL_DORMANT, session.dormant, is_late);
    handle_activation(CHANNEL_DETAILED, channel_detailed_ring(), is_late);
}

static void review(bool is_last)
{
    const char *failure = is_anyone_else_tracing(CHANNELS) ? cupti_poll(is_last) : NULL;

    for (enum channel_id id = 0; id < CHANNELS; id++) {
        if (is_last || (failure && session.recordings[id].is_tracing))
            leave(id, as_of_now(failure ? GPU_CUT_SHORT : GPU_FINISHED), failure);
        else if (session.recordings[id].ring)
            update_recording(id);
    }
    if (!is_last)
        handle_activations(true);
}

/* We can wait on only one. Someone is blocked in stallplane_stop for our own. */
static struct ring_header *ring_to_watch(void)
{
    return session.recordings[CHANNEL_OWN].ring
               ?: session.recordings[CHANNEL_ENCLOSING].ring ?: session.dormant;
}

static void *run_flusher(void *unused)
{
    bool is_last = false;

    prctl(PR_SET_NAME, "stallplane-gpu");
    pthread_mutex_lock(&session.lock);
    for (struct ring_header *ring; !is_last && (ring = ring_to_watch());) {
        uint32_t seen = __atomic_and_fetch(&ring->stop, ~(uint32_t)STOP_RECHECK, __ATOMIC_SEQ_CST);

        is_last = is_exiting();
        review(is_last);
        if (is_last || ring != ring_to_watch())
            continue;
        bool may_rest = ring == session.dormant && !session.recordings[CHANNEL_DORMANT].ring &&
                        !session.recordings[CHANNEL_DETAILED].ring;

        pthread_mutex_unlock(&session.lock);
        wait_while(&ring->stop, seen, may_rest ? FOR_EVER : FLUSH_PERIOD_MS);
        pthread_mutex_lock(&session.lock);
    }
    __atomic_store_n(&session.has_flusher, false, __ATOMIC_RELEASE);
    wake(&session.has_flusher);
    pthread_mutex_unlock(&session.lock);
    return NULL;
}

static bool ensure_flusher(void)
{
    sigset_t all, previous;
    pthread_t thread;

    if (session.has_flusher)
        return true;
    /* The job's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(&thread, NULL, run_flusher, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_detach(thread);
    __atomic_store_n(&session.has_flusher, has_started, __ATOMIC_RELEASE);
    return has_started;
}

static bool lock_in_time(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOCK_TIMEOUT_S;
    return pthread_mutex_timedlock(&session.lock, &deadline) == 0;
}

/* On the other client's thread, which goes on only once CUPTI holds nothing of ours. */
static void yield_cupti(void)
{
    int saved_errno = errno;

    if (!session.is_inherited && !is_exiting() && lock_in_time()) {
        for (enum channel_id id = 0; id < CHANNELS; id++)
            if (session.recordings[id].is_tracing)
                hand_over_and_leave(id, TAKEN_OVER_REASON);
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
    wake(&session.is_exiting);
    for (enum channel_id id = 0; id < CHANNELS; id++)
        nudge(__atomic_load_n(&session.recordings[id].ring, __ATOMIC_RELAXED));
    nudge(__atomic_load_n(&session.dormant, __ATOMIC_RELAXED));
    while (__atomic_load_n(&session.has_flusher, __ATOMIC_ACQUIRE) && monotonic_ns() < deadline_ns)
        wait_while(&session.has_flusher, true, FLUSH_PERIOD_MS);
    errno = saved_errno;
}

static bool refuse(struct ring_header *ring, const char *reason, char detail[CUPTI_DETAIL_BYTES])
{
    snprintf(detail, CUPTI_DETAIL_BYTES, "%s", reason);
    report(ring, GPU_UNAVAILABLE, reason);
    return false;
}

static bool join(enum channel_id id, struct ring_header *ring, bool is_late,
                 char detail[CUPTI_DETAIL_BYTES])
{
    if (session.recordings[id].is_tracing) /* our last recording, whose collector died */
        hand_over_and_leave(id, NULL);
    session.recordings[id] = (struct recording){ring};
    if (!(stop_bits(ring) & STOP_NOT_YET) && !begin_tracing(id, is_late, detail))
        return false;
    nudge(session.dormant);
    if (ensure_flusher())
        return true;
    if (session.recordings[id].is_tracing && !is_anyone_else_tracing(id))
        cupti_disable();
    session.recordings[id].is_tracing = false;
    leave(id, as_of_now(GPU_FINISHED), NULL);
    return refuse(ring, "cannot start a thread in the job (raise its limit)", detail);
}

bool cupti_session_join_own(struct ring_header *ring, char detail[CUPTI_DETAIL_BYTES])
{
    bool has_driver = cuda_driver_is_loaded();

    if (session.is_inherited)
        return refuse(ring, "this process was forked after CUPTI was loaded (spawn it)", detail);
    if (!lock_in_time())
        return refuse(ring, "CUPTI has stopped answering", detail);
    __atomic_store_n(&session.awaits_driver, !has_driver, __ATOMIC_RELAXED);
    bool has_joined = !has_driver || join(CHANNEL_OWN, ring, true, detail);

    pthread_mutex_unlock(&session.lock);
    return has_joined;
}

void cupti_session_forget_own(void)
{
    __atomic_store_n(&session.awaits_driver, false, __ATOMIC_RELAXED);
}

/* The exit handler keeps a collector from starting CUPTI in a process that is on its way out. */
static void lie_dormant(void)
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
    struct ring_header *enclosing = channel_open(CHANNEL_ENCLOSING),
                       *own = channel_open(CHANNEL_OWN);
    char detail[CUPTI_DETAIL_BYTES];

    if (!session.is_inherited && !__atomic_test_and_set(&session.was_injected, __ATOMIC_RELAXED) &&
        lock_in_time()) {
        if (enclosing)
            join(CHANNEL_ENCLOSING, enclosing, false, detail);
        if (own && __atomic_load_n(&session.awaits_driver, __ATOMIC_RELAXED))
            join(CHANNEL_OWN, own, false, detail);
        lie_dormant();
        pthread_mutex_unlock(&session.lock);
    }
    errno = saved_errno;
    return 1;
}
