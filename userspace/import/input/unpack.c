// SPDX-License-Identifier: BSD-2-Clause
/* Unpacks a file through a chain of layers, one for each compression or archive. */
#include "import/input/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <string.h>
#include <zlib.h>

#include "base/clock.h"

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define BLOCK_BYTES (64 << 10)
/*
 * A limit is needed because an archive can be crafted to contain itself. Each level of compression
 * uses one layer, and each level of archive uses two.
 */
#define MAX_LAYERS 16

/* State that all the layers of one file share. */
struct unpacking {
    const struct unpack_visitor *visitor;
    int fd;
    uint64_t bytes_by_depth[MAX_LAYERS]; /* summed over all members; [0] is the file itself */
    struct error *error;                 /* the first error; later ones are only its consequences */
};

/* One stage of unpacking, which reads from the layer outside it. */
struct layer {
    struct unpacking *unpacking;
    struct layer *outer; /* NULL for the file itself */
    unsigned depth;
    size_t (*produce)(struct layer *layer, size_t size, char *out); /* returns 0 at the end */
    bool has_ended;
    bool is_packed;
    bool is_member;
    uint64_t offset;                     /* bytes produced so far; restarts at each member */
    char peeked[sizeof(GZIP_MAGIC) - 1]; /* bytes read to detect gzip, not yet returned */
    size_t peeked_bytes;
    struct archive *archive;
    z_stream gzip;
    char block[BLOCK_BYTES]; /* input from the outer layer */
};

static size_t fail(struct layer *layer, struct error *error)
{
    if (layer->unpacking->error)
        error_destroy(error);
    else
        layer->unpacking->error = error;
    return 0;
}

static size_t layer_read(struct layer *layer, size_t size, char *out)
{
    struct unpacking *unpacking = layer->unpacking;
    uint64_t *total_bytes = &unpacking->bytes_by_depth[layer->depth];
    size_t done = min_u64(size, layer->peeked_bytes);

    memcpy(out, layer->peeked, done);
    layer->peeked_bytes = 0;
    while (done < size && !layer->has_ended && !unpacking->error) {
        size_t got = layer->produce(layer, size - done, out + done);

        layer->has_ended |= !got;
        layer->offset += got;
        *total_bytes += got;
        done += got;
    }
    if (*total_bytes > ALWAYS_ALLOWED_BYTES + MAX_INFLATION * unpacking->bytes_by_depth[0])
        return fail(layer, error_new("it inflates to more than %d times its size, which is too "
                                     "much for a profile (if you trust it, unpack it first)",
                                     MAX_INFLATION));
    return done;
}

/* Reads and discards the rest of a layer, so that the checksum at its end is verified. */
static void layer_drain(struct layer *layer)
{
    AUTO_FREE char *rest = allocate(BLOCK_BYTES, 1);

    while (layer_read(layer, BLOCK_BYTES, rest))
        continue;
}

static size_t produce_from_file(struct layer *layer, size_t size, char *out)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(layer->unpacking->fd, out, size));

    return got < 0 ? fail(layer, error_system(errno, "cannot read it")) : (size_t)got;
}

/*
 * Uses zlib directly. libarchive can read gzip, but ignores its checksum, so damage would show up
 * as wrong times.
 */
static size_t produce_from_gzip(struct layer *layer, size_t size, char *out)
{
    z_stream *gzip = &layer->gzip;

    gzip->next_out = (Bytef *)out;
    gzip->avail_out = (uInt)size;
    while (gzip->avail_out == size) {
        if (!gzip->avail_in) {
            gzip->next_in = (Bytef *)layer->block;
            gzip->avail_in = (uInt)layer_read(layer->outer, BLOCK_BYTES, layer->block);
        }
        /* As gzip does, ignore what follows the last compressed stream. */
        if (!gzip->total_in && (!gzip->avail_in || *gzip->next_in != (Bytef)*GZIP_MAGIC))
            return 0;
        int status = inflate(gzip, Z_NO_FLUSH);

        if (status == Z_STREAM_END)
            inflateReset(gzip);
        else if (status != Z_OK)
            return fail(layer,
                        error_new("at byte %" PRIu64 ": the gzip data is %s",
                                  layer->outer->offset - gzip->avail_in,
                                  status == Z_BUF_ERROR
                                      ? "cut off (let the profiler finish, and copy it again)"
                                      : "damaged (check the original, and copy it again)"));
    }
    return size - gzip->avail_out;
}

