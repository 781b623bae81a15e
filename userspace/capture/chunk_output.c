// SPDX-License-Identifier: BSD-2-Clause
/* Compresses chunks with zlib, and queues them for the background thread. */
#include "capture/chunk_output.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <zlib.h>

#include "base/files.h"

/* A chunk is compressed once a second, with cold caches, so small zlib tables are faster. */
#define WINDOW_BITS 13
#define MEMORY_LEVEL 6

/*
 * Room for more than 5 s of a busy 8-GPU host's records. The queue fills only while the file system
 * stalls.
 */
#define MAX_QUEUED_BYTES (128 << 20)

struct queued_chunk {
    STAILQ_ENTRY(queued_chunk) link;
    struct chunk_header header;
    uint8_t raw[];
};

struct chunk_output {
    int fd;
    _Atomic int write_errno;
    _Atomic uint64_t size_bytes;
    z_stream deflater;
    uint8_t stored[sizeof(struct chunk_header) + CHUNK_MAX_STORED_BYTES];

    bool has_thread;
    pthread_t thread;
    pthread_mutex_t mutex; /* protects the members below */
    pthread_cond_t changed;
    STAILQ_HEAD(, queued_chunk) queue; /* a chunk stays at the head while it is written */
    uint64_t queued_bytes;
    bool is_stopping;
};

struct chunk_output *chunk_output_create(int fd, uint64_t written_bytes)
{
    struct chunk_output *output = allocate(1, sizeof(*output));

    if (deflateInit2(&output->deflater, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
    output->fd = fd;
    output->size_bytes = written_bytes;
    pthread_mutex_init(&output->mutex, NULL);
    pthread_cond_init(&output->changed, NULL);
    STAILQ_INIT(&output->queue);
    return output;
}

void chunk_output_destroy(struct chunk_output *output)
{
    chunk_output_stop_thread(output);
    pthread_cond_destroy(&output->changed);
    pthread_mutex_destroy(&output->mutex);
    deflateEnd(&output->deflater);
    free(output);
}

/* An upper bound on a chunk's size in the file. zlib slightly expands incompressible data. */
static uint64_t max_stored_bytes(const struct chunk_header *header)
{
    return sizeof(*header) + header->raw_bytes + header->raw_bytes / 64 + 64;
}

static int compress_and_write(struct chunk_output *output, struct chunk_header header,
                              const uint8_t *raw)
{
    z_stream *deflater = &output->deflater;
    uint8_t *payload = output->stored + sizeof(header);

    deflateReset(deflater);
    deflater->next_in = (Bytef *)raw;
    deflater->avail_in = header.raw_bytes;
    deflater->next_out = payload;
    deflater->avail_out = CHUNK_MAX_STORED_BYTES;
    if (deflate(deflater, Z_FINISH) != Z_STREAM_END)
        return EOVERFLOW;
    memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
    header.stored_bytes = (uint32_t)deflater->total_out;
    header.payload_crc = (uint32_t)crc32(0, payload, header.stored_bytes);
    header.header_crc =
        (uint32_t)crc32(0, (const Bytef *)&header, offsetof(struct chunk_header, header_crc));
    memcpy(output->stored, &header, sizeof(header));
    output->size_bytes += sizeof(header) + header.stored_bytes;
    return write_all(output->fd, output->stored, sizeof(header) + header.stored_bytes);
}

static void write_chunk(struct chunk_output *output, struct chunk_header header, const uint8_t *raw)
{
    if (!output->write_errno)
        output->write_errno = compress_and_write(output, header, raw);
}

static void *write_queue(void *context)
{
    struct chunk_output *output = context;

    pthread_mutex_lock(&output->mutex);
    while (!output->is_stopping || !STAILQ_EMPTY(&output->queue)) {
        struct queued_chunk *chunk = STAILQ_FIRST(&output->queue);

        if (!chunk) {
            pthread_cond_wait(&output->changed, &output->mutex);
            continue;
        }
        pthread_mutex_unlock(&output->mutex);
        write_chunk(output, chunk->header, chunk->raw);
        pthread_mutex_lock(&output->mutex);
        STAILQ_REMOVE_HEAD(&output->queue, link);
        output->queued_bytes -= chunk->header.raw_bytes;
        output->size_bytes -= max_stored_bytes(&chunk->header);
        free(chunk);
        pthread_cond_broadcast(&output->changed);
    }
    pthread_mutex_unlock(&output->mutex);
    return NULL;
}

/* If the thread cannot be created, chunks continue to be written synchronously. */
void chunk_output_start_thread(struct chunk_output *output)
{
    output->is_stopping = false;
    output->has_thread = pthread_create(&output->thread, NULL, write_queue, output) == 0;
}

void chunk_output_stop_thread(struct chunk_output *output)
{
    if (!output->has_thread)
        return;
    pthread_mutex_lock(&output->mutex);
    output->is_stopping = true;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->mutex);
    pthread_join(output->thread, NULL);
    output->has_thread = false;
}

bool chunk_output_put(struct chunk_output *output, struct chunk_header header, const uint8_t *raw)
{
    if (!output->has_thread) {
        write_chunk(output, header, raw);
        return true;
    }
    struct queued_chunk *chunk = reallocate(NULL, sizeof(*chunk) + header.raw_bytes, 1);

    chunk->header = header;
    memcpy(chunk->raw, raw, header.raw_bytes);
    pthread_mutex_lock(&output->mutex);
    bool has_room = output->queued_bytes + header.raw_bytes <= MAX_QUEUED_BYTES;

    if (has_room) {
        STAILQ_INSERT_TAIL(&output->queue, chunk, link);
        output->queued_bytes += header.raw_bytes;
        output->size_bytes += max_stored_bytes(&header);
        pthread_cond_broadcast(&output->changed);
    } else {
        free(chunk);
    }
    pthread_mutex_unlock(&output->mutex);
    return has_room;
}

void chunk_output_wait(struct chunk_output *output)
{
    pthread_mutex_lock(&output->mutex);
    while (!STAILQ_EMPTY(&output->queue))
        pthread_cond_wait(&output->changed, &output->mutex);
    pthread_mutex_unlock(&output->mutex);
}

uint64_t chunk_output_size_bytes(const struct chunk_output *output)
{
    return output->size_bytes;
}

int chunk_output_failure(const struct chunk_output *output)
{
    return output->write_errno;
}
