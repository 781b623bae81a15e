// SPDX-License-Identifier: BSD-2-Clause
/* Gives the collector the rights that sampling needs, which are the job's own, and no more. */
#pragma once

#include "base/error.h"
#include "formats/collector_protocol.h"

/*
 * Takes the identity of the scope's first process, or that of a client who came through sudo. Call
 * it while this process has one thread. If the client must be the proxy (see proc_proxy.h), stores
 * the socket to send to it in `proxy_fd`.
 */
MUST_CHECK struct error *sampler_get_access(const struct scope_request *scope, int *proxy_fd);