static size_t fail_with_archive_error(struct layer *layer)
{
    const char *reason = archive_error_string(layer->archive) ?: "no reason is given";

    return fail(layer, error_new("cannot unpack it: %.*s (if it is cut off or damaged, copy it "
                                 "again; else unpack it first)",
                                 (int)strcspn(reason, "\n"), reason));
}

static size_t produce_from_archive(struct layer *layer, size_t size, char *out)
{
    la_ssize_t got = archive_read_data(layer->archive, out, size);

    return got < 0 ? fail_with_archive_error(layer) : (size_t)got;
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **block)
{
    struct layer *layer = context;

    *block = layer->block;
    return (la_ssize_t)layer_read(layer->outer, BLOCK_BYTES, layer->block);
}

static struct layer *layer_create(struct layer *outer)
{
    struct layer *layer = allocate(1, sizeof(*layer));

    layer->unpacking = outer->unpacking;
    layer->outer = outer;
    layer->depth = outer->depth + 1;
    layer->is_packed = outer->is_packed;
    layer->is_member = outer->is_member;
    return layer;
}

static void layer_destroy(struct layer *layer)
{
    if (layer->archive)
        archive_read_free(layer->archive);
    if (layer->produce == produce_from_gzip)
        inflateEnd(&layer->gzip);
    free(layer);
}
DEFINE_GUARD(struct layer *, layer_destroy)
#define AUTO_LAYER CLEANUP(layer_destroy_indirect)

/*
 * The caller enables the formats that it wants. Any other data passes through unchanged, as
 * libarchive's format "raw".
 */
static struct layer *archive_layer_create(struct layer *outer)
{
    struct layer *layer = layer_create(outer);

    layer->produce = produce_from_archive;
    layer->archive = archive_read_new();
    if (!layer->archive)
        out_of_memory();
    archive_read_support_format_raw(layer->archive);
    archive_read_support_format_empty(layer->archive);
    return layer;
}

/* Returns NULL after the last entry, and on an error. */
static struct archive_entry *next_entry(struct layer *layer)
{
    struct archive_entry *entry = NULL;
    /* Switch to UTF-8, because libarchive drops a name that the current locale cannot encode. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), previous = uselocale(utf8);
    int status = archive_read_next_header(layer->archive, &entry);

    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    layer->has_ended = status != ARCHIVE_OK && status != ARCHIVE_WARN;
    layer->offset = 0;
    if (layer->has_ended && status != ARCHIVE_EOF)
        fail_with_archive_error(layer);
    return layer->has_ended || layer->unpacking->error ? NULL : entry;
}

static struct archive_entry *first_entry(struct layer *layer)
{
    if (archive_read_open(layer->archive, layer, NULL, feed_archive, NULL) == ARCHIVE_OK)
        return next_entry(layer);
    fail_with_archive_error(layer);
    return NULL;
}

static struct error *take_error(struct layer *layer, const char *path)
{
    return error_context(take(layer->unpacking->error), "%s", path);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_LAYERS bounds the depth */

static struct error *unpack_layer(struct layer *layer, const char *path);

static struct error *unpack_members(struct layer *archive, struct archive_entry *entry,
                                    const char *path)
{
    archive->is_packed = archive->is_member = true;
    for (; entry; entry = next_entry(archive)) {
        const char *name = archive_entry_pathname(entry);

        if (!name)
            return error_new("%s: a name in it cannot be read, or the locale C.UTF-8 is missing "
                             "(unpack it first)",
                             path);
        AUTO_FREE char *member = format_string("%s/%s", path, name);
        bool is_wanted = archive_entry_filetype(entry) == AE_IFREG &&
                         !archive_entry_hardlink(entry) &&
                         archive->unpacking->visitor->wants_member(name);
        struct error *error = is_wanted ? unpack_layer(archive, member) : NULL;

        if (error)
            return error;
        layer_drain(archive);
        if (archive->unpacking->error)
            return take_error(archive, member);
    }
    layer_drain(archive->outer);
    return take_error(archive, path);
}

static struct error *unpack_archive_or_plain(struct layer *outer, const char *path)
{
    AUTO_LAYER struct layer *layer = archive_layer_create(outer);
    const struct unpack_visitor *visitor = layer->unpacking->visitor;

