// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each thread's error, message and capture path in thread-specific storage. */
#include "agent/last_result.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/ring/old_glibc.h"
#include "agent/stallplane.h"

/* _Thread_local arrays would cost memory in every thread that makes a mark, so use keys. */
static pthread_key_t keys[RESULT_TEXTS];
static bool has_keys = true;

__attribute__((constructor)) static void make_keys(void)
{
    for (enum last_result_text which = 0; which < RESULT_TEXTS; which++)
        has_keys &= pthread_key_create(&keys[which], free) == 0;
}

static const char *text_of(enum last_result_text which)
{
    const char *text = has_keys ? pthread_getspecific(keys[which]) : NULL;

    return text ?: "";
}

/* Takes ownership of `text`, which is NULL if memory ran out. */
static void store_text(enum last_result_text which, char *text)
{
    void *old = has_keys ? pthread_getspecific(keys[which]) : NULL;

    if (has_keys && pthread_setspecific(keys[which], text) == 0)
        free(old);
    else
        free(text);
}

static __attribute__((format(printf, 1, 0))) char *format_new(const char *format, va_list arguments)
{
    char *text;

    return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

void last_result_set(enum last_result_text which, const char *text)
{
    store_text(which, strdup(text));
}

void last_result_add_message(const char *format, ...)
{
    va_list arguments;
    char *joined;

    va_start(arguments, format);
    char *more = format_new(format, arguments);
    va_end(arguments);
    if (more && asprintf(&joined, "%s%s", text_of(RESULT_MESSAGE), more) >= 0)
        store_text(RESULT_MESSAGE, joined);
    free(more);
}

int last_result_fail(int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    store_text(RESULT_ERROR, format_new(format, arguments));
    va_end(arguments);
    return -errnum;
}

const char *stallplane_error(void)
{
    return text_of(RESULT_ERROR);
}

const char *stallplane_message(void)
{
    return text_of(RESULT_MESSAGE);
}

const char *stallplane_capture(void)
{
    return text_of(RESULT_CAPTURE);
}
