// SPDX-License-Identifier: BSD-2-Clause
/* Another profiler's file (JSON, XSpace or either under gzip) into a capture, and on to an output.
 */
#include "import/conversion.h"
#include "tests/fuzz/outputs.h"

static void convert_and_report(struct profile *profile, uint8_t choice)
{
    AUTO_MEMORY_FILE struct memory_file capture = memory_file_of("", 0);
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(capture.fd);
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    /* What was accepted must give a capture that opens. */
    REQUIRE(!profiles_convert(profile, 1, writer) && !capture_flush(writer));
    REQUIRE(!capture_open(capture.path, &reader));
    analyse_and_write(reader, choice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_MEMORY_FILE struct memory_file file = memory_file_of(data, size);
    CLEANUP(event_store_deinit) struct event_store store;
    CLEANUP(profile_deinit) struct profile profile = {0};

    REQUIRE(!event_store_init(&store));
    AUTO_ERROR struct error *error = profile_read(&profile, file.path, &store);

    if (!error)
        convert_and_report(&profile, size % 2 ? OUTPUT_JSON : OUTPUT_XSPACE);
    return 0;
}
