// SPDX-License-Identifier: BSD-2-Clause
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
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* less a pointer's signature */
#endif

struct machine {
    const struct stack_bytes *stack;
    const struct unwind_registers *registers;
    uint64_t frame_address;
};

static bool load(const struct stack_bytes *stack, uint64_t *value)
{
    uint64_t offset = *value - stack->address;

    if (offset > stack->size_bytes || stack->size_bytes - offset < sizeof(*value))
        return false;
    memcpy(value, stack->bytes + offset, sizeof(*value));
    return true;
}

static bool add_to_register(const struct machine *machine, uint64_t number, uint64_t offset,
                            uint64_t *value)
{
    *value = (number == DWARF_SP ? machine->registers->sp : machine->registers->fp) + offset;
    return number == DWARF_SP || number == DWARF_FP;
}

/* Compilers' rules need one accumulator. Those of signal frames and the PLT are not followed. */
static bool evaluate(const struct machine *machine, const Dwarf_Op *ops, size_t count,
                     uint64_t *value)
{
    bool is_known = false;

    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom == DW_OP_call_frame_cfa) {
            *value = machine->frame_address;
            is_known = true;
        } else if (op->atom == DW_OP_bregx) {
            is_known = add_to_register(machine, op->number, op->number2, value);
        } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
            is_known = add_to_register(machine, op->atom - DW_OP_breg0, op->number, value);
        } else if (op->atom == DW_OP_plus_uconst && is_known) {
            *value += op->number;
        } else if (op->atom != DW_OP_deref || !is_known || !load(machine->stack, value)) {
            return false;
        }
    }
    return is_known;
}

/* Leaves `value` alone if the function has not saved the register. */
static enum unwind_result restore(const struct machine *machine, Dwarf_Frame *frame, int number,
                                  uint64_t *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;

    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
        return UNWIND_FAILED;
    if (!count)
        return ops ? UNWIND_OUTERMOST : UNWIND_STEPPED; /* undefined, or unchanged */
    return evaluate(machine, ops, count, value) && load(machine->stack, value) ? UNWIND_STEPPED
                                                                               : UNWIND_FAILED;
}

enum unwind_result unwind_step(Dwarf_CFI *cfi, uint64_t address, const struct stack_bytes *stack,
                               struct unwind_registers *registers)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct machine machine = {stack, registers};
    struct unwind_registers caller = {.pc = registers->link, .fp = registers->fp};
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || !evaluate(&machine, ops, count, &caller.sp))
        return UNWIND_FAILED;
    machine.frame_address = caller.sp;

    enum unwind_result result =
        restore(&machine, frame, dwarf_frame_info(frame, NULL, NULL, NULL), &caller.pc);
    /* In an epilogue the saved copy lies below the stack, and the register is already right. */
    if (restore(&machine, frame, DWARF_FP, &caller.fp) == UNWIND_FAILED)
        caller.fp = registers->fp;
    caller.pc &= CODE_ADDRESS_MASK;
    *registers = caller;
    return result;
}
