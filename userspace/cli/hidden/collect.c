// SPDX-License-Identifier: BSD-2-Clause
/*
 * `stallplane collect SOCKET [--verbose]`: the part of `record` that runs under sudo.
 * `stallplane collect --inherited`: a collector that the daemon starts. It inherits the socket of
 * the daemon's client.
 */
#include <string.h>

#include "cli/commands.h"
#include "collect/collector.h"
#include "daemon/core/children.h"
#include "recording/collector_client.h"

int collect_command(int argc, char **argv)
{
    bool is_verbose = argc == 3 && strcmp(argv[2], "--verbose") == 0;

    if (argc == 2 && strcmp(argv[1], "--inherited") == 0)
        collector_run_for_daemon(CHILD_FIRST_FD);
    if (argc != 2 && !is_verbose) {
        complain(error_new("`collect` is for `stallplane record` to run"));
        return EXIT_USAGE;
    }
    return complain(collector_connect_and_run(argv[1], is_verbose));
}
