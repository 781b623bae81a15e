// SPDX-License-Identifier: BSD-2-Clause
/*
 * The proxy's side of proc_proxy.h. The sampler parses what the job controls, so the proxy does not
 * trust it: it opens only `mem` and `syscall`, read-only, and only of the job's processes.
 */
#pragma once

#include "formats/collector_protocol.h"
#include "privilege/privilege.h"

/*
 * Answers requests until the socket is closed. The job is the processes in `scope`, their
 * descendants, and the orphans that this process has adopted. A privileged proxy must give `owner`,
 * and then reads only that user's processes. Otherwise the kernel decides.
 */
void proxy_serve(int socket_fd, const struct scope_request *scope, const struct identity *owner);
