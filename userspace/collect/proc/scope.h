// SPDX-License-Identifier: BSD-2-Clause
/* Which of the processes that exist now belong to a recording. */
#pragma once

#include <limits.h>

#include "collect/proc/procfs.h"
#include "formats/collector_protocol.h"

/* `name` is a directory, or a path as /proc/PID/cgroup has it. */
MUST_CHECK struct error *scope_find_cgroup(const char *name, char directory[PATH_MAX]);

/* Lists them, with descendants and subgroups. Returns how many more our PID namespace hides. */
size_t scope_list(const struct scope_request *scope, struct id_list *pids);
