// SPDX-License-Identifier: BSD-2-Clause
/* Formats log lines for a terminal or for journald. */
#include "daemon/core/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "export/text/terminal.h"

/*
 * $JOURNAL_STREAM holds the device and inode of the journal's stream. They are compared with
 * standard error's, because a service that has redirected standard error still has the variable.
 */
bool log_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

void log_line(int priority, const char *format, ...)
{
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (log_is_journal())
        print_line(stderr, "<%d>%s", priority, text);
    else
        print_line(stderr, "stallplane: %s%s", priority == LOG_WARNING ? "warning: " : "", text);
}

bool log_error(int priority, struct error *error)
{
    if (!error)
        return false;
    log_line(priority, "%s", error->message);
    error_destroy(error);
    return true;
}
