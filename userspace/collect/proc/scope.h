// SPDX-License-Identifier: BSD-2-Clause
/* Lists the existing processes in a recording's scope: the set that it covers (see enum scope). */
#pragma once

#include <limits.h>

#include "collect/proc/procfs.h"
#include "formats/collector_protocol.h"

/* Finds a cgroup's directory. `name` is a directory, or a path in the form of /proc/PID/cgroup. */
MUST_CHECK struct error *scope_find_cgroup(const char *name, char directory[PATH_MAX]);

/*
 * Lists the scope's processes, including descendants and members of child cgroups. Returns the
 * number of a cgroup's processes that cannot be listed, because they are outside this PID
 * namespace.
 */
size_t scope_list(const struct scope_request *scope, struct id_list *pids);
