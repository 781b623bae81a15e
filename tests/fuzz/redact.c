// SPDX-License-Identifier: BSD-2-Clause
/* Passes a string from a capture through each kind of redaction. */
#include "export/redact/redact_text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = allocate(size + 1, 1);
    AUTO_FCLOSE FILE *out = fopen("/dev/null", "we");
    CLEANUP(pseudonyms_deinit) struct pseudonyms pseudonyms;

    REQUIRE(out);
    memcpy(text, data, size);
    pseudonyms_init(&pseudonyms);
    put_resource(&pseudonyms, text, out);
    put_program(&pseudonyms, text, out);
    put_stack(&pseudonyms, text, false, out);
    put_stack(&pseudonyms, text, true, out);
    put_message(&pseudonyms, text, out);
    put_range_name(&pseudonyms, text, NULL, out);
    put_range_name(&pseudonyms, text, text, out);
    put_operator_name(&pseudonyms, text, out);
    put_imported_frame(&pseudonyms, text, out);
    return 0;
}
