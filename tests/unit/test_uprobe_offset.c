// SPDX-License-Identifier: BSD-2-Clause
/* Tests where in a function's prologue a uprobe is placed. */
#include "unit.h"

#include "collect/files/uprobe_offset.h"
#include "formats/array_length.h"

#define ENDBR "\xf3\x0f\x1e\xfa"
#define LOAD_AND_ADD "\x48\x8b\x3f\x48\x83\xc7\x10"

/* A breakpoint inside an instruction, or past a branch, would crash the job or miss its calls. */
static void a_probe_skips_only_known_harmless_instructions(void **state)
{
    static const struct {
        uint8_t code[UPROBE_CODE_BYTES + 1];
        bool reads_arguments;
        uint8_t skipped_bytes;
        bool is_cheap;
    } cases[] = {
        {"\x55", true, 0, true},
        {"\x41\x57", true, 0, true},
        {ENDBR "\x55", true, 4, true},
        {LOAD_AND_ADD "\xe9", false, 7, true},
        {ENDBR LOAD_AND_ADD "\xe9", false, 11, true},
        {LOAD_AND_ADD "\xe9", true, 0, false},
        {"\x48\x83\xc7\x55\xc3", false, 0, false}, /* the operand looks like a push */
        {"\x48\x83\xec\x08\x55", false, 0, false}, /* the stack has moved */
        {ENDBR ENDBR ENDBR ENDBR, false, 0, false},
        {"", false, 0, false},
    };
    uint64_t dearest_ns = uprobe_offset_choose((uint8_t[UPROBE_CODE_BYTES]){0}, true).hit_ns;

#ifndef __x86_64__
    skip();
#endif
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct uprobe_offset place = uprobe_offset_choose(cases[i].code, cases[i].reads_arguments);

        assert_int_equal(place.skipped_bytes, cases[i].skipped_bytes);
        assert_int_equal(place.hit_ns < dearest_ns, cases[i].is_cheap);
    }
}

RUN_TESTS(cmocka_unit_test(a_probe_skips_only_known_harmless_instructions))
