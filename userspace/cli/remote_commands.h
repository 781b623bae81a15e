// SPDX-License-Identifier: BSD-2-Clause
/* The hidden commands behind Python's stallplane.server and stallplane.client. */
#pragma once

/* Standard input is a packet socket to the job, and standard output the listening socket. */
#define SERVE_CALLER_COMMAND "serve-caller"
int serve_caller_command(int argc, char **argv);

/* LOGDIR DURATION_MS ATTEMPTS HOST_LEVEL PYTHON_LEVEL DEVICE_LEVEL DELAY_MS ADDRESS... */
#define TRACE_REMOTE_COMMAND "trace-remote"
#define EXIT_NO_SERVER_ANSWERED 3
#define EXIT_SERVERS_TAKEN 4
int trace_remote_command(int argc, char **argv);
