// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses the cheapest instruction for a uprobe near the start of a function. The kernel emulates a
 * few instructions and single-steps the others, which takes ten times as long.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UPROBE_CODE_BYTES 16

struct uprobe_offset {
    /*
     * The probe's distance from the function's entry. Every call reaches the probe with the stack
     * unchanged.
     */
    uint64_t skipped_bytes;
    uint64_t hit_ns; /* the estimated cost of one hit */
};

/*
 * `code` is the function's first bytes, padded with zeros. If the probe `reads_arguments`, no
 * instruction that changes the function's arguments is skipped.
 */
struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments);
