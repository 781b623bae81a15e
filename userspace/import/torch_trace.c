// SPDX-License-Identifier: BSD-2-Clause
#include "import/torch_trace.h"

#include <stdio.h>

#include "base/hash.h"
#include "import/torch_event.h"

#define MICROSECOND_DECIMALS 3

struct reader {
    struct profile *profile;
    struct source *source;
    struct torch_numbers blank;
    struct torch_event event;
    struct json_text key, value;
};

static int64_t read_number(struct reader *reader, int decimals)
{
    int64_t number;

    return json_number(reader->source, decimals, &reader->value, &number) ? number : ABSENT;
}

static uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)size_or_zero(read_number(reader, 0));
}

/* A thread that has a name for its id gets a number that no kernel gives. */
static int64_t read_thread_id(struct reader *reader)
{
    int64_t id = read_number(reader, 0);

    return id != ABSENT ? id : -1 - (int64_t)hash_bytes(reader->value.bytes, reader->value.length);
}

static void read_triple(struct reader *reader, int64_t *triple)
{
    if (!json_enter(reader->source, '['))
        return;
    for (size_t i = 0; json_element(reader->source); i++) {
        int64_t number = read_number(reader, 0);

        if (i < 3)
            triple[i] = number;
    }
}

static int64_t *number_argument(struct torch_numbers *numbers, const struct json_text *key)
{
    return json_is(key, "correlation")            ? &numbers->correlation
           : json_is(key, "device")               ? &numbers->device
           : json_is(key, "stream")               ? &numbers->stream
           : json_is(key, "bytes")                ? &numbers->bytes
           : json_is(key, "registers per thread") ? &numbers->registers
           : json_is(key, "shared memory")        ? &numbers->shared_bytes
           : json_is(key, "graph id")             ? &numbers->graph
           : json_is(key, "Device Type")          ? &numbers->memory_type
           : json_is(key, "Device Id")            ? &numbers->memory_device
           : json_is(key, "Total Reserved")       ? &numbers->held_bytes
           : json_is(key, "Total Allocated")      ? &numbers->used_bytes
                                                  : NULL;
}

static void read_arguments(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key, *value = &reader->value;

    while (json_member(source, key)) {
        int64_t *number = number_argument(&reader->event.numbers, key);

        if (number) {
            *number = read_number(reader, 0);
        } else if (json_is(key, "grid")) {
            read_triple(reader, reader->event.numbers.grid);
        } else if (json_is(key, "block")) {
            read_triple(reader, reader->event.numbers.block);
        } else if (json_is(key, "name")) {
            json_scalar(source, &reader->event.given_name);
        } else if (json_is(key, "Call stack")) {
            json_scalar(source, value);
            reader->event.call_stack = event_store_name(reader->profile->store, value->bytes);
        } else if (json_is(key, "CallFrom")) {
            json_scalar(source, value);
            reader->event.caller_line =
                (uint32_t)strtoul((strrchr(value->bytes, ':') ?: ":") + 1, NULL, 10);
        } else {
            json_skip(source);
        }
    }
}

