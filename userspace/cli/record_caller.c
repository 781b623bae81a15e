// SPDX-License-Identifier: BSD-2-Clause
#include "cli/record_caller.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "capture/size_bound.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "collect/collector_client.h"
#include "collect/local_socket.h"
#include "export/terminal.h"

struct recorder {
    struct recorder_request request;
    struct recorder_reply reply;
    FILE *says; /* into the reply */
    int caller_fd;
    struct collector_client collector;
    struct collector_request collection;
    int listener_fd;
    char *logdir;
    char *capture_path;
    int capture_fd;
    uint64_t bound_bytes;
};

static void recorder_destroy(struct recorder *recorder)
{
    collector_client_deinit(&recorder->collector);
    close_indirect(&recorder->caller_fd);
    close_indirect(&recorder->listener_fd);
    close_indirect(&recorder->capture_fd);
    fclose_indirect(&recorder->says);
    free(recorder->logdir);
    free(recorder->capture_path);
    free(recorder);
}

DEFINE_GUARD(struct recorder *, recorder_destroy)

/* Takes the error. Returns whether there was none. */
static bool send_reply(struct recorder *recorder, struct error *outcome)
{
    AUTO_ERROR struct error *error = outcome;
    struct recorder_reply *reply = &recorder->reply;

    fflush(recorder->says);
    reply->text[min_u64((uint64_t)ftell(recorder->says), sizeof(reply->text) - 1)] = '\0';
    if (error)
        snprintf(reply->text, sizeof(reply->text), "%s", error->message);
    /* These two mean something else to the caller. */
    reply->errnum = !error ? 0 : error->errnum == ESRCH || error->errnum == EALREADY ? EIO : error->errnum ?: EINVAL;
    reply->pid = getpid();
    snprintf(reply->capture, sizeof(reply->capture), "%s", recorder->capture_path ?: "");
    socket_send(RECORDER_FD, reply, sizeof(*reply), NULL, 0);
    rewind(recorder->says);
    return !error;
}

static void discard(struct recorder *recorder)
{
    AUTO_FREE char *path = take(recorder->capture_path);

    if (path)
        run_discard(path);
}

static void describe_collection(struct recorder *recorder, pid_t caller)
{
    const struct recorder_request *request = &recorder->request;
    struct collector_request *collection = &recorder->collection;

    collection->level = request->level ?: LEVEL_LIGHT;
    collection->wants_no_probes = !request->level;
    collection->samples_densely = request->samples_densely;
    collection->scope = (struct scope_request){SCOPE_CALLER, 1, {(uint32_t)caller}};
    if (!request->wants_gpu)
        snprintf(collection->no_gpu_reason, sizeof(collection->no_gpu_reason),
                 "device_tracer_level is 0");
}

/* The caller may change directory, and is told a path that it can use wherever it is. */
static char *absolute_logdir(const char *given)
{
    AUTO_FREE char *logdir = run_expand_logdir(given);
    AUTO_FREE char *here = *logdir == '/' ? NULL : get_current_dir_name();
    const char *below = logdir + (starts_with(logdir, "./") ? strlen("./") : 0);

    return here ? format_string("%s/%s", here, below) : take(logdir);
}

static struct error *prepare(struct recorder *recorder)
{
    const struct recorder_request *request = &recorder->request;
    struct collector_request *collection = &recorder->collection;
    pid_t caller = socket_peer(RECORDER_FD).pid;
    char name[SOCKET_NAME_BYTES];
    struct collector_choice choice = {.may_use_daemon = request->level,
                                      .may_use_sudo = request->may_use_sudo && request->level};
    struct error *error = collector_client_init(&recorder->collector, &choice);

    setsid(); /* only now: sudo remembers a password by the terminal's session */
    describe_collection(recorder, caller);
    recorder->caller_fd = (int)syscall(SYS_pidfd_open, caller, 0);
    recorder->logdir = absolute_logdir(request->logdir);
    error = error ?: run_check_path(request->logdir) ?: socket_listen(name, &recorder->listener_fd)
                  ?: random_hex(sizeof(collection->token), collection->token)
                  ?: run_create(recorder->logdir, &recorder->capture_path, &recorder->capture_fd);
    if (error)
        return error;
    recorder->bound_bytes = size_bound_for(recorder->capture_fd);
    collection->max_bytes = size_bound_of_capture(recorder->bound_bytes);
    if (recorder->collector.daemon_refusal)
        print_line(recorder->says, "stallplane: %s", recorder->collector.daemon_refusal->message);
    warn_of_logdir(recorder->logdir, recorder->says);
    snprintf(recorder->reply.agent_address, sizeof(recorder->reply.agent_address), "%s:%.*s", name,
             AGENT_TOKEN_BYTES, collection->token);
    return NULL;
}

