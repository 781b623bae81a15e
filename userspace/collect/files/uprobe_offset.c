// SPDX-License-Identifier: BSD-2-Clause
#include "collect/files/uprobe_offset.h"

#include <string.h>

#include "formats/array_length.h"

/* Measured on a virtual machine. */
#define EMULATED_HIT_NS 1300
#define STEPPED_HIT_NS 12000

#ifdef __x86_64__

#define LONGEST_MATCH_BYTES 4

/* None branches or moves the stack. PyTorch ends a range with the last two, and a tail call. */
static const struct {
    const char *opcode;
    size_t size_bytes;
    bool changes_arguments;
} passable[] = {
    {"\xf3\x0f\x1e\xfa", 4, false}, /* endbr64 */
    {"\x48\x8b\x3f", 3, true},      /* mov (%rdi), %rdi */
    {"\x48\x83\xc7", 4, true},      /* add $BYTE, %rdi */
};

/* Returns the instruction's size, or 0. */
static size_t pass_over(const uint8_t *code, bool reads_arguments)
{
    for (size_t i = 0; i < ARRAY_LENGTH(passable); i++)
        if (memcmp(code, passable[i].opcode, strlen(passable[i].opcode)) == 0 &&
            !(reads_arguments && passable[i].changes_arguments))
            return passable[i].size_bytes;
    return 0;
}

static bool is_emulated(const uint8_t *code)
{
    bool is_push = ((code[0] == 0x41 ? code[1] : code[0]) & 0xf8) == 0x50;

    return is_push || code[0] == 0xe9 || code[0] == 0xeb; /* or a direct jump */
}

struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments)
{
    for (size_t at = 0, size = 1; size && at + LONGEST_MATCH_BYTES <= UPROBE_CODE_BYTES;
         at += size) {
        if (is_emulated(code + at))
            return (struct uprobe_offset){at, EMULATED_HIT_NS};
        size = pass_over(code + at, reads_arguments);
    }
    return (struct uprobe_offset){0, STEPPED_HIT_NS};
}

#else

struct uprobe_offset uprobe_offset_choose(const uint8_t code[UPROBE_CODE_BYTES],
                                          bool reads_arguments)
{
    return (struct uprobe_offset){0, STEPPED_HIT_NS};
}

#endif
