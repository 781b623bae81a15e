// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where at the start of a function a uprobe costs least. The kernel emulates a few instructions,
 * and single-steps the others, which takes ten times as long.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UPROBE_CODE_BYTES 16

struct uprobe_offset {
    uint64_t skipped_bytes; /* every call passes there, with the stack as it was on entry */
    uint64_t hit_ns;
};

/* `code` is the function's first bytes, padded with zeros. */
struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments);
