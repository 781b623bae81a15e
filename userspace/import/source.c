// SPDX-License-Identifier: BSD-2-Clause
#include "import/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "base/files.h"
#include "import/unpacker.h"

#define WINDOW_BYTES (256 << 10)
#define MAX_SPOOLED_BYTES INT32_MAX /* protobuf writes no larger message */

/* Unpacking takes about as long as parsing, so another thread is a window ahead. */
struct read_ahead {
    pthread_t thread;
    struct unpacker *unpacker;
    sem_t is_wanted;
    sem_t is_ready;
    char *window; /* NULL tells the thread to end */
    size_t size;
};

static char *window_create(void)
{
    return allocate(WINDOW_BYTES + sizeof(uint64_t), 1);
}

static void *read_ahead(void *context)
{
    struct read_ahead *ahead = context;

    while (ahead->window) {
        ahead->size = unpacker_read(ahead->unpacker, WINDOW_BYTES, ahead->window);
        sem_post(&ahead->is_ready);
        TEMP_FAILURE_RETRY(sem_wait(&ahead->is_wanted));
    }
    return NULL;
}

/* NULL if there can be no thread. */
static struct read_ahead *read_ahead_create(struct unpacker *unpacker)
{
    struct read_ahead *ahead = allocate(1, sizeof(*ahead));

    ahead->unpacker = unpacker;
    ahead->window = window_create();
    sem_init(&ahead->is_wanted, 0, 0);
    sem_init(&ahead->is_ready, 0, 0);
    if (pthread_create(&ahead->thread, NULL, read_ahead, ahead) == 0)
        return ahead;
    free(ahead->window);
    free(ahead);
    return NULL;
}

static void read_ahead_destroy(struct read_ahead *ahead)
{
    TEMP_FAILURE_RETRY(sem_wait(&ahead->is_ready));
    free(take(ahead->window));
    sem_post(&ahead->is_wanted);
    pthread_join(ahead->thread, NULL);
    free(ahead);
}

/* Swaps windows. After the last the thread rests, and each call gives that result again. */
static size_t read_ahead_take(struct read_ahead *ahead, char **window)
{
    TEMP_FAILURE_RETRY(sem_wait(&ahead->is_ready));
    size_t size = ahead->size;

    if (size > 0) {
        char *spent = *window;

        *window = ahead->window;
        ahead->window = spent;
    }
    sem_post(size > 0 ? &ahead->is_wanted : &ahead->is_ready);
    return size;
}

struct error *source_init(struct source *source, const char *path)
{
    struct stat status;

    *source = (struct source){.window = window_create()};
    source->at = source->end = source->window;
    source->fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0)
        return error_system(errno, "cannot open it");
    if (fstat(source->fd, &status) < 0)
        return error_system(errno, "cannot read it");
    if (S_ISDIR(status.st_mode))
        return error_new("it is a directory with no .json, .json.gz or .xplane.pb file (name the "
                         "one that holds them)");
    source->progress =
        (struct progress){"Reading", path, S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0};
    source->unpacker = unpacker_create(source->fd);
    source->is_packed = source->unpacker->is_packed;
    /* On a pipe the thread might block, and could not be ended. */
    if (source->is_packed && S_ISREG(status.st_mode))
        source->ahead = read_ahead_create(source->unpacker);
    if (!source_refill(source))
        source_fail(source, 0, "the file is empty (let the profiler finish, and copy it again)");
    return take(source->error);
}

void source_deinit(struct source *source)
{
    progress_end(&source->progress);
    if (source->ahead)
        read_ahead_destroy(source->ahead);
    if (source->unpacker)
        unpacker_destroy(source->unpacker);
    close_indirect(&source->fd);
    free(source->window);
    error_destroy(source->error);
}

void source_fail(struct source *source, uint64_t offset, const char *format, ...)
{
    va_list arguments;

    source->at = source->end;
    if (source->error)
        return;
    va_start(arguments, format);
    AUTO_FREE char *message = format_string_v(format, arguments);
    va_end(arguments);
    source->error = error_new("at byte %" PRIu64 "%s: %s", offset,
                              source->is_packed ? " of its unpacked contents" : "", message);
}

void source_fail_as_cut(struct source *source, uint64_t offset)
{
    source_fail(source, offset, "the file is cut off (let the profiler finish, and copy it again)");
}

bool source_refill(struct source *source)
{
    if (source->error)
        return false;
    source->window_offset += (uint64_t)(source->end - source->window);
    progress_show(&source->progress, source->progress.total
                                         ? (uint64_t)lseek(source->fd, 0, SEEK_CUR)
                                         : source->window_offset);
    size_t size = source->ahead ? read_ahead_take(source->ahead, &source->window)
                                : unpacker_read(source->unpacker, WINDOW_BYTES, source->window);

    source->at = source->window;
    source->end = source->window + size;
    source->window[size] = '\0';
    if (!size)
        source->error = take(source->unpacker->error);
    return size > 0;
}

struct error *source_spool(struct source *source, int *fd, uint64_t *size_bytes)
{
    struct stat status;

    if (!source->is_packed && fstat(source->fd, &status) == 0 && S_ISREG(status.st_mode)) {
        *size_bytes = (uint64_t)status.st_size;
        *fd = dup(source->fd);
        return *fd < 0 ? error_system(errno, "cannot read it") : NULL;
    }
    struct error *error = scratch_file_create(fd);
    if (error)
        return error;
    do {
        int errnum = write_all(*fd, source->window, (size_t)(source->end - source->window));

        if (errnum)
            return scratch_file_error(errnum);
        if (source->window_offset > MAX_SPOOLED_BYTES)
            source_fail(source, MAX_SPOOLED_BYTES,
                        "it goes on past 2 GiB, as no XSpace does (profile fewer steps)");
    } while (source_refill(source));
    *size_bytes = source->window_offset;
    return take(source->error);
}

static const char *scratch_directory(void)
{
    const char *directory = getenv("TMPDIR");

    return directory && *directory ? directory : "/tmp";
}

struct error *scratch_file_error(int errnum)
{
    return error_remedy(
        error_system(errnum, "cannot use a scratch file in %s", scratch_directory()),
        "set TMPDIR to a directory that has room");
}

struct error *scratch_file_create(int *fd)
{
    AUTO_FREE char *path = format_string("%s/stallplane-XXXXXX", scratch_directory());

    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return scratch_file_error(errno);
    unlink(path);
    return NULL;
}
