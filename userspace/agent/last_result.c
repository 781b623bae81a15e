// SPDX-License-Identifier: BSD-2-Clause
#include "agent/last_result.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/ring/old_glibc.h"
#include "agent/stallplane.h"

/* Not _Thread_local arrays, which every thread that makes a mark would be given too. */
static pthread_key_t keys[RESULT_TEXTS];
static bool has_keys = true;

__attribute__((constructor)) static void make_keys(void)
{
    for (enum last_result_text which = 0; which < RESULT_TEXTS; which++)
        has_keys &= pthread_key_create(&keys[which], free) == 0;
}

static const char *text_of(enum last_result_text which)
{
    return (has_keys ? pthread_getspecific(keys[which]) : NULL) ?: "";
}

/* Takes the text, which is NULL if memory ran out. */
static void keep(enum last_result_text which, char *text)
{
    void *old = has_keys ? pthread_getspecific(keys[which]) : NULL;

    free(has_keys && pthread_setspecific(keys[which], text) == 0 ? old : text);
}

static __attribute__((format(printf, 1, 0))) char *format_new(const char *format, va_list arguments)
{
    char *text;

    return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

void last_result_set(enum last_result_text which, const char *text)
{
    keep(which, strdup(text));
}

void last_result_add_message(const char *format, ...)
{
    va_list arguments;
    char *joined;

    va_start(arguments, format);
    char *more = format_new(format, arguments);
    va_end(arguments);
    if (more && asprintf(&joined, "%s%s", text_of(RESULT_MESSAGE), more) >= 0)
        keep(RESULT_MESSAGE, joined);
    free(more);
}

int last_result_fail(int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    keep(RESULT_ERROR, format_new(format, arguments));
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
