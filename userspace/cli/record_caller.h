// SPDX-License-Identifier: BSD-2-Clause
/* The recorder that stallplane_start spawns; see formats/recorder_protocol.h. */
#pragma once

#include "formats/recorder_protocol.h"

int record_caller_command(int argc, char **argv);
