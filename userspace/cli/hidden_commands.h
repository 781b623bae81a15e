// SPDX-License-Identifier: BSD-2-Clause
/* The commands that the C library and the Python package run. `--help` does not list them. */
#pragma once

#include "formats/recorder_protocol.h"

/* Runs the recorder. stallplane_start spawns it with the command name RECORDER_COMMAND. */
int recorder_command(int argc, char **argv);

/*
 * A job runs this command by calling stallplane.server.start. Standard input is a packet socket to
 * the job, and standard output is the listening socket.
 */
#define JOB_SERVER_COMMAND "serve-caller"
int job_server_command(int argc, char **argv);

/*
 * Does the work of stallplane.client.trace. Its arguments are:
 * LOGDIR DURATION_MS ATTEMPTS HOST_LEVEL PYTHON_LEVEL DEVICE_LEVEL DELAY_MS ADDRESS...
 */
#define TRACE_REMOTE_COMMAND "trace-remote"
#define EXIT_NO_SERVER_ANSWERED 3
#define EXIT_SERVERS_BUSY 4
int trace_remote_command(int argc, char **argv);
