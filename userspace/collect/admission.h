// SPDX-License-Identifier: BSD-2-Clause
/* Whether a collector serves a request, which may come from a user with fewer privileges. */
#pragma once

#include "collect/collector.h"
#include "collect/local_socket.h"

/* Also terminates the request's strings. */
bool admission_allows(struct collector_request *request, struct peer client);
