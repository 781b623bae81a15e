// SPDX-License-Identifier: BSD-2-Clause
/*
 * stallplane_start and stallplane_stop. The recorder process does the work; this file tracks the
 * process's single recording.
 */
#include "agent/stallplane.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/cupti/cupti_session.h"
#include "agent/last_result.h"
#include "agent/own_environment.h"
#include "agent/recorder_link.h"
#include "base/clock.h"

#define DEFAULT_LOGDIR "stallplane-logs"
/* The size of the options in their first version. */
#define FIRST_OPTIONS_BYTES (offsetof(struct stallplane_options, quiet) + sizeof(bool))
#define MAX_OPTIONS_BYTES 4096

enum phase {
    IDLE,
    STARTING,
    RUNNING,
    STOPPING
};

/*
 * The thread that sets the phase to STARTING or STOPPING has exclusive use of the other fields
 * until it changes the phase again.
 */
static struct {
    pthread_mutex_t lock; /* guards phase and owner; held only briefly */
    enum phase phase;
    char owner[PATH_MAX + 512]; /* who started the recording, for a second caller's error */
    uint64_t started_ns;

    bool is_quiet;
    struct recorder_link link;
    struct recorder_request request;
    struct recorder_reply reply;
    char capture[PATH_MAX];
} profiler = {.lock = PTHREAD_MUTEX_INITIALIZER, .link.fd = -1};

/*
 * Runs in a forked child. The child stays in the parent's recording, which only the parent can
 * stop. The child may start a recording of its own.
 */
static void reset_after_fork(void)
{
    profiler.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    profiler.phase = IDLE;
    recorder_close(&profiler.link);
}

__attribute__((constructor)) static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
}

/* Validates and copies the options, whose size depends on the caller's version of the header. */
static int read_options(const struct stallplane_options *given, struct stallplane_options *options)
{
    *options = (struct stallplane_options)STALLPLANE_DEFAULT_OPTIONS;
    if (!given)
        return 0;
    if (given->size < FIRST_OPTIONS_BYTES || given->size > MAX_OPTIONS_BYTES)
        return last_result_fail(EINVAL,
                                "the options have no size (start from STALLPLANE_DEFAULT_OPTIONS)");
    for (size_t i = sizeof(*options); i < given->size; i++)
        if (((const char *)given)[i])
            return last_result_fail(E2BIG, "an option is newer than this library (update it)");
    memcpy(options, given, given->size < sizeof(*options) ? given->size : sizeof(*options));

    const struct {
        const char *name;
        int value, max;
    } levels[] = {{"host", options->host_tracer_level, 3},
                  {"python", options->python_tracer_level, 1},
                  {"device", options->device_tracer_level, 1}};
    for (size_t i = 0; i < sizeof(levels) / sizeof(*levels); i++)
        if (levels[i].value < 0 || levels[i].value > levels[i].max)
            return last_result_fail(EINVAL, "%s_tracer_level is %d (choose from 0 to %d)",
                                    levels[i].name, levels[i].value, levels[i].max);
    return 0;
}

static void set_phase(enum phase phase)
{
    pthread_mutex_lock(&profiler.lock);
    profiler.phase = phase;
    pthread_mutex_unlock(&profiler.lock);
}

static int claim_start(const char *logdir, const char *owner)
{
    char name[16] = "";
    int result = 0;

    prctl(PR_GET_NAME, name);
    pthread_mutex_lock(&profiler.lock);
    if (profiler.phase == IDLE) {
        profiler.phase = STARTING;
        profiler.started_ns = monotonic_ns();
        snprintf(profiler.owner, sizeof(profiler.owner), "thread %ld (%s)%s%.400s, into %s",
                 syscall(SYS_gettid), name, owner ? ", " : "", owner ?: "", logdir);
    } else {
        result = last_result_fail(
            EALREADY, "a profiler is already running: it was started %.1f s ago by %s (%s)",
            (double)(monotonic_ns() - profiler.started_ns) / 1e9, profiler.owner,
            profiler.phase == STOPPING ? "it is being saved" : "stop that one first");
    }
    pthread_mutex_unlock(&profiler.lock);
    return result;
}

static bool claim_stop(void)
{
    pthread_mutex_lock(&profiler.lock);
    bool is_running = profiler.phase == RUNNING;

    if (is_running)
        profiler.phase = STOPPING;
    pthread_mutex_unlock(&profiler.lock);
    return is_running;
}

static void clear_last_result(void)
{
    last_result_set(RESULT_MESSAGE, "");
    last_result_set(RESULT_CAPTURE, "");
}

static void store_reply(void)
{
    last_result_set(RESULT_CAPTURE, profiler.reply.capture);
    last_result_add_message("%s", profiler.reply.text);
}

static void print_message(void)
{
    if (!profiler.is_quiet && *stallplane_message())
        fputs(stallplane_message(), stderr);
}

