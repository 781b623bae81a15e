// SPDX-License-Identifier: BSD-2-Clause
/* The environment through which the job's processes find libstallplane.so and the collector. */
#pragma once

#include "base/error.h"
#include "collect/collector.h"

/*
 * Sets it in this process, for the job to inherit. Fills in the request's token, and the reason if
 * there can be no GPU data. Agents will connect to `listener_fd`.
 */
MUST_CHECK struct error *agent_environment_prepare(struct collector_request *request,
                                                   int *listener_fd);

/* Says in the request why a job that is attached to may have no GPU data, and how to get some. */
void agent_environment_advise(struct collector_request *request);
