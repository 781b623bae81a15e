// SPDX-License-Identifier: BSD-2-Clause
/* Accepts connections on the control socket, applies the limits, and handles each request. */
#include "daemon/serve/control.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/vector.h"
#include "collect/proc/cgroup_limits.h"
#include "collect/proc/procfs.h"
#include "daemon/core/log.h"
#include "daemon/serve/control_request.h"
#include "daemon/serve/control_socket.h"

/*
 * Limits on connections that have not sent their request yet. Clients send it as soon as they
 * connect, so only a faulty client reaches these limits.
 */
#define MAX_WAITING 128
#define MAX_WAITING_PER_USER 32
#define IDLE_TIMEOUT_S 2

/*
 * The memory that a collector is assumed to need, and the memory reserved for the daemon. A
 * collector that is younger than STARTING_NS is assumed to use RECORDING_BYTES, since the cgroup's
 * memory usage may not include it yet.
 */
#define RECORDING_BYTES (UINT64_C(64) << 20)
#define RESERVE_BYTES (UINT64_C(128) << 20)
#define STARTING_NS (5 * SECOND)

/*
 * This is small, so that each connection's request is read before make_room drops the connection
 * for later ones.
 */
#define ACCEPTS_PER_TURN 8
#define LOG_LINES_PER_PERIOD 10
#define LOG_PERIOD_NS (60 * SECOND)
#define CLOSE_TIMEOUT_US 1000

struct control_call {
    struct control *control; /* NULL once the call is no longer waiting for its request */
    struct event *event;
    struct peer client;
    int fd;
    int capture_fd;
};

struct recording {
    struct control *control;
    struct child *collector;
    uid_t user;
    uint64_t started_ns;
};

struct log_limit {
    uint64_t period_end_ns;
    uint64_t lines; /* the messages in this period, including those not logged */
};

struct control {
    struct event_base *base;
    struct children *children;
    const struct control_settings *settings;
    snapshot_handler *on_snapshot;
    void *context;
    struct control_socket socket;
    struct event *listening;
    struct event *resuming;                /* a timer that resumes accepting after an error */
    VECTOR(struct control_call *) waiting; /* calls with no request yet, oldest first */
    VECTOR(struct recording *) recordings;
    struct log_limit refusals, grants; /* separate, so a flood of refusals hides no grant */
};

static bool may_log(struct log_limit *limit, const char *what)
{
    uint64_t now_ns = monotonic_ns();

    if (now_ns >= limit->period_end_ns) {
        if (limit->lines > LOG_LINES_PER_PERIOD)
            log_line(LOG_NOTICE, "%" PRIu64 " %s were not logged",
                     limit->lines - LOG_LINES_PER_PERIOD, what);
        *limit = (struct log_limit){.period_end_ns = now_ns + LOG_PERIOD_NS};
    }
    if (++limit->lines == LOG_LINES_PER_PERIOD + 1)
        log_line(LOG_NOTICE, "further %s go unlogged for up to a minute", what);
    return limit->lines <= LOG_LINES_PER_PERIOD;
}

static void do_nothing(int signal_number)
{
}

/*
 * Closing a connection also closes any descriptors that were sent on it. If one is a socket with
 * SO_LINGER, close() blocks for as long as the sender chose. So interrupt close() with a timer.
 */
static void close_promptly(int fd)
{
    struct timeval limit = {.tv_usec = CLOSE_TIMEOUT_US};
    struct sigaction previous;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, &previous);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval = limit, .it_value = limit}, NULL);
    close(fd);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, &previous, NULL);
}

static void stop_waiting(struct control_call *call)
{
    struct control *control = take(call->control);

    for (size_t i = 0; control && i < control->waiting.count; i++)
        if (control->waiting.items[i] == call)
            vector_remove(&control->waiting, i, 1);
    if (call->event)
        event_free(take(call->event));
}

