// SPDX-License-Identifier: BSD-2-Clause
#pragma once

int snapshot_command(int argc, char **argv);
