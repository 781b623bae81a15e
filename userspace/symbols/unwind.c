// SPDX-License-Identifier: BSD-2-Clause
/* Applies the DWARF rules for one frame to a copy of the stack. */
#include "symbols/unwind.h"

#include <dwarf.h>
#include <string.h>

#include "base/memory.h"

#ifdef __x86_64__
#define DWARF_FP 6
#define DWARF_SP 7
#define CODE_ADDRESS_MASK UINT64_MAX
#else
#define DWARF_FP 29
#define DWARF_SP 31
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* strips pointer authentication */
#endif

struct frame_state {
    const struct stack_bytes *stack;
    const struct unwind_registers *registers;
    uint64_t frame_address; /* DWARF's canonical frame address (CFA) */
};

static bool dereference(const struct stack_bytes *stack, uint64_t *value)
{
    uint64_t offset = *value - stack->address;

    if (offset > stack->size_bytes || stack->size_bytes - offset < sizeof(*value))
        return false;
    memcpy(value, stack->bytes + offset, sizeof(*value));
    return true;
}

static bool register_plus_offset(const struct frame_state *frame_state, uint64_t number,
                                 uint64_t offset, uint64_t *value)
{
    *value =
        (number == DWARF_SP ? frame_state->registers->sp : frame_state->registers->fp) + offset;
    return number == DWARF_SP || number == DWARF_FP;
}

/*
 * Evaluates a DWARF expression. One accumulator is enough for the rules that compilers emit. The
 * rules for signal frames and the PLT need more, and fail.
 */
static bool evaluate(const struct frame_state *frame_state, const Dwarf_Op *ops, size_t count,
                     uint64_t *value)
{
    bool has_value = false;

    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom == DW_OP_call_frame_cfa) {
            *value = frame_state->frame_address;
            has_value = true;
        } else if (op->atom == DW_OP_bregx) {
            has_value = register_plus_offset(frame_state, op->number, op->number2, value);
        } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
            has_value =
                register_plus_offset(frame_state, op->atom - DW_OP_breg0, op->number, value);
        } else if (op->atom == DW_OP_plus_uconst && has_value) {
            *value += op->number;
        } else if (op->atom == DW_OP_deref && has_value) {
            if (!dereference(frame_state->stack, value))
                return false;
        } else {
            return false;
        }
    }
    return has_value;
}

/*
 * Sets `value` to the caller's value of a register, and returns UNWIND_STEPPED. Leaves `value`
 * alone if the function has not saved the register. Returns UNWIND_OUTERMOST if the rules say that
 * the register is undefined, which is true of the outermost frame's return address.
 */
static enum unwind_result restore_register(const struct frame_state *frame_state,
                                           Dwarf_Frame *frame, int number, uint64_t *value)
{
    Dwarf_Op ops_buffer[3], *ops;
    size_t count;

    if (dwarf_frame_register(frame, number, ops_buffer, &ops, &count) != 0)
        return UNWIND_FAILED;
    /* With no operations, libdw sets `ops` for an undefined register, but not an unchanged one. */
    if (!count)
        return ops ? UNWIND_OUTERMOST : UNWIND_STEPPED;
    if (!evaluate(frame_state, ops, count, value) || !dereference(frame_state->stack, value))
        return UNWIND_FAILED;
    return UNWIND_STEPPED;
}

enum unwind_result unwind_step(Dwarf_CFI *cfi, uint64_t address, const struct stack_bytes *stack,
                               struct unwind_registers *registers)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct frame_state frame_state = {.stack = stack, .registers = registers};
    struct unwind_registers caller = {.pc = registers->link, .fp = registers->fp};
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 ||
        !evaluate(&frame_state, ops, count, &caller.sp))
        return UNWIND_FAILED;
    frame_state.frame_address = caller.sp;

    enum unwind_result result = restore_register(
        &frame_state, frame, dwarf_frame_info(frame, NULL, NULL, NULL), &caller.pc);
    /*
     * Restoring the frame pointer fails in an epilogue, where the saved frame pointer lies below
     * the stack pointer and so was not copied. By then the register itself holds the caller's value
     * again.
     */
    if (restore_register(&frame_state, frame, DWARF_FP, &caller.fp) == UNWIND_FAILED)
        caller.fp = registers->fp;
    caller.pc &= CODE_ADDRESS_MASK;
    *registers = caller;
    return result;
}