static void gather_event(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key;

    reader->event.numbers = reader->blank;
    reader->event.phase = reader->event.name.bytes[0] = reader->event.category.bytes[0] = '\0';
    reader->event.given_name.bytes[0] = '\0';
    reader->event.name.length = reader->event.call_stack = reader->event.caller_line = 0;
    while (json_member(source, key)) {
        if (json_is(key, "ph")) {
            json_scalar(source, &reader->value);
            reader->event.phase = reader->value.bytes[0];
        } else if (json_is(key, "cat")) {
            json_scalar(source, &reader->event.category);
        } else if (json_is(key, "name")) {
            json_scalar(source, &reader->event.name);
        } else if (json_is(key, "pid")) {
            reader->event.numbers.pid = read_number(reader, 0);
        } else if (json_is(key, "tid")) {
            reader->event.numbers.tid = read_thread_id(reader);
        } else if (json_is(key, "ts")) {
            reader->event.numbers.start_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (json_is(key, "dur")) {
            reader->event.numbers.duration_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (!json_is(key, "args")) {
            json_skip(source);
        } else if (json_enter(source, '{')) {
            read_arguments(reader);
        }
    }
}

static void read_events(struct reader *reader, bool may_be_open)
{
    while ((!may_be_open || json_peek(reader->source) != EOF) && json_element(reader->source)) {
        if (!json_enter(reader->source, '{')) {
            reader->profile->losses[LOSS_UNUSABLE]++;
            continue;
        }
        gather_event(reader);
        torch_event_add(reader->profile, reader->source, &reader->event);
    }
}

static void read_device(struct reader *reader)
{
    struct json_text *key = &reader->key;
    struct gpu_device_record device = {0};

    while (json_member(reader->source, key)) {
        if (json_is(key, "id")) {
            device.device = read_u32(reader);
        } else if (json_is(key, "name")) {
            json_scalar(reader->source, &reader->value);
            device.name = profile_keep(reader->profile, reader->value.bytes);
        } else if (json_is(key, "totalGlobalMem")) {
            device.memory_bytes = size_or_zero(read_number(reader, 0));
        } else if (json_is(key, "computeMajor")) {
            device.compute_major = read_u32(reader);
        } else if (json_is(key, "computeMinor")) {
            device.compute_minor = read_u32(reader);
        } else if (json_is(key, "numSms")) {
            device.multiprocessors = read_u32(reader);
        } else {
            json_skip(reader->source);
        }
    }
    profile_add_device(reader->profile, device);
}

static void read_rank(struct reader *reader)
{
    struct profile *profile = reader->profile;

    while (json_member(reader->source, &reader->key)) {
        if (json_is(&reader->key, "rank")) {
            int64_t rank = read_number(reader, 0);

            profile->has_rank = rank >= 0 && rank <= UINT32_MAX;
            profile->rank = (uint32_t)size_or_zero(rank);
        } else if (json_is(&reader->key, "world_size")) {
            profile->world_size = read_u32(reader);
        } else {
            json_skip(reader->source);
        }
    }
}

static void read_top_level(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key;

    while (json_member(source, key)) {
        if (json_is(key, "traceEvents")) {
            if (json_enter(source, '['))
                read_events(reader, false);
        } else if (json_is(key, "deviceProperties")) {
            for (bool is_list = json_enter(source, '['); is_list && json_element(source);)
                if (json_enter(source, '{'))
                    read_device(reader);
        } else if (json_is(key, "distributedInfo")) {
            if (json_enter(source, '{'))
                read_rank(reader);
        } else if (json_is(key, "baseTimeNanoseconds")) {
            reader->profile->base_ns = size_or_zero(read_number(reader, 0));
        } else if (json_is(key, "host_name")) {
            json_scalar(source, &reader->value);
            reader->profile->host = profile_keep(reader->profile, reader->value.bytes);
        } else {
            json_skip(source);
        }
    }
}

struct error *torch_trace_read(struct profile *profile, struct source *source)
{
    AUTO_FREE struct reader *reader = allocate(1, sizeof(*reader));
    int64_t *blank = (int64_t *)&reader->blank;

    reader->profile = profile;
    reader->source = source;
    for (size_t i = 0; i < sizeof(reader->blank) / sizeof(*blank); i++)
        blank[i] = ABSENT;
    profile->framework = "PyTorch";
    profile->profiler = "torch.profiler";

    /* A Chrome trace may be the bare list of its events, and that need not be closed. */
    if (json_peek(source) == '[' && json_enter(source, '['))
        read_events(reader, true);
    else if (json_enter(source, '{'))
        read_top_level(reader);
    json_finish(source);
    torch_drop_repeated_annotations(profile);
    profile->is_other_json = !profile->events && !source->error;
    if (!profile->events)
        source_fail(source, source_offset(source),
                    "the JSON ends with no event of torch.profiler's (name a file from its "
                    "export_chrome_trace, or for TensorFlow and JAX the .xplane.pb)");
    return take(source->error);
}
