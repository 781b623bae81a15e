// SPDX-License-Identifier: BSD-2-Clause
/*
 * Unwinds one frame of a copied stack, using DWARF call frame information (CFI). libdw only finds
 * the rules, and we apply them. libdw is given files and not processes, so all processes that map a
 * file share its tables.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* The only registers that compilers use to find a caller. */
struct unwind_registers {
    uint64_t pc, sp, fp, link; /* `link` is arm64's return address register */
};

struct stack_bytes {
    uint64_t address;
    const uint8_t *bytes;
    size_t size_bytes;
};

enum unwind_result {
    UNWIND_STEPPED,
    UNWIND_OUTERMOST,
    UNWIND_FAILED,
};

/*
 * Replaces `registers` with the caller's. `address` is registers->pc, translated to an address in
 * the file that `cfi` comes from.
 */
enum unwind_result unwind_step(Dwarf_CFI *cfi, uint64_t address, const struct stack_bytes *stack,
                               struct unwind_registers *registers);
