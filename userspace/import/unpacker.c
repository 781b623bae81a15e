// SPDX-License-Identifier: BSD-2-Clause
#include "import/unpacker.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

static void end_with(struct unpacker *unpacker, struct error *error)
{
    unpacker->has_ended = true;
    if (unpacker->error) /* the first is the cause */
        error_destroy(error);
    else
        unpacker->error = error;
}

/* 0 at the end, and on an error. */
static size_t read_file(struct unpacker *unpacker, size_t size, void *out)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(unpacker->fd, out, size));

    if (got < 0) {
        end_with(unpacker, error_system(errno, "cannot read it"));
        return 0;
    }
    unpacker->read_bytes += (size_t)got;
    return (size_t)got;
}

/* Whether that many bytes of input are there, or could be read. */
static bool has_input(struct unpacker *unpacker, size_t wanted)
{
    z_stream *stream = &unpacker->stream;

    for (size_t got = 1; got && stream->avail_in < wanted; stream->avail_in += (uInt)got) {
        stream->next_in = memmove(unpacker->input, stream->next_in, stream->avail_in);
        got = read_file(unpacker, sizeof(unpacker->input) - stream->avail_in,
                        unpacker->input + stream->avail_in);
    }
    return stream->avail_in >= wanted;
}

static bool is_at_member(struct unpacker *unpacker)
{
    return has_input(unpacker, strlen(GZIP_MAGIC)) &&
           memcmp(unpacker->stream.next_in, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
}

struct unpacker *unpacker_create(int fd)
{
    struct unpacker *unpacker = allocate(1, sizeof(*unpacker));

    unpacker->fd = fd;
    unpacker->stream.next_in = unpacker->input;
    if (inflateInit2(&unpacker->stream, GZIP_WINDOW_BITS) != Z_OK)
        out_of_memory();
    unpacker->is_packed = is_at_member(unpacker);
    return unpacker;
}

void unpacker_destroy(struct unpacker *unpacker)
{
    inflateEnd(&unpacker->stream);
    error_destroy(unpacker->error);
    free(unpacker);
}

static size_t read_plain(struct unpacker *unpacker, size_t size, char *out)
{
    z_stream *stream = &unpacker->stream;
    size_t done = min_u64(size, stream->avail_in);

    memcpy(out, stream->next_in, done);
    stream->next_in += done;
    stream->avail_in -= (uInt)done;
    while (done < size && !unpacker->has_ended) {
        size_t got = read_file(unpacker, size - done, out + done);

        unpacker->has_ended |= !got;
        done += got;
    }
    return done;
}

static uint64_t packed_offset(const struct unpacker *unpacker)
{
    return unpacker->read_bytes - unpacker->stream.avail_in;
}

static void fail(struct unpacker *unpacker, const char *what)
{
    end_with(unpacker,
             error_new("at byte %" PRIu64 ": the gzip data %s", packed_offset(unpacker), what));
}

static size_t read_packed(struct unpacker *unpacker, size_t size, char *out)
{
    z_stream *stream = &unpacker->stream;

    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)size;
    while (stream->avail_out && !unpacker->has_ended) {
        has_input(unpacker, 1); /* with none, it may still have output left */
        int status = inflate(stream, Z_NO_FLUSH);

        if (status == Z_STREAM_END) { /* as gzip does, ignore what follows the last member */
            unpacker->has_ended = !is_at_member(unpacker);
            inflateReset(stream);
        } else if (status == Z_BUF_ERROR) {
            fail(unpacker, "is cut off (let the profiler finish, and copy it again)");
        } else if (status != Z_OK) {
            fail(unpacker, "is damaged (check the original, and copy it again)");
            return 0;
        }
    }
    return size - stream->avail_out;
}

size_t unpacker_read(struct unpacker *unpacker, size_t size, char *out)
{
    size_t done = (unpacker->is_packed ? read_packed : read_plain)(unpacker, size, out);

    unpacker->unpacked_bytes += done;
    if (unpacker->unpacked_bytes <=
        FREE_GZIP_INFLATION_BYTES + MAX_GZIP_INFLATION * packed_offset(unpacker))
        return done;
    AUTO_FREE char *what =
        format_string("inflates to more than %d times its size, as no profile does (if you trust "
                      "it, use `gzip -dc FILE | stallplane import -`)",
                      MAX_GZIP_INFLATION);

    fail(unpacker, what);
    return 0;
}
