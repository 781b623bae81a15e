// SPDX-License-Identifier: BSD-2-Clause
#include "agent/outcome.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/ring/old_glibc.h"
#include "agent/stallplane.h"

/* Not _Thread_local arrays, which every thread that makes a mark would be given too. */
static pthread_key_t keys[OUTCOME_TEXTS];
static bool has_keys = true;

__attribute__((constructor)) static void make_keys(void)
{
    for (enum outcome_text which = 0; which < OUTCOME_TEXTS; which++)
        has_keys &= pthread_key_create(&keys[which], free) == 0;
}

static const char *text_of(enum outcome_text which)
{
    return (has_keys ? pthread_getspecific(keys[which]) : NULL) ?: "";
}

/* Takes the text, which is NULL if memory ran out. */
static void keep(enum outcome_text which, char *text)
{
    void *old = has_keys ? pthread_getspecific(keys[which]) : NULL;

    free(has_keys && pthread_setspecific(keys[which], text) == 0 ? old : text);
}

static __attribute__((format(printf, 1, 0))) char *format_new(const char *format, va_list arguments)
{
    char *text;

    return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

void outcome_set(enum outcome_text which, const char *text)
{
    keep(which, strdup(text));
}

void outcome_add_message(const char *format, ...)
{
    va_list arguments;
    char *joined;

    va_start(arguments, format);
    char *more = format_new(format, arguments);
    va_end(arguments);
    if (more && asprintf(&joined, "%s%s", text_of(OUTCOME_MESSAGE), more) >= 0)
        keep(OUTCOME_MESSAGE, joined);
    free(more);
}

int outcome_fail(int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    keep(OUTCOME_ERROR, format_new(format, arguments));
    va_end(arguments);
    return -errnum;
}

const char *stallplane_error(void)
{
    return text_of(OUTCOME_ERROR);
}

const char *stallplane_message(void)
{
    return text_of(OUTCOME_MESSAGE);
}

const char *stallplane_capture(void)
{
    return text_of(OUTCOME_CAPTURE);
}
