// SPDX-License-Identifier: BSD-2-Clause
/* A string from a capture, through each way of redacting one. */
#include "export/redact/redact_text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = allocate(size + 1, 1);
    AUTO_FCLOSE FILE *out = fopen("/dev/null", "we");
    CLEANUP(stand_ins_deinit) struct stand_ins stand_ins;

    REQUIRE(out);
    memcpy(text, data, size);
    stand_ins_init(&stand_ins);
    put_resource(&stand_ins, text, out);
    put_program(&stand_ins, text, out);
    put_stack(&stand_ins, text, false, out);
    put_stack(&stand_ins, text, true, out);
    put_message(&stand_ins, text, out);
    put_range_name(&stand_ins, text, NULL, out);
    put_range_name(&stand_ins, text, text, out);
    put_operator_name(&stand_ins, text, out);
    put_imported_frame(&stand_ins, text, out);
    return 0;
}
