// SPDX-License-Identifier: BSD-2-Clause
/* Builds the messages of error objects. */
#include "base/error.h"

#include <string.h>

static struct error *error_from(char *message, int errnum)
{
    struct error *error = allocate(1, sizeof(*error));

    error->message = message;
    error->errnum = errnum;
    return error;
}

struct error *error_new(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *message = format_string_v(format, arguments);
    va_end(arguments);
    return error_from(message, 0);
}

struct error *error_system(int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *action = format_string_v(format, arguments);
    va_end(arguments);
    return error_from(format_string("%s: %s", action, strerror(errnum)), errnum);
}

struct error *error_context(struct error *error, const char *format, ...)
{
    va_list arguments;

    if (!error)
        return NULL;
    va_start(arguments, format);
    AUTO_FREE char *context = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *cause = error->message;
    error->message = format_string("%s: %s", context, cause);
    return error;
}

struct error *error_remedy(struct error *error, const char *remedy)
{
    if (!error)
        return NULL;
    AUTO_FREE char *cause = error->message;
    error->message = format_string("%s (%s)", cause, remedy);
    error->remedy_bytes = strlen(error->message) - strlen(cause);
    return error;
}

struct error *error_replace_remedy(struct error *error, const char *remedy)
{
    if (error && error->remedy_bytes <= strlen(error->message))
        error->message[strlen(error->message) - error->remedy_bytes] = '\0';
    return error_remedy(error, remedy);
}

void error_destroy(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error);
}
