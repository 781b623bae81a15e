// SPDX-License-Identifier: BSD-2-Clause
/*
 * The recorder: the process that stallplane_start spawns to record its caller. It does the work of
 * `record`, and talks to the caller as formats/recorder_protocol.h describes.
 */
#include "cli/hidden_commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/local_socket.h"
#include "base/os/process_watch.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "capture/size_bound.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "cli/summary_process.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/procfs.h"
#include "export/text/terminal.h"
#include "recording/python_hooks.h"

#define CHECK_PERIOD_MS 1000
#define MAX_SIZE_VARIABLE "STALLPLANE_MAX_SIZE"

struct recorder {
    struct recorder_request request;
    struct recorder_reply reply;
    FILE *messages; /* a stream that writes into reply.text */
    pid_t caller;
    struct process_watch caller_watch;
    struct live_recording recording;
    struct collector_request collector_request;
    struct summary_process summary;
    bool may_sample; /* the probes did not load, or are yet to be tried after a delay */
    bool has_sent_last_reply;
};

static void recorder_destroy(struct recorder *recorder)
{
    analysis_cancel(&recorder->summary.process);
    live_recording_deinit(&recorder->recording);
    process_watch_deinit(&recorder->caller_watch);
    fclose_indirect(&recorder->messages);
    free(recorder);
}

DEFINE_GUARD(struct recorder *, recorder_destroy)

static int errno_for_caller(const struct error *error)
{
    if (!error)
        return 0;
    /* stallplane.h reserves these errnos for "not started" and "already started". */
    if (error->errnum == ESRCH || error->errnum == EALREADY)
        return EIO;
    return error->errnum ?: EINVAL;
}

/*
 * Replies to the caller with the error `outcome`, and destroys the error. If `outcome` is NULL,
 * sends the messages so far instead, and returns true.
 */
static bool send_reply(struct recorder *recorder, struct error *outcome)
{
    AUTO_ERROR struct error *error = outcome;
    struct recorder_reply *reply = &recorder->reply;

    fflush(recorder->messages);
    reply->text[min_u64((uint64_t)ftell(recorder->messages), sizeof(reply->text) - 1)] = '\0';
    if (error)
        snprintf(reply->text, sizeof(reply->text), "%s", error->message);
    reply->errnum = errno_for_caller(error);
    reply->pid = getpid();
    snprintf(reply->capture, sizeof(reply->capture), "%s", recorder->recording.capture_path ?: "");
    socket_send(RECORDER_FD, reply, sizeof(*reply), NULL, 0);
    rewind(recorder->messages);
    return !error;
}

static bool send_last_reply(void *context, struct error *outcome)
{
    return send_reply(context, outcome);
}

static void fill_collector_request(struct recorder *recorder)
{
    const struct recorder_request *request = &recorder->request;
    struct collector_request *collector_request = &recorder->collector_request;

    collector_request->level = request->level ?: LEVEL_LIGHT;
    collector_request->wants_no_probes = !request->level;
    collector_request->samples_densely = request->samples_densely;
    collector_request->scope = (struct scope_request){
        .kind = SCOPE_CALLER, .pid_count = 1, .pids = {(uint32_t)recorder->caller}};
    if (!request->wants_gpu)
        snprintf(collector_request->no_gpu_reason, sizeof(collector_request->no_gpu_reason),
                 "device_tracer_level is 0");
}

/* The caller may change its working directory, so the path in the reply must be absolute. */
static char *absolute_logdir(const char *given)
{
    AUTO_FREE char *logdir = run_expand_logdir(given);
    AUTO_FREE char *here = *logdir == '/' ? NULL : get_current_dir_name();
    const char *below = logdir + (starts_with(logdir, "./") ? strlen("./") : 0);

    return here ? format_string("%s/%s", here, below) : take(logdir);
}

static struct error *create_run(struct recorder *recorder, const char *logdir)
{
    const char *max_size = getenv(MAX_SIZE_VARIABLE);
    bool has_max_size = max_size && *max_size;

