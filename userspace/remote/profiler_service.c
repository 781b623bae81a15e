// SPDX-License-Identifier: BSD-2-Clause
/* The Profile and Terminate methods. A worker process makes each capture. */
#include "remote/profiler_service.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/os/timer.h"
#include "base/units.h"
#include "base/vector.h"
#include "profiler_service.pb-c.h"
#include "remote/capture_worker.h"
#include "remote/grpc_server.h"
#include "remote/profile_reply.h"

#define SHUTDOWN_TIMEOUT_S 10
/*
 * The extra time allowed for a recording to begin and be converted. The server needs this limit of
 * its own because a client may have set no deadline.
 */
#define OVERTIME_NS (300 * SECOND)

struct service {
    struct event_base *base;
    struct grpc_server *server;
    int channel_fd;
    struct remote_limits limits;
    VECTOR(struct capture *) captures;
};

/*
 * A capture exists from the call until its reply has been sent, so max_captures also bounds the
 * replies that are held in memory.
 */
struct capture {
    struct service *service;
    struct grpc_call *call;
    struct profile_request request;
    uint64_t end_ns;     /* roughly when the recording will end */
    struct event *delay; /* a timer that starts the worker */
    struct capture_worker worker;
    struct event *worker_reply;
};

static void stop_worker(struct capture *capture)
{
    if (capture->worker_reply)
        event_free(take(capture->worker_reply));
    capture_worker_deinit(&capture->worker);
}

static void capture_destroy(void *context)
{
    struct capture *capture = context;
    struct service *service = capture->service;
    size_t index = 0;

    while (service->captures.items[index] != capture)
        index++;
    vector_remove(&service->captures, index, 1);
    stop_worker(capture);
    event_free(capture->delay);
    free(capture);
}

static void fail(struct capture *capture, struct error *error)
{
    profile_refuse(capture->call, capture->request.form,
                   error->errnum == EALREADY ? GRPC_ALREADY_EXISTS : GRPC_FAILED_PRECONDITION,
                   error);
}

static void on_worker_reply(evutil_socket_t fd, short what, void *context)
{
    struct capture *capture = context;
    int reply_fd = -1;
    struct error *error;

    if (what & EV_READ)
        error = request_socket_read_reply(fd, &reply_fd);
    else
        error = error_new("the capture has not ended %s after it should have (is a process "
                          "stopped, or the host overloaded?)",
                          format_duration(OVERTIME_NS).text);

    stop_worker(capture);
    if (error)
        fail(capture, error);
    else
        grpc_call_reply(capture->call, reply_fd);
}

static void on_delay_over(evutil_socket_t fd, short what, void *context)
{
    struct capture *capture = context;
    struct service *service = capture->service;
    struct error *error = capture_worker_init(&capture->worker, service->channel_fd,
                                              &capture->request, service->limits.max_bytes);

    if (error) {
        fail(capture, error);
        return;
    }
    capture->worker_reply =
        event_new(service->base, capture->worker.fd, EV_READ, on_worker_reply, capture);
    timer_set(capture->worker_reply, sub_sat(capture->end_ns, monotonic_ns()) + OVERTIME_NS);
}

static void end_early(struct capture *capture)
{
    if (capture->worker.pid) {
        capture_worker_stop_early(&capture->worker);
    } else if (evtimer_pending(capture->delay, NULL)) {
        evtimer_del(capture->delay);
        fail(capture, error_new("the capture was ended before its delay had passed"));
    }
}

static struct error *check_capacity(const struct service *service)
{
    if (service->captures.count < service->limits.max_captures)
        return NULL;
    const struct capture *first = service->captures.items[0];

    vector_for_each (capture, &service->captures)
        if ((*capture)->end_ns < first->end_ns)
            first = *capture;
    return error_new("a capture for a caller at %s is under way, and this server allows %" PRIu64
                     " at a time (try again in %s)",
                     grpc_call_peer(first->call), service->limits.max_captures,
                     format_duration(sub_sat(first->end_ns, monotonic_ns()) + SECOND).text);
}

