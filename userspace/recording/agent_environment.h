// SPDX-License-Identifier: BSD-2-Clause
/* The environment through which the job's processes find libstallplane.so and the collector. */
#pragma once

#include "base/error.h"
#include "formats/collector_protocol.h"

/* Every collector is given a listener and a token, whether or not an agent is told the address. */
MUST_CHECK struct error *agent_listen(char token[AGENT_TOKEN_BYTES],
                                      char address[AGENT_ADDRESS_BYTES], int *listener_fd);

/* Sets it here, for the job to inherit. Says in the request if there can be no GPU data. */
void agent_environment_prepare(struct collector_request *request, const char *address);

/* Says in the request why a job that is attached to may have no GPU data, and how to get some. */
void agent_environment_explain_no_gpu(struct collector_request *request);