    if (has_max_size && !parse_max_size(max_size, &recorder->collector_request.max_bytes))
        return error_new(MAX_SIZE_VARIABLE " is '%s' (write 500M or 2G, at least 64K, or none)",
                         max_size);
    return live_recording_create_run(&recorder->recording, logdir, !has_max_size);
}

static struct error *prepare(struct recorder *recorder)
{
    const struct recorder_request *request = &recorder->request;
    struct live_recording *recording = &recorder->recording;
    struct collector_choice choice = {.may_use_daemon = request->level,
                                      .may_use_sudo = request->may_use_sudo && request->level};
    struct error *error = live_recording_init(recording, &choice);

    /* This must follow any use of sudo, which caches the password per terminal session. */
    setsid();
    fill_collector_request(recorder);
    process_watch_init(&recorder->caller_watch, (uint32_t)recorder->caller);
    AUTO_FREE char *logdir = absolute_logdir(request->logdir);

    if (!error)
        error = run_check_path(request->logdir);
    if (!error)
        error = create_run(recorder, logdir);
    if (error)
        return error;
    if (recording->collector.daemon_refusal)
        print_line(recorder->messages, "stallplane: %s",
                   recording->collector.daemon_refusal->message);
    warn_of_logdir(logdir, recorder->messages);
    memcpy(recorder->reply.agent_address, recording->agent_address, AGENT_ADDRESS_BYTES);
    return NULL;
}

static struct error *start_collector(struct recorder *recorder)
{
    struct collector_reply reply;
    struct error *error =
        live_recording_start(&recorder->recording, &recorder->collector_request, &reply);

    recorder->may_sample = !error && reply.is_sampled;
    if (!error && reply.notice[0])
        print_line(recorder->messages, "stallplane: %s", reply.notice);
    return error;
}

/*
 * Whether the caller asks to stop, or exits, within the timeout. Watches the process too, because a
 * child that it forked may keep the socket open.
 */
static bool caller_is_done_within(const struct recorder *recorder, int timeout_ms)
{
    struct pollfd link = {.fd = RECORDER_FD, .events = POLLIN};

    return process_watch_poll(&recorder->caller_watch, &link, 1, timeout_ms);
}

/*
 * Waits for the caller to ask to stop, or to exit. Returns whether to save the profile, which is
 * true unless the caller asked to discard it.
 */
static bool await_stop(const struct recorder *recorder)
{
    struct recorder_stop stop;

    caller_is_done_within(recorder, -1);
    return poll(&(struct pollfd){.fd = RECORDER_FD, .events = POLLIN}, 1, 0) <= 0 ||
           !socket_receive(RECORDER_FD, &stop, sizeof(stop), NULL, 0) || stop.saves;
}

/* Returns NULL when the caller is done, or the reason to stop earlier. */
static struct error *watch_recording(struct recorder *recorder)
{
    while (!caller_is_done_within(recorder, CHECK_PERIOD_MS)) {
        if (live_recording_is_low_on_disk(&recorder->recording))
            return error_new("disk space is running low (record elsewhere)");
        summary_process_start_if_long(&recorder->summary);
    }
    return NULL;
}

static struct error *record_until_stopped(struct recorder *recorder)
{
    struct collector_reply reply;
    AUTO_ERROR struct error *reason = watch_recording(recorder);
    /* If the caller ended the recording, its work has ended too, so its last step is complete. */
    AUTO_ERROR struct error *failure = live_recording_stop(&recorder->recording, !reason, &reply);
    const struct error *early_end = failure ? failure : reason;

    if (!await_stop(recorder)) {
        live_recording_discard(&recorder->recording);
        return NULL;
    }
    if (early_end) {
        /*
         * A summary process that has already forked would not have the message below in its reply.
         */
        analysis_cancel(&recorder->summary.process);
        print_line(recorder->messages, "stallplane: the recording ended early: %s",
                   early_end->message);
    }
    enum analysis_outcome outcome = summary_process_finish(&recorder->summary, NULL, -1);
    struct error *error = summary_process_error(&recorder->summary, outcome);