void control_send_reply(struct control_call *call, struct error *error)
{
    struct control_reply reply = {0};

    if (error)
        snprintf(reply.refusal, sizeof(reply.refusal), "%s", error->message);
    error_destroy(error);
    stop_waiting(call);
    close_indirect(&call->capture_fd);
    socket_send(call->fd, &reply, sizeof(reply), NULL, 0);
    close_promptly(call->fd);
    free(call);
}

static void refuse(struct control_call *call, struct error *error)
{
    if (error->errnum != ECONNRESET && may_log(&call->control->refusals, "refusals"))
        log_line(LOG_NOTICE, "refused user %u (process %d): %s", call->client.uid, call->client.pid,
                 error->message);
    control_send_reply(call, error);
}

/*
 * Memory is checked before each recording because, under Kubernetes, running out of memory kills
 * the daemon and every recording.
 */
static bool has_memory_for_recording(const struct control *control)
{
    uint64_t wanted_bytes = RESERVE_BYTES + RECORDING_BYTES;

    vector_for_each (recording, &control->recordings)
        if (monotonic_ns() - (*recording)->started_ns < STARTING_NS)
            wanted_bytes += RECORDING_BYTES;
    return memory_headroom_bytes() >= wanted_bytes;
}

static struct error *check_may_record(const struct control *control, struct peer client)
{
    const struct control_settings *settings = control->settings;
    uint64_t count_for_user = 0;

    vector_for_each (recording, &control->recordings)
        if ((*recording)->user == client.uid)
            count_for_user++;
    if (!settings->max_recordings)
        return error_new("recording through the daemon is turned off (an administrator can set "
                         "max_recordings in [users])");
    /*
     * A client in another PID namespace is refused: it and the collector would take the pids in the
     * request and in the capture to mean different processes.
     */
    if (client.pid <= 0 || !process_shares_pid_namespace((uint32_t)client.pid))
        return error_new("it records only for processes in its own PID namespace (record from "
                         "there, with --pid)");
    if (client.uid == 0)
        return NULL;
    if (count_for_user >= settings->max_recordings_per_user)
        return error_new("you have as many recordings as it allows one user, %" PRIu64
                         " (let one end first)",
                         settings->max_recordings_per_user);
    if (control->recordings.count >= settings->max_recordings)
        return error_new("it is making as many recordings as it allows, %" PRIu64 " (try later)",
                         settings->max_recordings);
    if (!has_memory_for_recording(control))
        return error_new("its memory limit has no room for another recording (try later, or have "
                         "an administrator raise it)");
    return NULL;
}

static void forget_recording(void *context, int status)
{
    struct recording *recording = context;
    struct control *control = recording->control;

    for (size_t i = 0; i < control->recordings.count; i++)
        if (control->recordings.items[i] == recording)
            vector_remove(&control->recordings, i, 1);
    free(recording);
}

/*
 * The collector gets the client's own connection, so that the collector can ask the kernel who the
 * client is.
 */
static struct error *start_collector(struct control *control, const struct control_call *call)
{
    AUTO_FREE struct recording *recording = allocate(1, sizeof(*recording));
    struct child_settings collector = {
        .arguments = (const char *[]){"collect", "--inherited", NULL},
        .fds = {call->fd},
        .fd_count = 1,
        .outlives_daemon = true,
        .is_for_user_request = true,
        .on_exit = forget_recording,
        .context = recording,
    };

    *recording = (struct recording){
        .control = control, .user = call->client.uid, .started_ns = monotonic_ns()};
    struct error *error = child_start(control->children, &collector, &recording->collector);

    if (error)
        return error;
    vector_push(&control->recordings, take(recording));
    if (may_log(&control->grants, "recordings"))
        log_line(LOG_INFO, "recording for user %u (process %d)", call->client.uid,
                 call->client.pid);
    return NULL;
}

