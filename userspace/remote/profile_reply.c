// SPDX-License-Identifier: BSD-2-Clause
/* Wraps a capture, its XSpace or a refusal in a ProfileResponse. */
#include "remote/profile_reply.h"

#include <errno.h>
#include <sys/mman.h>

#include "analyze/summary/summarize.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/run_directory.h"
#include "export/proto_stream.h"
#include "export/xspace/xspace.h"
#include "profiler_service.pb-c.h"
#include "xplane.pb-c.h"

/*
 * Few XSpace events are smaller than this, so a reply holds at most about max_bytes /
 * MIN_EVENT_BYTES of them.
 */
#define MIN_EVENT_BYTES 16
#define MIN_EVENTS 100

struct conversion {
    struct capture_reader *reader;
    struct summary summary;
    uint64_t max_events;
};

static void conversion_deinit(struct conversion *conversion)
{
    summary_deinit(&conversion->summary);
    capture_close_indirect(&conversion->reader);
}

/*
 * Writes a response whose tool_data holds the output of `produce`. If `tool` is NULL, that output
 * goes into the field `xspace` instead.
 */
static struct error *put_response(FILE *out, const char *tool, file_producer *produce,
                                  void *context)
{
    CLEANUP(proto_stream_deinit) struct proto_stream stream = {.out = out};
    Profiler__ToolData entry = PROFILER__TOOL_DATA__INIT;
    off_t outer =
        proto_open(&stream, &profiler__response__descriptor, tool ? "tool_data" : "xspace");
    off_t inner = 0;

    if (tool) {
        entry.name = (char *)tool;
        proto_put(&stream, &entry.base);
        inner = proto_open(&stream, &profiler__tool_data__descriptor, "data");
    }
    struct error *error = produce(out, context);

    if (tool)
        proto_close(&stream, inner);
    proto_close(&stream, outer);
    if (!error && (fflush(out) != 0 || ferror(out) || stream.failure))
        error = error_system(stream.failure ?: errno, "cannot write the reply");
    return error;
}

static const char *xspace_tool(enum reply_form form)
{
    return form == REPLY_AS_XSPACE ? NULL : XSPACE_TOOL;
}

static struct error *produce_capture(FILE *out, void *capture_fd)
{
    char bytes[64 << 10];
    ssize_t size;

    for (off_t at = 0; (size = pread(*(int *)capture_fd, bytes, sizeof(bytes), at)) > 0; at += size)
        fwrite(bytes, 1, (size_t)size, out);
    return size < 0 ? error_system(errno, "cannot read the capture") : NULL;
}

static struct error *produce_xspace(FILE *out, void *context)
{
    struct conversion *conversion = context;
    AUTO_FREE char *omission = NULL;

    return xspace_save(&conversion->summary, conversion->reader, conversion->max_events, NULL, "-",
                       &omission);
}

static struct error *truncate_stdout(void)
{
    rewind(stdout);
    return ftruncate(STDOUT_FILENO, 0) < 0 ? error_system(errno, "cannot write the reply") : NULL;
}

static uint64_t written_bytes(void)
{
    return (uint64_t)ftello(stdout);
}

/* An event's size depends on its names and stacks, so lower max_events until the reply fits. */
static struct error *put_xspace(int capture_fd, enum reply_form form, uint64_t max_bytes)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", capture_fd);
    CLEANUP(conversion_deinit)
    struct conversion conversion = {.max_events =
                                        min_u64(XSPACE_EVENT_BUDGET, max_bytes / MIN_EVENT_BYTES)};
    struct error *error = capture_open(path, &conversion.reader);

    if (!error)
        error = summary_init(&conversion.summary, conversion.reader, (struct summary_options){0});
    while (!error && conversion.max_events >= MIN_EVENTS) {
        error = truncate_stdout();
        if (!error)
            error = put_response(stdout, xspace_tool(form), produce_xspace, &conversion);
        if (written_bytes() <= max_bytes)
            return error;
        conversion.max_events = conversion.max_events * max_bytes / written_bytes() * 3 / 4;
    }
    if (error)
        return error;
    return error_new("even with its timeline left out, the profile is over this server's "
                     "limit of %s (capture for less time, or raise max_size in [grpc])",
                     format_size(max_bytes).text);
}

struct error *profile_reply_from_capture(int capture_fd, enum reply_form form, uint64_t max_bytes,
                                         int *reply_fd)
{
    AUTO_CLOSE int fd = memfd_create("reply", MFD_CLOEXEC);
    struct error *error = NULL;

    if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
        return error_system(errno, "cannot make a file in memory");
    if (form == REPLY_AS_CAPTURE) {
        error = truncate_stdout();
        if (!error)
            error = put_response(stdout, CAPTURE_TOOL, produce_capture, &capture_fd);
    }
    if (!error && (form != REPLY_AS_CAPTURE || written_bytes() > max_bytes))
        error = put_xspace(capture_fd, form, max_bytes);
    if (!error)
        *reply_fd = take_fd(&fd);
    return error;
}

static struct error *produce_refusal(FILE *out, void *reason)
{
    CLEANUP(proto_stream_deinit) struct proto_stream stream = {.out = out};
    AUTO_FREE char *sentence = format_string("stallplane recorded nothing: %s", (char *)reason);
    AUTO_FREE char *valid = text_as_utf8(sentence), *host = run_host_name();
    Xplane__Space space = XPLANE__SPACE__INIT;
    Xplane__Plane plane = XPLANE__PLANE__INIT, *planes = &plane;

    plane.name = "/host:CPU";
    space.n_planes = space.n_errors = space.n_hostnames = 1;
    space.planes = &planes;
    space.errors = &valid;
    space.hostnames = &host;
    proto_put(&stream, &space.base);
    return NULL;
}

/* Returns a new memfd that holds the response, or -1. */
static int write_refusal(enum reply_form form, char *reason)
{
    AUTO_CLOSE int fd = memfd_create("reply", MFD_CLOEXEC);
    int copy_fd = fd < 0 ? -1 : dup(fd);
    AUTO_FCLOSE FILE *out = copy_fd < 0 ? NULL : fdopen(copy_fd, "w");

    if (!out)
        return -1;
    AUTO_ERROR struct error *error = put_response(out, xspace_tool(form), produce_refusal, reason);

    return error ? -1 : take_fd(&fd);
}

void profile_refuse(struct grpc_call *call, enum reply_form form, enum grpc_status status,
                    struct error *error)
{
    int fd = form == REPLY_AS_CAPTURE ? -1 : write_refusal(form, error->message);

    if (fd >= 0)
        grpc_call_reply(call, fd);
    else
        grpc_call_fail(call, status, error->message);
    error_destroy(error);
}