    /* If there was no error, send_last_reply has run, usually in the summary process. */
    recorder->has_sent_last_reply = !error;
    return error;
}

/*
 * The caller has already had a reply, so an error from here reaches it only when it stops the
 * profiler.
 */
static struct error *record_after_delay(struct recorder *recorder, uint32_t delay_ms)
{
    struct error *error = NULL;

    if (!caller_is_done_within(recorder, (int)min_u64(delay_ms, INT_MAX))) {
        error = start_collector(recorder);
        if (!error)
            return record_until_stopped(recorder);
    }
    if (await_stop(recorder) && !error)
        print_line(recorder->messages,
                   "stallplane: nothing was recorded: the profiler was stopped "
                   "before its delay of %u ms had passed",
                   delay_ms);
    live_recording_discard(&recorder->recording);
    return error;
}

static void ask_for_help_with_sampling(struct recorder *recorder)
{
    struct recorder_reply *reply = &recorder->reply;

    reply->wants_hooks = recorder->may_sample && python_hooks_are_allowed();
    reply->needs_permit = recorder->may_sample && yama_ptrace_scope() == 1;
    AUTO_CLOSE int memory_fd =
        reply->needs_permit ? process_open_memory((uint32_t)recorder->caller) : -1;

    reply->has_permit = memory_fd >= 0;
}

static struct error *record(struct recorder *recorder)
{
    uint32_t delay_ms = recorder->request.delay_ms;
    struct error *error = prepare(recorder);

    recorder->may_sample = recorder->request.level != 0;
    if (!error && !delay_ms)
        error = start_collector(recorder);
    if (error) {
        live_recording_discard(&recorder->recording);
        return error;
    }
    ask_for_help_with_sampling(recorder);
    send_reply(recorder, NULL);
    return delay_ms ? record_after_delay(recorder, delay_ms) : record_until_stopped(recorder);
}

/* Publishes a capture whose own recorder died. */
static struct error *publish_orphan(struct recorder *recorder)
{
    recorder->recording.capture_path = copy_string(recorder->request.orphan);
    return publish(recorder->recording.capture_path, recorder->messages);
}

int recorder_command(int argc, char **argv)
{
    pid_t caller = socket_spawner(RECORDER_FD);

    if (argc != 1 || caller <= 0) {
        complain(error_new("`" RECORDER_COMMAND "` is for stallplane_start to run"));
        return EXIT_USAGE;
    }
    ignore_job_signals(); /* so that the profile is saved when a signal ends the job */
    closefrom(RECORDER_FD + 1);
    fcntl(RECORDER_FD, F_SETFD, FD_CLOEXEC);
    if (complain(go_into_background()))
        return EXIT_FAILURE;

    CLEANUP(recorder_destroy_indirect) struct recorder *recorder = allocate(1, sizeof(*recorder));
    struct recorder_request *request = &recorder->request;

    recorder->caller = caller;
    recorder->caller_watch = NO_PROCESS_WATCH;
    recorder->recording = (struct live_recording)NO_LIVE_RECORDING;
    recorder->messages = fmemopen(recorder->reply.text, sizeof(recorder->reply.text), "w");
    if (!recorder->messages || !socket_receive(RECORDER_FD, request, sizeof(*request), NULL, 0) ||
        request->protocol != RECORDER_PROTOCOL)
        return EXIT_FAILURE;
    request->logdir[sizeof(request->logdir) - 1] = '\0';
    request->orphan[sizeof(request->orphan) - 1] = '\0';
    recorder->summary = (struct summary_process){
        .recording = &recorder->recording,
        .out = recorder->messages,
        .on_published = send_last_reply,
        .context = recorder,
    };
    struct error *error = request->orphan[0] ? publish_orphan(recorder) : record(recorder);

    if (recorder->has_sent_last_reply)
        return EXIT_SUCCESS;
    return send_reply(recorder, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}
