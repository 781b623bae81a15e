// SPDX-License-Identifier: BSD-2-Clause
/* Parses and validates a ProfileRequest. */
#include "remote/profile_request.h"

#include <stdio.h>

#include "base/units.h"
#include "profiler_service.pb-c.h"

static enum reply_form form_of(const Profiler__Request *message)
{
    for (size_t i = 0; i < message->n_tools; i++)
        if (strcmp(message->tools[i], CAPTURE_TOOL) == 0)
            return REPLY_AS_CAPTURE;
    return message->emit_xspace ? REPLY_AS_XSPACE : REPLY_AS_TOOL;
}

bool profile_request_parse(struct cursor bytes, struct profile_request *request)
{
    static const Profiler__Options defaults = {.host_tracer_level = 2, .device_tracer_level = 1};
    Profiler__Request *message = profiler__request__unpack(NULL, cursor_left(&bytes), bytes.at);

    if (!message)
        return false;
    const Profiler__Options *options = message->options ?: &defaults;
    const Profiler__Options *levels = options->version ? options : &defaults;
    uint64_t duration_ms = options->duration_ms ?: message->duration_ms;

    *request = (struct profile_request){
        .capture = {.duration_ns = min_u64(duration_ms, UINT64_MAX / MILLISECOND) * MILLISECOND,
                    .host_level = levels->host_tracer_level,
                    .python_level = levels->python_tracer_level,
                    .device_level = levels->device_tracer_level},
        .delay_ns = sub_sat(options->start_timestamp_ns, clock_ns(CLOCK_REALTIME)),
        .form = form_of(message),
    };
    snprintf(request->session, sizeof(request->session), "%s", message->session_id);
    profiler__request__free_unpacked(message, NULL);
    return true;
}

struct error *profile_request_check(const struct profile_request *request,
                                    const struct remote_limits *limits, uint64_t deadline_ns)
{
    uint64_t needed_ns =
        request->delay_ns + min_u64(request->capture.duration_ns, limits->max_duration_ns);
    uint64_t left_ns = sub_sat(deadline_ns, monotonic_ns());

    if (!request->capture.duration_ns)
        return error_new("the duration is 0 (ask for at least 1 ms)");
    if (request->delay_ns > MAX_DELAY_NS)
        return error_new("the capture is to begin in %s, and this server waits for at most %s "
                         "(shorten the delay, or check both machines' clocks)",
                         format_duration(request->delay_ns).text,
                         format_duration(MAX_DELAY_NS).text);
    if (needed_ns >= left_ns)
        return error_new("the delay and the duration come to %s, and the client waits for only %s "
                         "(shorten the delay, or check both machines' clocks)",
                         format_duration(needed_ns).text, format_duration(left_ns).text);
    return NULL;
}
