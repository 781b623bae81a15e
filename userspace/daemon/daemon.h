// SPDX-License-Identifier: BSD-2-Clause
/*
 * The daemon: one small event loop that loads no probes, and reads neither a job's files nor the
 * network. Its children do those things; docs/internals/architecture.md shows them.
 */
#pragma once

#include "daemon/core/settings.h"

/* Fills in the settings. The daemon calls it at the start, and again on SIGHUP. */
typedef struct error *settings_loader(void *context, struct daemon_settings *settings);

/* Runs until SIGTERM or SIGINT. Returns an error if the daemon cannot start. */
MUST_CHECK struct error *daemon_run(settings_loader *load, void *context);
