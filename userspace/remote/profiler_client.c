// SPDX-License-Identifier: BSD-2-Clause
/* Calls each server's Profile method on a thread of its own, and saves the replies. */
#include "remote/profiler_client.h"

#include <ctype.h>
#include <libgen.h>
#include <pthread.h>

#include "base/files.h"
#include "capture/run_directory.h"
#include "formats/capture.h"
#include "profiler_service.pb-c.h"
#include "remote/grpc_client.h"
#include "remote/profile_request.h"

/* After the capture should have ended, the client waits at least this long for the reply. */
#define MIN_TIMEOUT_NS (60 * SECOND)
#define RETRY_PAUSE_US 500000

/* The work for one server. */
struct profile_call {
    const struct trace_settings *settings;
    struct traced_server *server;
    uint64_t start_realtime_ns; /* 0 means now, whatever the server's clock says */
    char *name;                 /* the base name of this server's files */
    pthread_t thread;
    bool has_thread;
};

static char *file_name_of(const char *address)
{
    char *name = copy_string(address);

    for (char *at = name; *at; at++)
        if (!isalnum((uint8_t)*at) && *at != '.' && *at != '-')
            *at = '_';
    return name;
}

/*
 * Returns a new ProfileRequest. It includes the session's path, because a server that supports
 * neither CAPTURE_TOOL nor emit_xspace writes the file itself.
 */
static uint8_t *pack_request(const struct profile_call *call, size_t *size)
{
    const struct capture_request *capture = &call->settings->capture;
    AUTO_FREE char *root = copy_string(call->settings->session);
    Profiler__Options options = PROFILER__OPTIONS__INIT;
    Profiler__Request request = PROFILER__REQUEST__INIT;

    options.version = 1;
    options.host_tracer_level = capture->host_level;
    options.python_tracer_level = capture->python_level;
    options.device_tracer_level = capture->device_level;
    options.enable_hlo_proto = true;
    options.start_timestamp_ns = call->start_realtime_ns;
    options.duration_ms = request.duration_ms = capture->duration_ns / MILLISECOND;
    request.options = &options;
    request.n_tools = 1;
    request.tools = (char *[]){CAPTURE_TOOL};
    request.session_id = strrchr(call->settings->session, '/') + 1;
    request.repository_root = dirname(root);
    request.host_name = call->name;
    request.emit_xspace = true;
    uint8_t *bytes = allocate(profiler__request__get_packed_size(&request), 1);

    *size = profiler__request__pack(&request, bytes);
    return bytes;
}

static struct error *write_bytes(FILE *out, void *context)
{
    const ProtobufCBinaryData *bytes = context;

    fwrite(bytes->data, 1, bytes->len, out);
    return NULL;
}

/* The server chooses its tools' names, so they are only compared, and never used in a path. */
static ProtobufCBinaryData *find_tool(const Profiler__Response *response, const char *name)
{
    for (size_t i = 0; i < response->n_tool_data; i++)
        if (strcmp(response->tool_data[i]->name, name) == 0 && response->tool_data[i]->data.len)
            return &response->tool_data[i]->data;
    return NULL;
}

static struct error *save(const struct profile_call *call, Profiler__Response *response)
{
    ProtobufCBinaryData *capture = find_tool(response, CAPTURE_TOOL);
    ProtobufCBinaryData *xspace =
        response->xspace.len ? &response->xspace : find_tool(response, XSPACE_TOOL);
    AUTO_FREE char *path = format_string("%s/%s%s", call->settings->session, call->name,
                                         capture ? CAPTURE_SUFFIX : XSPACE_SUFFIX);

    if (capture || xspace) {
        struct error *error = write_file(path, write_bytes, capture ?: xspace);

        call->server->gave_capture = capture && !error;
        return error;
    }
    if (access(path, F_OK) == 0)
        return NULL;
    return error_new("the server sent nothing, and wrote %s on its own machine (copy it from "
                     "there, or use a log directory that both machines share)",
                     path);
}

static struct error *call_once_and_save(const struct profile_call *call, bool *may_retry)
{
    const struct trace_settings *settings = call->settings;
    size_t size;
    AUTO_FREE uint8_t *request = pack_request(call, &size);
    CLEANUP(grpc_client_reply_deinit) struct grpc_client_reply reply = {0};
    uint64_t deadline_ns = monotonic_ns() + settings->delay_ns + settings->capture.duration_ns +
                           max_u64(MIN_TIMEOUT_NS, settings->capture.duration_ns);
    struct error *error =
        grpc_client_call(&(struct grpc_client_request){.address = call->server->address,
                                                       .method = PROFILE_METHOD,
                                                       .message = cursor_over(request, size),
                                                       .deadline_ns = deadline_ns},
                         &reply);

    *may_retry = reply.status == GRPC_UNAVAILABLE || reply.status == GRPC_ALREADY_EXISTS;
    call->server->is_busy = reply.status == GRPC_ALREADY_EXISTS;
    if (error)
        return error;
    Profiler__Response *response =
        profiler__response__unpack(NULL, cursor_left(&reply.message), reply.message.at);

    if (!response)
        return error_new("the answer is not a ProfileResponse (is this the profiler's port?)");
    *may_retry = response->empty_trace;
    if (response->empty_trace)
        error = error_new("the server saw no events (capture for longer, while the job runs)");
    else
        error = save(call, response);
    profiler__response__free_unpacked(response, NULL);
    return error;
}

static void *run_call(void *context)
{
    const struct profile_call *call = context;
    bool may_retry;
    struct error *error = call_once_and_save(call, &may_retry);

    for (uint64_t attempts = 1; error && may_retry && attempts < call->settings->attempts;
         attempts++) {
        error_destroy(error);
        usleep(RETRY_PAUSE_US);
        error = call_once_and_save(call, &may_retry);
    }
    call->server->error = error_context(error, "%s", call->server->address);
    return NULL;
}

void profiler_client_trace(const struct trace_settings *settings, struct traced_server *servers,
                           size_t count)
{
    AUTO_FREE struct profile_call *calls = allocate(count, sizeof(*calls));
    uint64_t start_ns = settings->delay_ns ? clock_ns(CLOCK_REALTIME) + settings->delay_ns : 0;

    for (size_t i = 0; i < count; i++) {
        calls[i] = (struct profile_call){.settings = settings,
                                         .server = &servers[i],
                                         .start_realtime_ns = start_ns,
                                         .name = file_name_of(servers[i].address)};
        int failure = pthread_create(&calls[i].thread, NULL, run_call, &calls[i]);

        calls[i].has_thread = !failure;
        if (failure)
            servers[i].error =
                error_system(failure, "%s: cannot start a thread", servers[i].address);
    }
    for (size_t i = 0; i < count; i++) {
        if (calls[i].has_thread)
            pthread_join(calls[i].thread, NULL);
        free(calls[i].name);
    }
}
