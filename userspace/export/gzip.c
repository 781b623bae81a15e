// SPDX-License-Identifier: BSD-2-Clause
/* A stdio stream that deflates what is written to it. */
#include "export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* the 16 asks for gzip's header */
#define COMPRESSION_LEVEL 4               /* higher levels take twice the time to save 10% */
#define MEMORY_LEVEL 8

struct gzip {
    FILE *out;
    z_stream stream;
};

static void deflate_all(struct gzip *gzip, int flush)
{
    uint8_t buffer[BUFSIZ];

    do {
        gzip->stream.next_out = buffer;
        gzip->stream.avail_out = sizeof(buffer);
        deflate(&gzip->stream, flush);
        fwrite(buffer, 1, sizeof(buffer) - gzip->stream.avail_out, gzip->out);
    } while (!gzip->stream.avail_out);
}

static ssize_t write_gzip(void *cookie, const char *bytes, size_t size)
{
    struct gzip *gzip = cookie;

    gzip->stream.next_in = (const uint8_t *)bytes;
    gzip->stream.avail_in = (uInt)size;
    deflate_all(gzip, Z_NO_FLUSH);
    return (ssize_t)size;
}

struct error *produce_gzipped(FILE *out, file_producer *produce, void *context)
{
    struct gzip gzip = {.out = out};
    FILE *plain = fopencookie(&gzip, "w", (cookie_io_functions_t){.write = write_gzip});

    if (!plain || deflateInit2(&gzip.stream, COMPRESSION_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                               MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
    struct error *error = produce(plain, context);

    fclose(plain);
    /* After an error, leave the stream unfinished so that no reader accepts it as complete. */
    if (!error)
        deflate_all(&gzip, Z_FINISH);
    deflateEnd(&gzip.stream);
    return error;
}