static void handle_request(evutil_socket_t fd, short what, void *context)
{
    struct control_call *call = context;
    struct control *control = call->control;
    struct control_request request = {0};
    struct error *error =
        what & EV_READ ? control_request_receive(fd, call->client, &request, &call->capture_fd)
                       : error_new("no request came in %d s", IDLE_TIMEOUT_S);

    if (!error && request.verb != CONTROL_SNAPSHOT)
        error = check_may_record(control, call->client);
    if (!error && request.verb == CONTROL_COLLECTOR)
        error = start_collector(control, call);
    if (error) {
        refuse(call, error);
    } else if (request.verb == CONTROL_SNAPSHOT) {
        stop_waiting(call);
        control->on_snapshot(control->context, call, call->capture_fd, request.last_ns);
    } else {
        control_send_reply(call, NULL);
    }
}

/*
 * If the user or the daemon has too many waiting connections, refuses the oldest. The new one is
 * never refused, so holding connections open shuts nobody out.
 */
static void make_room(struct control *control, uid_t user)
{
    struct control_call *oldest = NULL;
    size_t count_for_user = 0;

    vector_for_each (call, &control->waiting) {
        if ((*call)->client.uid != user)
            continue;
        if (!oldest)
            oldest = *call;
        count_for_user++;
    }
    if (count_for_user < MAX_WAITING_PER_USER)
        oldest = control->waiting.count < MAX_WAITING ? NULL : control->waiting.items[0];
    if (oldest)
        refuse(oldest, error_new("there are too many connections"));
}

static void add_call(struct control *control, int fd)
{
    struct control_call *call = allocate(1, sizeof(*call));

    *call = (struct control_call){
        .control = control, .client = socket_peer(fd), .fd = fd, .capture_fd = -1};
    call->event = event_new(control->base, fd, EV_READ, handle_request, call);
    make_room(control, call->client.uid);
    vector_push(&control->waiting, call);
    event_add(call->event, &(struct timeval){.tv_sec = IDLE_TIMEOUT_S});
}

static void resume_accepting(evutil_socket_t fd, short what, void *context)
{
    struct control *control = context;

    event_add(control->listening, NULL);
}

/*
 * Connections are blocking, because a collector needs that. The daemon still never blocks: it reads
 * only what has arrived, and sends only one reply.
 */
static void accept_calls(evutil_socket_t listener_fd, short what, void *context)
{
    struct control *control = context;

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);

        if (fd < 0 && errno != EAGAIN) {
            AUTO_ERROR struct error *error = error_system(errno, "cannot accept a connection");

            if (may_log(&control->refusals, "refusals"))
                log_line(LOG_WARNING, "%s", error->message);
            /* The listener stays readable, so the event loop would otherwise spin. */
            event_del(control->listening);
            event_add(control->resuming, &(struct timeval){.tv_sec = 1});
        }
        if (fd < 0)
            return;
        add_call(control, fd);
    }
}

struct error *control_create(struct event_base *base, struct children *children,
                             const struct control_settings *settings, snapshot_handler *on_snapshot,
                             void *context, struct control **out)
{
    AUTO_FREE struct control *control = allocate(1, sizeof(*control));

    *control = (struct control){.base = base,
                                .children = children,
                                .settings = settings,
                                .on_snapshot = on_snapshot,
                                .context = context};
    struct error *error = control_socket_init(&control->socket, settings->socket);

    if (error)
        return error;
    control->listening =
        event_new(base, control->socket.fd, EV_READ | EV_PERSIST, accept_calls, control);
    control->resuming = evtimer_new(base, resume_accepting, control);
    event_add(control->listening, NULL);
    control_apply_group(control);
    *out = take(control);
    return NULL;
}

void control_apply_group(struct control *control)
{
    log_error(LOG_WARNING,
              error_context(control_socket_share(&control->socket, control->settings->group),
                            "only root can use the socket %s", control->socket.path));
}

/* Recordings continue: each has its own collector, which no longer needs the daemon. */
void control_destroy(struct control *control)
{
    while (control->waiting.count)
        control_send_reply(*vector_last(&control->waiting), error_new("the daemon is stopping"));
    vector_for_each (recording, &control->recordings) {
        child_release((*recording)->collector, 0);
        free(*recording);
    }
    vector_deinit(&control->waiting);
    vector_deinit(&control->recordings);
    event_free(control->listening);
    event_free(control->resuming);
    control_socket_deinit(&control->socket);
    free(control);
}
