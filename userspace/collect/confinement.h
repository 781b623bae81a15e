// SPDX-License-Identifier: BSD-2-Clause
/*
 * A collector that the daemon starts for a user opens every file as that user, and keeps only the
 * capabilities of a tracer. So the kernel refuses what the user could not read, whatever a path or
 * a process id has come to mean. It stays root's process, which the user cannot signal or trace.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* For good, to the peer of this socket. Call it before there is a second thread. */
MUST_CHECK struct error *confine_to_peer(int control_fd);

/* The user's ids, as the kernel has them for this process. The first is 0 if it is not confined. */
uid_t confined_uid(void);
gid_t confined_gid(void);
