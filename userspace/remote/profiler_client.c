// SPDX-License-Identifier: BSD-2-Clause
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

#define LEAST_TIMEOUT_NS (60 * SECOND) /* after the capture should have ended */
#define RETRY_PAUSE_US 500000

struct errand {
    const struct trace_settings *settings;
    struct traced_server *server;
    uint64_t start_realtime_ns; /* 0 for at once, whatever the server's clock says */
    char *name;                 /* of its files */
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

/* A server that knows neither our tool nor emit_xspace writes the file itself. */
static uint8_t *pack_request(const struct errand *errand, size_t *size)
{
    const struct capture_request *capture = &errand->settings->capture;
    AUTO_FREE char *root = copy_string(errand->settings->session);
    Profiler__Options options = PROFILER__OPTIONS__INIT;
    Profiler__Request request = PROFILER__REQUEST__INIT;

    options.version = 1;
    options.host_tracer_level = capture->host_level;
    options.python_tracer_level = capture->python_level;
    options.device_tracer_level = capture->device_level;
    options.enable_hlo_proto = true;
    options.start_timestamp_ns = errand->start_realtime_ns;
    options.duration_ms = request.duration_ms = capture->duration_ns / MILLISECOND;
    request.options = &options;
    request.n_tools = 1;
    request.tools = (char *[]){CAPTURE_TOOL};
    request.session_id = strrchr(errand->settings->session, '/') + 1;
    request.repository_root = dirname(root);
    request.host_name = errand->name;
    request.emit_xspace = true;
    uint8_t *bytes = allocate(profiler__request__get_packed_size(&request), 1);

    *size = profiler__request__pack(&request, bytes);
    return bytes;
}

static struct error *produce(FILE *out, void *context)
{
    const ProtobufCBinaryData *bytes = context;

    fwrite(bytes->data, 1, bytes->len, out);
    return NULL;
}

/* A tool's name is the server's word, so it never becomes part of a path. */
static ProtobufCBinaryData *find_tool(const Profiler__Response *response, const char *name)
{
    for (size_t i = 0; i < response->n_tool_data; i++)
        if (strcmp(response->tool_data[i]->name, name) == 0 && response->tool_data[i]->data.len)
            return &response->tool_data[i]->data;
    return NULL;
}

static struct error *save(const struct errand *errand, Profiler__Response *response)
{
    ProtobufCBinaryData *capture = find_tool(response, CAPTURE_TOOL);
    ProtobufCBinaryData *xspace =
        response->xspace.len ? &response->xspace : find_tool(response, XSPACE_TOOL);
    AUTO_FREE char *path = format_string("%s/%s%s", errand->settings->session, errand->name,
                                         capture ? CAPTURE_SUFFIX : XSPACE_SUFFIX);

    if (capture || xspace) {
        struct error *error = write_file(path, produce, capture ?: xspace);

        errand->server->gave_capture = capture && !error;
        return error;
    }
    return access(path, F_OK) == 0
               ? NULL
               : error_new("the server sent nothing, and wrote %s on its own machine (copy it from "
                           "there, or use a log directory that both machines share)",
                           path);
}

static struct error *attempt(const struct errand *errand, bool *may_retry)
{
    const struct trace_settings *settings = errand->settings;
    size_t size;
    AUTO_FREE uint8_t *request = pack_request(errand, &size);
    CLEANUP(grpc_client_reply_deinit) struct grpc_client_reply answer = {0};
    uint64_t deadline_ns = monotonic_ns() + settings->delay_ns + settings->capture.duration_ns +
                           max_u64(LEAST_TIMEOUT_NS, settings->capture.duration_ns);
    struct error *error =
        grpc_client_call(&(struct grpc_client_request){errand->server->address, PROFILE_METHOD,
                                                       cursor_over(request, size), deadline_ns},
                         &answer);

    *may_retry = answer.status == GRPC_UNAVAILABLE || answer.status == GRPC_ALREADY_EXISTS;
    errand->server->is_busy = answer.status == GRPC_ALREADY_EXISTS;
    if (error)
        return error;
    Profiler__Response *response =
        profiler__response__unpack(NULL, cursor_left(&answer.message), answer.message.at);

    if (!response)
        return error_new("the answer is not a ProfileResponse (is this the profiler's port?)");
    *may_retry = response->empty_trace;
    error = response->empty_trace
                ? error_new("the server saw no events (capture for longer, while the job runs)")
                : save(errand, response);
    profiler__response__free_unpacked(response, NULL);
    return error;
}

static void *run_errand(void *context)
{
    const struct errand *errand = context;
    bool may_retry;
    struct error *error = attempt(errand, &may_retry);

    for (uint64_t made = 1; error && may_retry && made < errand->settings->attempts; made++) {
        error_destroy(error);
        usleep(RETRY_PAUSE_US);
        error = attempt(errand, &may_retry);
    }
    errand->server->error = error_context(error, "%s", errand->server->address);
    return NULL;
}

void profiler_client_trace(const struct trace_settings *settings, struct traced_server *servers,
                           size_t count)
{
    AUTO_FREE struct errand *errands = allocate(count, sizeof(*errands));
    uint64_t start_ns = settings->delay_ns ? clock_ns(CLOCK_REALTIME) + settings->delay_ns : 0;

    for (size_t i = 0; i < count; i++) {
        errands[i] =
            (struct errand){settings, &servers[i], start_ns, file_name_of(servers[i].address)};
        int failure = pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]);

        errands[i].has_thread = !failure;
        if (failure)
            servers[i].error =
                error_system(failure, "%s: cannot start a thread", servers[i].address);
    }
    for (size_t i = 0; i < count; i++) {
        if (errands[i].has_thread)
            pthread_join(errands[i].thread, NULL);
        free(errands[i].name);
    }
}
