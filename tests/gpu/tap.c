// SPDX-License-Identifier: BSD-2-Clause
/*
 * libtap.so sits between a client and libcupti, and logs each call's result and each record's
 * bytes. The fixtures therefore hold the real agent's calls, in their real order.
 * docs/internals/gpu-checks.md gives the format.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/cupti/cupti_abi.h"
#include "base/clock.h"
#include "contract.h"

#define MAX_RECORDS 5000 /* and then one in SAMPLE, which shows how a long run ends */
#define SAMPLE 1000
#define MOST_RECORD_BYTES 1024
#define MOST_NAME_BYTES 4096

/* Every function that is tapped takes up to four integers or pointers, and returns a CUptiResult.
 */
typedef int any_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

static void *cupti;
static int fixture_fd = -1;
static __typeof__((struct cupti){0}.next_record) next_record;
static __typeof__((struct cupti){0}.get_callback_name) get_callback_name;

struct line {
    char text[2 * MOST_RECORD_BYTES + 6 * MOST_NAME_BYTES + 256];
    size_t used;
};

#define ADD(line, ...) ((line)->used += (size_t)sprintf((line)->text + (line)->used, __VA_ARGS__))

static void begin_line(struct line *line)
{
    line->used = 0;
    ADD(line, "{\"ns\":%lu,\"tid\":%d,", monotonic_ns(), gettid());
}

/* Uses a single write, so that threads do not interleave and a crash loses nothing. */
static void end_line(struct line *line)
{
    ADD(line, "}\n");
    if (write(fixture_fd, line->text, line->used) < 0)
        perror("libtap.so");
}

static void add_text(struct line *line, const char *key, const char *text)
{
    if (!text)
        return;
    ADD(line, ",\"%s\":\"", key);
    for (size_t i = 0; text[i] && i < MOST_NAME_BYTES; i++) {
        unsigned char byte = (unsigned char)text[i];
        int is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';

        ADD(line, is_plain ? "%c" : "\\u%04x", byte);
    }
    ADD(line, "\"");
}

__attribute__((constructor)) static void open_cupti(void)
{
    const char *path = getenv(CUPTI_VARIABLE) ?: "", *fixture = getenv(FIXTURE_VARIABLE) ?: "";
    uint32_t version = 0;
    struct line line;

    fixture_fd = open(fixture, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    cupti = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!cupti) {
        fprintf(stderr, "libtap.so: %s\n", dlerror());
        return;
    }
    int (*get_version)(uint32_t *) = dlsym(cupti, "cuptiGetVersion");

    next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
    get_callback_name = dlsym(cupti, "cuptiGetCallbackName");
    if (get_version)
        get_version(&version);
    begin_line(&line);
    ADD(&line, "\"version\":%u", version);
    add_text(&line, "library", path);
    end_line(&line);
}

static const char *name_in(const void *record)
{
    const struct activity_call *call = record;
    const char *name = NULL;

    if (call->kind == ACTIVITY_KERNEL)
        return ((const struct activity_kernel *)record)->name;
    if (call->kind == ACTIVITY_DEVICE)
        return ((const struct activity_device *)record)->name;
    if (call->kind == ACTIVITY_DRIVER_CALL || call->kind == ACTIVITY_RUNTIME_CALL)
        get_callback_name(call->kind == ACTIVITY_DRIVER_CALL ? DOMAIN_DRIVER : DOMAIN_RUNTIME,
                          call->callback_id, &name);
    return name;
}

static void keep_record(const uint8_t *record, const uint8_t *end)
{
    static uint64_t records;
    uint64_t number = __atomic_fetch_add(&records, 1, __ATOMIC_RELAXED);
    struct line line;

    if (number >= MAX_RECORDS && number % SAMPLE)
        return;
    begin_line(&line);
    ADD(&line, "\"record\":%lu,\"kind\":%u,\"bytes\":\"", number, *(const uint32_t *)record);
    for (const uint8_t *at = record; at < end && at < record + MOST_RECORD_BYTES; at++)
        ADD(&line, "%02x", *at);
    ADD(&line, "\"");
    add_text(&line, "name", name_in(record));
    end_line(&line);
}

/* A record has no length field, so it is logged once the iterator shows where the next starts. */
static int walk(uint8_t *buffer, size_t valid_size, void **record)
{
    const uint8_t *previous = *record;
    int result = next_record(buffer, valid_size, record);
    struct line line;

    if (previous)
        keep_record(previous, result == RESULT_OK ? *record : buffer + valid_size);
    if (result != RESULT_OK) {
        begin_line(&line);
        ADD(&line, "\"buffer\":%lu,\"valid_bytes\":%zu,\"result\":%d", (uintptr_t)buffer,
            valid_size, result);
        end_line(&line);
    }
    return result;
}

static int pass_on(const char *name, any_function *function, const uintptr_t words[4])
{
    if (function == (void *)next_record)
        return walk((uint8_t *)words[0], words[1], (void **)words[2]);
    uint64_t began_ns = monotonic_ns();
    int result = function(words[0], words[1], words[2], words[3]);
    struct line line;

    begin_line(&line);
    ADD(&line, "\"call\":\"%s\",\"began_ns\":%lu,\"words\":[%ld,%ld],\"result\":%d", name, began_ns,
        (long)words[0], (long)words[1], result);
    if (result == RESULT_OK && strcmp(name, "cuptiGetTimestamp") == 0)
        ADD(&line, ",\"timestamp\":%ld", *(const int64_t *)words[0]);
    if (result == RESULT_OK && function == (void *)get_callback_name)
        add_text(&line, "name", *(const char **)words[2]);
    end_line(&line);
    return result;
}

/* If an indirect function resolves to NULL, dlsym reports it missing, as it is in this release. */
#define TAP(name)                                                                                  \
    static any_function *real_##name;                                                              \
    static int tap_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)                      \
    {                                                                                              \
        return pass_on(#name, real_##name, (uintptr_t[]){a, b, c, d});                             \
    }                                                                                              \
    __attribute__((used)) static any_function *resolve_##name(void)                                \
    {                                                                                              \
        real_##name = cupti ? dlsym(cupti, #name) : NULL;                                          \
        return real_##name ? tap_##name : NULL;                                                    \
    }                                                                                              \
    any_function name __attribute__((ifunc("resolve_" #name)));

/* The functions that the agent or the workload uses. */
#include "tapped_functions.inc"