static struct error *start_collector(struct recorder *recorder)
{
    struct collector_reply reply;
    struct error *error =
        collector_client_start(&recorder->collector, &recorder->collection, recorder->capture_fd,
                               recorder->listener_fd, recorder->capture_path, &reply);

    if (!error && reply.notice[0])
        print_line(recorder->says, "stallplane: %s", reply.notice);
    return error;
}

/* A forked child may have kept the socket open, so the caller's own end is watched for too. */
static bool caller_is_done_within(const struct recorder *recorder, int timeout_ms)
{
    struct pollfd fds[] = {{RECORDER_FD, POLLIN}, {recorder->caller_fd, POLLIN}};

    return TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), timeout_ms)) != 0;
}

/* Returns whether to save the profile, which a caller that has gone would have wanted. */
static bool await_stop(const struct recorder *recorder)
{
    struct recorder_stop stop;

    caller_is_done_within(recorder, -1);
    return poll(&(struct pollfd){RECORDER_FD, POLLIN}, 1, 0) <= 0 ||
           !socket_receive(RECORDER_FD, &stop, sizeof(stop), NULL, 0) || stop.saves;
}

static struct error *finish(struct recorder *recorder)
{
    struct collector_reply reply;
    bool saves = await_stop(recorder);
    /* The caller says where its work ends, so its last step is whole. */
    AUTO_ERROR struct error *early =
        collector_client_stop(&recorder->collector, true, recorder->capture_path, &reply);

    if (!saves) {
        discard(recorder);
        return NULL;
    }
    if (early)
        print_line(recorder->says, "stallplane: the recording ended early: %s", early->message);
    return run_restore(recorder->logdir, recorder->capture_fd, &recorder->capture_path)
               ?: publish_within(recorder->capture_path, recorder->bound_bytes, recorder->says);
}

/* The caller has gone on, and hears how this went when it stops. */
static struct error *record_after_delay(struct recorder *recorder, uint32_t delay_ms)
{
    struct error *error = NULL;

    if (!caller_is_done_within(recorder, (int)min_u64(delay_ms, INT_MAX))) {
        error = start_collector(recorder);
        if (!error)
            return finish(recorder);
    }
    if (await_stop(recorder) && !error)
        print_line(recorder->says,
                   "stallplane: nothing was recorded: the profiler was stopped "
                   "before its delay of %u ms had passed",
                   delay_ms);
    discard(recorder);
    return error;
}

static struct error *record(struct recorder *recorder)
{
    uint32_t delay_ms = recorder->request.delay_ms;
    struct error *error = prepare(recorder) ?: delay_ms ? NULL : start_collector(recorder);

    if (error) {
        discard(recorder);
        return error;
    }
    send_reply(recorder, NULL);
    return delay_ms ? record_after_delay(recorder, delay_ms) : finish(recorder);
}

static struct error *salvage(struct recorder *recorder)
{
    recorder->capture_path = copy_string(recorder->request.orphan);
    return publish(recorder->capture_path, recorder->says);
}

int record_caller_command(int argc, char **argv)
{
    /* What ends the job must leave us to save its profile. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};

    if (argc != 1 || socket_peer(RECORDER_FD).pid <= 0) {
        complain(error_new("`" RECORDER_COMMAND "` is for stallplane_start to run"));
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
        signal(ignored[i], SIG_IGN);
    closefrom(RECORDER_FD + 1);
    fcntl(RECORDER_FD, F_SETFD, FD_CLOEXEC);
    if (fork() != 0)
        return EXIT_SUCCESS;

    CLEANUP(recorder_destroy_indirect) struct recorder *recorder = allocate(1, sizeof(*recorder));
    struct recorder_request *request = &recorder->request;

    recorder->caller_fd = recorder->listener_fd = recorder->capture_fd = -1;
    recorder->collector.control_fd = -1;
    recorder->says = fmemopen(recorder->reply.text, sizeof(recorder->reply.text), "w");
    if (!recorder->says || !socket_receive(RECORDER_FD, request, sizeof(*request), NULL, 0) ||
        request->protocol != RECORDER_PROTOCOL)
        return EXIT_FAILURE;
    request->logdir[sizeof(request->logdir) - 1] = request->orphan[sizeof(request->orphan) - 1] =
        '\0';
    return !send_reply(recorder, request->orphan[0] ? salvage(recorder) : record(recorder));
}
