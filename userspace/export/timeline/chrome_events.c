// SPDX-License-Identifier: BSD-2-Clause
/* Writes Chrome trace events as JSON, without building them in memory. */
#include "export/timeline/chrome_events.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

/*
 * Escapes as little as possible, because Perfetto 52 decodes escapes only in strings that contain a
 * quote. A backslash that ends the text is written as a Unicode escape, because Perfetto rejects a
 * whole file if one string ends in two backslashes.
 */
void chrome_put_text(struct chrome_stream *stream, const char *text)
{
    AUTO_FREE char *valid = text_as_utf8(text);

    putc_unlocked('"', stream->out);
    for (const uint8_t *at = (const uint8_t *)valid; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] < 0xa0;

        if (*at < ' ' || is_c1_control || (*at == '\\' && !at[1]))
            fprintf(stream->out, "\\u%04x", is_c1_control ? *++at : *at);
        else if (*at == '"' || *at == '\\')
            fprintf(stream->out, "\\%c", *at);
        else
            putc_unlocked(*at, stream->out);
    }
    putc_unlocked('"', stream->out);
}

/* Writes microseconds. Callers subtract origin_ns, since a double would round a raw clock value. */
static void put_time(struct chrome_stream *stream, const char *key, uint64_t time_ns)
{
    fprintf(stream->out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, time_ns / MICROSECOND,
            time_ns % MICROSECOND);
}

static void open_event(struct chrome_stream *stream, char phase, struct chrome_track track,
                       const char *name)
{
    fprintf(stream->out,
            "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"name\":", stream->has_events ? "," : "",
            phase, track.pid, track.tid);
    chrome_put_text(stream, name);
    stream->has_events = true;
    stream->has_arguments = false;
}

void chrome_open_slice(struct chrome_stream *stream, struct chrome_track track,
                       const char *category, const char *name, struct period period)
{
    period.start_ns = max_u64(period.start_ns, stream->origin_ns);
    open_event(stream, 'X', track, name);
    fprintf(stream->out, ",\"cat\":\"%s\"", category);
    put_time(stream, "ts", period.start_ns - stream->origin_ns);
    put_time(stream, "dur", period_length(period));
}

void chrome_open_counter(struct chrome_stream *stream, uint32_t pid, const char *name,
                         uint64_t time_ns)
{
    open_event(stream, 'C', (struct chrome_track){.pid = pid, .tid = pid}, name);
    put_time(stream, "ts", sub_sat(time_ns, stream->origin_ns));
}

static void put_key(struct chrome_stream *stream, const char *key)
{
    fprintf(stream->out, ",%s\"%s\":", stream->has_arguments ? "" : "\"args\":{", key);
    stream->has_arguments = true;
}

void chrome_add_number(struct chrome_stream *stream, const char *key, int64_t number)
{
    put_key(stream, key);
    fprintf(stream->out, "%" PRId64, number);
}

void chrome_add_text(struct chrome_stream *stream, const char *key, const char *text)
{
    put_key(stream, key);
    chrome_put_text(stream, text);
}

void chrome_add_lines(struct chrome_stream *stream, const char *key, const char *text)
{
    AUTO_FREE char *copy = copy_string(text);

    put_key(stream, key);
    for (char *rest = copy; rest;) {
        fputc(rest == copy ? '[' : ',', stream->out);
        chrome_put_text(stream, strsep(&rest, "\n"));
    }
    fputc(']', stream->out);
}

void chrome_close(struct chrome_stream *stream)
{
    fputs(stream->has_arguments ? "}}" : "}", stream->out);
}

static void put_name_and_order(struct chrome_stream *stream, struct chrome_track track,
                               const char *const events[2], const char *name, int64_t order)
{
    open_event(stream, 'M', track, events[0]);
    chrome_add_text(stream, "name", name);
    chrome_close(stream);
    open_event(stream, 'M', track, events[1]);
    chrome_add_number(stream, "sort_index", order);
    chrome_close(stream);
}

void chrome_name_process(struct chrome_stream *stream, uint32_t pid, const char *name,
                         int64_t order)
{
    put_name_and_order(stream, (struct chrome_track){.pid = pid, .tid = pid},
                       (const char *[]){"process_name", "process_sort_index"}, name, order);
}

void chrome_name_track(struct chrome_stream *stream, struct chrome_track track, const char *name,
                       int64_t order)
{
    put_name_and_order(stream, track, (const char *[]){"thread_name", "thread_sort_index"}, name,
                       order);
}

static void put_arrow_end(struct chrome_stream *stream, char phase, const char *name, uint64_t id,
                          struct chrome_point point)
{
    open_event(stream, phase, point.track, name);
    fprintf(stream->out, ",\"cat\":\"arrow\",\"id\":%" PRIu64 ",\"bp\":\"e\"", id);
    put_time(stream, "ts", sub_sat(point.time_ns, stream->origin_ns));
    chrome_close(stream);
}

void chrome_put_arrow(struct chrome_stream *stream, const char *name, uint64_t id,
                      struct chrome_point from, struct chrome_point to)
{
    put_arrow_end(stream, 's', name, id, from);
    put_arrow_end(stream, 'f', name, id, to);
}
