// SPDX-License-Identifier: BSD-2-Clause
#include "import/input/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "base/files.h"

#define WINDOW_BYTES (256 << 10)
#define MAX_SPOOLED_BYTES INT32_MAX /* protobuf writes no larger message */

/* Unpacking takes about as long as parsing, so another thread is a window ahead. */
struct read_ahead {
    pthread_t thread;
    const struct unpacked *content;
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
        ahead->size = unpacked_read(ahead->content, WINDOW_BYTES, ahead->window);
        sem_post(&ahead->is_ready);
        TEMP_FAILURE_RETRY(sem_wait(&ahead->is_wanted));
    }
    return NULL;
}

/* NULL if there can be no thread. */
static struct read_ahead *read_ahead_create(const struct unpacked *content)
{
    struct read_ahead *ahead = allocate(1, sizeof(*ahead));

    ahead->content = content;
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

struct error *source_init(struct source *source, const struct unpacked *content)
{
    struct stat status;

    *source = (struct source){.content = content, .window = window_create()};
    source->at = source->end = source->window;
    if (fstat(content->fd, &status) < 0)
        return error_system(errno, "cannot read it");
    source->progress = (struct progress){"Reading", content->path,
                                         S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0};
    /* On a pipe the thread might block, and could not be ended. */
    if (content->is_packed && S_ISREG(status.st_mode))
        source->ahead = read_ahead_create(content);
    if (!source_refill(source))
        source_fail(source, 0, "the file is empty (let the profiler finish, and copy it again)");
    return take(source->error);
}

void source_deinit(struct source *source)
{
    progress_end(&source->progress);
    if (source->ahead)
        read_ahead_destroy(source->ahead);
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
    source->error =
        error_new("at byte %" PRIu64 "%s: %s", offset,
                  source->content->is_packed ? " of its unpacked contents" : "", message);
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
                                         ? (uint64_t)lseek(source->content->fd, 0, SEEK_CUR)
                                         : source->window_offset);
    size_t size = source->ahead ? read_ahead_take(source->ahead, &source->window)
                                : unpacked_read(source->content, WINDOW_BYTES, source->window);

    source->at = source->window;
    source->end = source->window + size;
    source->window[size] = '\0';
    if (!size)
        source->error = unpacked_take_error(source->content);
    return size > 0;
}

struct error *source_spool(struct source *source, int *fd, uint64_t *size_bytes)
{
    const struct unpacked *content = source->content;
    struct stat status;

    if (!content->is_packed && fstat(content->fd, &status) == 0 && S_ISREG(status.st_mode)) {
        *size_bytes = (uint64_t)status.st_size;
        *fd = dup(content->fd);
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
