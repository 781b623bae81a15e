// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rights of a collector that the daemon starts. It has the capabilities of a tracer, a limit on
 * its memory, and ids that are nobody's, so that it owns no file and no user can signal or trace
 * it. One that serves a user also opens every file as that user. So the kernel refuses what the
 * user could not read, whatever a path or a process id has come to mean. See also sandbox.h.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Both are for good. Call one before there is a second thread. */
MUST_CHECK struct error *confine_to_peer(int control_fd);
MUST_CHECK struct error *confine_to_reading(void); /* of anybody's files */

/* The peer's ids, as the kernel has them for this process. The first is 0 if there is no such peer.
 */
uid_t confined_uid(void);
gid_t confined_gid(void);
