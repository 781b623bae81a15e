// SPDX-License-Identifier: BSD-2-Clause
/* The input's window, the thread that reads ahead, and scratch files. */
#include "import/input/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "base/files.h"

#define WINDOW_BYTES (256 << 10)
#define MAX_SPOOLED_BYTES INT32_MAX /* protobuf writes no larger message */

/* Unpacking takes about as long as parsing, so a second thread unpacks the next window. */
struct read_ahead {
    pthread_t thread;
    const struct unpacked_file *content;
    sem_t window_wanted;
    sem_t window_ready;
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
        sem_post(&ahead->window_ready);
        TEMP_FAILURE_RETRY(sem_wait(&ahead->window_wanted));
    }
    return NULL;
}

/* Returns NULL if the thread cannot be created. */
static struct read_ahead *read_ahead_create(const struct unpacked_file *content)
{
    struct read_ahead *ahead = allocate(1, sizeof(*ahead));

    ahead->content = content;
    ahead->window = window_create();
    sem_init(&ahead->window_wanted, 0, 0);
    sem_init(&ahead->window_ready, 0, 0);
    if (pthread_create(&ahead->thread, NULL, read_ahead, ahead) == 0)
        return ahead;
    free(ahead->window);
    free(ahead);
    return NULL;
}

static void read_ahead_destroy(struct read_ahead *ahead)
{
    TEMP_FAILURE_RETRY(sem_wait(&ahead->window_ready));
    free(take(ahead->window));
    sem_post(&ahead->window_wanted);
    pthread_join(ahead->thread, NULL);
    free(ahead);
}

/*
 * Exchanges the caller's window for the next one, and returns the new size. At the end of the file
 * the thread stays idle, and every call returns 0.
 */
static size_t read_ahead_swap(struct read_ahead *ahead, char **window)
{
    TEMP_FAILURE_RETRY(sem_wait(&ahead->window_ready));
    size_t size = ahead->size;

    if (size > 0) {
        char *consumed = *window;

        *window = ahead->window;
        ahead->window = consumed;
    }
    sem_post(size > 0 ? &ahead->window_wanted : &ahead->window_ready);
    return size;
}

struct error *input_file_init(struct input_file *input, const struct unpacked_file *content)
{
    struct stat status;

    *input = (struct input_file){.content = content, .window = window_create()};
    input->at = input->end = input->window;
    if (fstat(content->fd, &status) < 0)
        return error_system(errno, "cannot read it");
    input->progress = (struct progress){
        .verb = "Reading",
        .subject = content->path,
        .total = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
    };
    /*
     * Do not read ahead on a pipe: the thread might block in a read, and then could not be stopped.
     */
    if (content->is_packed && S_ISREG(status.st_mode))
        input->ahead = read_ahead_create(content);
    if (!input_file_refill(input))
        input_file_fail(input, 0, "the file is empty (let the profiler finish, and copy it again)");
    return take(input->error);
}

void input_file_deinit(struct input_file *input)
{
    progress_end(&input->progress);
    if (input->ahead)
        read_ahead_destroy(input->ahead);
    free(input->window);
    error_destroy(input->error);
}

void input_file_fail(struct input_file *input, uint64_t offset, const char *format, ...)
{
    va_list arguments;

    input->at = input->end;
    if (input->error)
        return;
    va_start(arguments, format);
    AUTO_FREE char *message = format_string_v(format, arguments);
    va_end(arguments);
    input->error = error_new("at byte %" PRIu64 "%s: %s", offset,
                             input->content->is_packed ? " of its unpacked contents" : "", message);
}

void input_file_fail_truncated(struct input_file *input, uint64_t offset)
{
    input_file_fail(input, offset,
                    "the file is cut off (let the profiler finish, and copy it again)");
}

bool input_file_refill(struct input_file *input)
{
    if (input->error)
        return false;
    input->window_offset += (uint64_t)(input->end - input->window);
    progress_show(&input->progress, input->progress.total
                                        ? (uint64_t)lseek(input->content->fd, 0, SEEK_CUR)
                                        : input->window_offset);
    size_t size = input->ahead ? read_ahead_swap(input->ahead, &input->window)
                               : unpacked_read(input->content, WINDOW_BYTES, input->window);

    input->at = input->window;
    input->end = input->window + size;
    input->window[size] = '\0';
    if (!size)
        input->error = unpacked_take_error(input->content);
    return size > 0;
}

struct error *input_file_open_seekable(struct input_file *input, int *fd, uint64_t *size_bytes)
{
    const struct unpacked_file *content = input->content;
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
        int errnum = write_all(*fd, input->window, (size_t)(input->end - input->window));

        if (errnum)
            return scratch_file_error(errnum);
        if (input->window_offset > MAX_SPOOLED_BYTES)
            input_file_fail(
                input, MAX_SPOOLED_BYTES,
                "the file is over 2 GiB, the limit for an XSpace (profile fewer steps)");
    } while (input_file_refill(input));
    *size_bytes = input->window_offset;
    return take(input->error);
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
