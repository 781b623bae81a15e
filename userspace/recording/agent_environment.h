// SPDX-License-Identifier: BSD-2-Clause
/* The environment through which the job's processes find libstallplane.so and the collector. */
#pragma once

#include "base/error.h"
#include "formats/collector_protocol.h"

/* Returns the path of libstallplane.so as a new string, or NULL. */
char *agent_find_library(void);

/*
 * Creates the socket and token by which agents connect. Every collector gets both, even if no agent
 * is given the address.
 */
MUST_CHECK struct error *agent_listen(char token[AGENT_TOKEN_BYTES],
                                      char address[AGENT_ADDRESS_BYTES], int *listener_fd);

/*
 * Sets the variables in this process, for the job to inherit. If there can be no GPU data, writes
 * the reason into request->no_gpu_reason. If another tool takes the NVTX ranges, sets
 * request->notice.
 */
void agent_environment_prepare(struct collector_request *request, const char *address);

/*
 * Writes into the request why a job that stallplane did not start may have no GPU data, and how to
 * get some.
 */
void agent_environment_explain_no_gpu(struct collector_request *request);