static void begin_capture(struct service *service, struct grpc_call *call,
                          const struct profile_request *request)
{
    struct capture *capture = allocate(1, sizeof(*capture));

    *capture = (struct capture){
        .service = service,
        .call = call,
        .request = *request,
        .end_ns = monotonic_ns() + request->delay_ns +
                  min_u64(request->capture.duration_ns, service->limits.max_duration_ns),
        .delay = evtimer_new(service->base, on_delay_over, capture),
    };
    vector_push(&service->captures, capture);
    grpc_call_defer(call, capture_destroy, capture);
    timer_set(capture->delay, request->delay_ns);
}

static struct error *check_caller(const struct service *service, const struct grpc_call *call)
{
    const struct remote_limits *limits = &service->limits;

    if (!limits->check_caller)
        return NULL;
    return limits->check_caller(limits->check_context, grpc_call_socket(call));
}

static void handle_profile(struct service *service, struct grpc_call *call,
                           const struct grpc_request *grpc_request)
{
    struct profile_request request;

    if (!profile_request_parse(grpc_request->message, &request)) {
        grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "the message is not a ProfileRequest");
        return;
    }
    struct error *error = check_caller(service, call);

    if (error) {
        profile_refuse(call, request.form, GRPC_PERMISSION_DENIED, error);
        return;
    }
    error = profile_request_check(&request, &service->limits, grpc_request->deadline_ns);
    if (error) {
        profile_refuse(call, request.form, GRPC_INVALID_ARGUMENT, error);
        return;
    }
    error = check_capacity(service);
    if (error) {
        profile_refuse(call, request.form, GRPC_ALREADY_EXISTS, error);
        return;
    }
    begin_capture(service, call, &request);
}

static void handle_terminate(struct service *service, struct grpc_call *call, struct cursor bytes)
{
    AUTO_ERROR struct error *error = check_caller(service, call);

    if (error) {
        grpc_call_fail(call, GRPC_PERMISSION_DENIED, error->message);
        return;
    }
    Profiler__TerminateRequest *request =
        profiler__terminate_request__unpack(NULL, cursor_left(&bytes), bytes.at);

    if (!request) {
        grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "the message is not a TerminateRequest");
        return;
    }
    vector_for_each (capture, &service->captures)
        if (strncmp((*capture)->request.session, request->session_id,
                    sizeof((*capture)->request.session) - 1) == 0)
            end_early(*capture);
    profiler__terminate_request__free_unpacked(request, NULL);
    grpc_call_reply(call, -1);
}

static void on_call(void *service, struct grpc_call *call, const struct grpc_request *request)
{
    if (strcmp(request->method, PROFILE_METHOD) == 0)
        handle_profile(service, call, request);
    else if (strcmp(request->method, TERMINATE_METHOD) == 0)
        handle_terminate(service, call, request->message);
    else
        grpc_call_fail(
            call, GRPC_UNIMPLEMENTED,
            "stallplane serves only Profile and Terminate (leave the worker list empty)");
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct service *service = context;

    vector_for_each (capture, &service->captures)
        end_early(*capture);
    grpc_server_shut_down(service->server);
    event_base_loopexit(service->base, &(struct timeval){.tv_sec = SHUTDOWN_TIMEOUT_S});
}

struct error *profiler_service_run(int listener_fd, int channel_fd,
                                   const struct remote_limits *limits)
{
    struct service service = {
        .base = event_base_new(), .channel_fd = channel_fd, .limits = *limits};

    if (!service.base)
        return error_new("cannot make an event loop (raise the limit on open files, ulimit -n)");
    struct event *sigterm = evsignal_new(service.base, SIGTERM, on_signal, &service);

    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    evsignal_add(sigterm, NULL);
    service.server = grpc_server_create(service.base, listener_fd, on_call, &service);
    event_base_dispatch(service.base);
    grpc_server_destroy(service.server);
    vector_deinit(&service.captures);
    event_free(sigterm);
    event_base_free(service.base);
    return NULL;
}
