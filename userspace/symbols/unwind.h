// SPDX-License-Identifier: BSD-2-Clause
/*
 * One step up a copied stack, by DWARF call frame information. libdw finds the rules. It is not
 * given whole processes, so that one file's tables serve all that map it.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* The only registers that compilers use to find a caller. */
struct unwind_registers {
    uint64_t pc, sp, fp, link;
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

/* `address` is the place of registers->pc in the file that `cfi` is from. */
enum unwind_result unwind_step(Dwarf_CFI *cfi, uint64_t address, const struct stack_bytes *stack,
                               struct unwind_registers *registers);
