// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's log: one line for each message on standard error, with its priority for journald. */
#pragma once

#include <syslog.h>

#include "base/error.h"

/*
 * `priority` is LOG_ERR, LOG_WARNING, LOG_NOTICE or LOG_INFO. Control characters are escaped, so
 * text from users cannot break the line.
 */
PRINTF_LIKE(2, 3) void log_line(int priority, const char *format, ...);

/* Logs and destroys the error, which may be NULL. Returns true if there was an error. */
bool log_error(int priority, struct error *error);

/*
 * Whether the log goes to the journal. This matters for privacy: users other than root can read the
 * journal, and it is often sent off the host.
 */
bool log_is_journal(void);
