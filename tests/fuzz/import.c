// SPDX-License-Identifier: BSD-2-Clause
/*
 * Imports the input as another profiler's file (JSON or XSpace, packed or not), and reports on it.
 */
#include "import/conversion.h"
#include "import/profile_set.h"
#include "tests/fuzz/outputs.h"

static void convert_and_report(struct profile *profile, uint8_t choice)
{
    AUTO_MEMORY_FILE struct memory_file capture = memory_file_of("", 0);
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(capture.fd);
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    /* A profile that was accepted must convert to a capture that can be opened. */
    REQUIRE(!profiles_convert(profile, 1, writer) && !capture_flush(writer));
    REQUIRE(!capture_open(capture.path, &reader));
    analyse_and_write(reader, choice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_MEMORY_FILE struct memory_file file = memory_file_of(data, size);
    CLEANUP(profile_set_deinit) struct profile_set set;

    REQUIRE(!profile_set_init(&set));
    AUTO_ERROR struct error *error = profile_set_add(&set, file.path);

    if (!error)
        convert_and_report(vector_last(&set.profiles), size % 2 ? OUTPUT_JSON : OUTPUT_XSPACE);
    return 0;
}