static void trace_gpu(struct ring_header *ring, const char *other_tool)
{
    struct agent_gpu_status status = {.time_ns = monotonic_ns(), .state = GPU_UNAVAILABLE};
    char detail[CUPTI_DETAIL_BYTES];

    if (other_tool && !cuda_driver_is_loaded()) {
        snprintf(detail, sizeof(detail), "CUDA_INJECTION64_PATH is set to %s (unset it)",
                 other_tool);
        ring_send(ring, AGENT_GPU_STATUS, &status, sizeof(status), detail);
    } else if (cupti_session_join_own(ring, detail)) {
        return;
    }
    last_result_add_message("stallplane: there will be no GPU data: %s\n", detail);
}

static int begin_recording(const char *logdir, const struct stallplane_options *options)
{
    struct recorder_request *request = &profiler.request;

    *request = (struct recorder_request){
        .protocol = RECORDER_PROTOCOL,
        /* Python stacks need probes, so asking for them implies at least the light level. */
        .level = (uint32_t)(options->host_tracer_level ?: options->python_tracer_level),
        .samples_densely = (uint32_t)options->python_tracer_level,
        .wants_gpu = (uint32_t)options->device_tracer_level,
        .may_use_sudo = !options->no_sudo,
        .delay_ms = options->delay_ms,
    };
    snprintf(request->logdir, sizeof(request->logdir), "%s", logdir);
    int result = recorder_begin(&profiler.link, request, &profiler.reply);
    if (result)
        return result;

    struct ring_header *ring = channel_begin_own(profiler.reply.agent_address, options->delay_ms);
    if (!ring) {
        recorder_finish(&profiler.link, false, &profiler.reply);
        channel_end_own();
        return last_result_fail(ENOMEM,
                                "cannot share a ring of 16 MiB with the recorder (raise ulimit "
                                "-f, -n or -v)");
    }
    pid_t reader = profiler.reply.needs_permit ? profiler.reply.pid : 0;

    /* A process has only one such permission, so do not replace one that MPI may rely on. */
    if (reader && !profiler.reply.has_permit)
        prctl(PR_SET_PTRACER, reader);
    channel_set_own_reader(reader);
    channel_set_wants_hooks(CHANNEL_OWN, profiler.reply.wants_hooks);
    store_reply();
    memcpy(profiler.capture, profiler.reply.capture, sizeof(profiler.capture));
    const char *other_tool =
        own_environment_set(profiler.reply.agent_address, reader, request->wants_gpu);

    if (request->wants_gpu)
        trace_gpu(ring, other_tool);
    return 0;
}

static void save_at_exit(void)
{
    int saved_errno = errno;

    if (__atomic_load_n(&profiler.phase, __ATOMIC_RELAXED) == RUNNING) {
        cupti_session_exit();
        profiler.is_quiet = false;
        if (stallplane_stop(true) < 0)
            fprintf(stderr, "stallplane: %s\n", stallplane_error());
    }
    errno = saved_errno;
}

int stallplane_start(const char *logdir, const struct stallplane_options *given)
{
    static bool has_exit_handler;
    struct stallplane_options options;

    clear_last_result();
    logdir = logdir ?: DEFAULT_LOGDIR;
    if (!*logdir)
        return last_result_fail(EINVAL, "the log directory's name is empty");
    if (strlen(logdir) >= PATH_MAX)
        return last_result_fail(ENAMETOOLONG, "the log directory's name is too long");
    int result = read_options(given, &options);
    if (result)
        return result;
    result = claim_start(logdir, options.owner);
    if (result)
        return result;

    if (!has_exit_handler)
        has_exit_handler = atexit(save_at_exit) == 0;
    profiler.is_quiet = options.quiet;
    result = begin_recording(logdir, &options);
    if (result)
        recorder_end(&profiler.link);
    print_message();
    set_phase(result ? IDLE : RUNNING);
    return result;
}

/*
 * Handles a recorder that has died. The capture is written every second, so a new recorder can make
 * a profile from what is there.
 */
static int recover_capture(bool saves)
{
    recorder_end(&profiler.link);
    if (!saves) {
        unlink(profiler.capture);
        *strrchr(profiler.capture, '/') = '\0';
        rmdir(profiler.capture);
        return 0;
    }
    memcpy(profiler.request.orphan, profiler.capture, sizeof(profiler.capture));
    int result = recorder_begin(&profiler.link, &profiler.request, &profiler.reply);

    if (!result) {
        last_result_add_message(
            "stallplane: the recorder ended early, so the profile is incomplete\n");
        store_reply();
    }
    return result;
}

int stallplane_stop(bool save)
{
    int result = 0;

    clear_last_result();
    if (!claim_stop())
        return last_result_fail(ESRCH,
                                "no profiler is running in this process (it was never started, "
                                "or has been stopped)");
    own_environment_clear();
    cupti_session_forget_own();
    if (!recorder_finish(&profiler.link, save, &profiler.reply))
        result = recover_capture(save);
    else if (profiler.reply.errnum)
        result = last_result_fail(profiler.reply.errnum, "%s", profiler.reply.text);
    else
        store_reply();
    recorder_end(&profiler.link);
    channel_end_own();
    print_message();
    set_phase(IDLE);
    return result;
}
