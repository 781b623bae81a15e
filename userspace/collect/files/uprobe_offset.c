// SPDX-License-Identifier: BSD-2-Clause
/* Matches the few x86-64 instructions that matter when placing a uprobe. */
#include "collect/files/uprobe_offset.h"

#include <string.h>

#include "formats/array_length.h"

/* The cost of one uprobe hit, as measured on a virtual machine. */
#define EMULATED_HIT_NS 1300
#define STEPPED_HIT_NS 12000

#ifdef __x86_64__

#define LONGEST_MATCH_BYTES 4

/*
 * Instructions that a uprobe may be placed after: none branches or moves the stack. The last two
 * are for PyTorch's record_function_exit_new, which consists of them and a tail call.
 */
static const struct {
    const char *opcode;
    size_t size_bytes;
    bool changes_arguments;
} skippable[] = {
    {"\xf3\x0f\x1e\xfa", 4, false}, /* endbr64 */
    {"\x48\x8b\x3f", 3, true},      /* mov (%rdi), %rdi */
    {"\x48\x83\xc7", 4, true},      /* add $BYTE, %rdi */
};

/* Returns the instruction's size if it may be skipped, or else 0. */
static size_t skippable_size(const uint8_t *code, bool reads_arguments)
{
    for (size_t i = 0; i < ARRAY_LENGTH(skippable); i++)
        if (memcmp(code, skippable[i].opcode, strlen(skippable[i].opcode)) == 0 &&
            !(reads_arguments && skippable[i].changes_arguments))
            return skippable[i].size_bytes;
    return 0;
}

static bool is_emulated(const uint8_t *code)
{
    bool is_push = ((code[0] == 0x41 ? code[1] : code[0]) & 0xf8) == 0x50;
    bool is_direct_jump = code[0] == 0xe9 || code[0] == 0xeb;

    return is_push || is_direct_jump;
}

struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments)
{
    for (size_t at = 0, size = 1; size && at + LONGEST_MATCH_BYTES <= UPROBE_CODE_BYTES;
         at += size) {
        if (is_emulated(code + at))
            return (struct uprobe_offset){.skipped_bytes = at, .hit_ns = EMULATED_HIT_NS};
        size = skippable_size(code + at, reads_arguments);
    }
    return (struct uprobe_offset){.hit_ns = STEPPED_HIT_NS};
}

#else

struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments)
{
    return (struct uprobe_offset){.hit_ns = STEPPED_HIT_NS};
}

#endif