    archive_read_support_format_tar(layer->archive);
    archive_read_support_format_zip_streamable(layer->archive);
    struct archive_entry *entry = first_entry(layer);
    int format = archive_format(layer->archive);

    if (layer->unpacking->error)
        return take_error(layer, path);
    if (format != ARCHIVE_FORMAT_RAW && format != ARCHIVE_FORMAT_EMPTY)
        return unpack_members(layer, entry, path);
    struct unpacked_file content = {.path = path,
                                    .fd = layer->unpacking->fd,
                                    .is_packed = layer->is_packed,
                                    .is_member = layer->is_member,
                                    .layer = layer};

    return error_context(visitor->visit(visitor->context, &content), "%s", path);
}

static struct error *unpack_gzip(struct layer *outer, const char *path)
{
    AUTO_LAYER struct layer *layer = layer_create(outer);

    if (inflateInit2(&layer->gzip, GZIP_WINDOW_BITS) != Z_OK)
        out_of_memory();
    layer->produce = produce_from_gzip;
    layer->is_packed = true;
    return unpack_layer(layer, path);
}

/*
 * Decompression gets a layer of its own, because the tar reader would stop before the checksum at
 * the end of the compressed data.
 */
static struct error *unpack_layer(struct layer *layer, const char *path)
{
    if (layer->depth + 2 >= MAX_LAYERS)
        return error_new("%s: it is packed too many times over (unpack it first)", path);
    char start[sizeof(layer->peeked)] = "";

    layer->peeked_bytes = layer_read(layer, sizeof(start), start);
    memcpy(layer->peeked, start, sizeof(start));
    if (memcmp(start, GZIP_MAGIC, sizeof(start)) == 0)
        return unpack_gzip(layer, path);

    AUTO_LAYER struct layer *inner = archive_layer_create(layer);

    archive_read_support_filter_zstd(inner->archive);
    archive_read_support_filter_xz(inner->archive);
    archive_read_support_filter_bzip2(inner->archive);
    first_entry(inner);
    if (layer->unpacking->error)
        return take_error(layer, path);
    if (archive_filter_code(inner->archive, 0) == ARCHIVE_FILTER_NONE)
        return unpack_archive_or_plain(inner, path);
    inner->is_packed = true;
    return unpack_layer(inner, path);
}

/* NOLINTEND(misc-no-recursion) */

struct error *unpack_each(const char *path, const struct unpack_visitor *visitor)
{
    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_system(errno, "%s: cannot open it", path);
    struct unpacking unpacking = {.visitor = visitor, .fd = fd};
    AUTO_LAYER struct layer *file = allocate(1, sizeof(*file));

    file->unpacking = &unpacking;
    file->produce = produce_from_file;
    struct error *error = unpack_layer(file, path);

    /* The read-ahead thread may have met a later error than the one that stopped the visitor. */
    error_destroy(unpacking.error);
    return error;
}

size_t unpacked_read(const struct unpacked_file *content, size_t size, char *out)
{
    return layer_read(content->layer, size, out);
}

struct error *unpacked_take_error(const struct unpacked_file *content)
{
    return take(content->layer->unpacking->error);
}
