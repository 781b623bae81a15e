// SPDX-License-Identifier: BSD-2-Clause
#include "recording/file_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/files.h"
#include "capture/chunk.h"
#include "recording/thinning.h"

#define PIPE_BYTES (1 << 20) /* a whole chunk */
#define FINISH_TIMEOUT_MS 60000

enum {
    PIPE_FD = 3,
    CAPTURE_FD,
    STATUS_FD,
    FIRST_UNUSED_FD
};

/* A collector that is killed may leave half a chunk. */
static int copy_chunks(FILE *in, uint64_t bound_bytes)
{
    CLEANUP(thinning_destroy_indirect)
    struct thinning *thinning = thinning_create(CAPTURE_FD, bound_bytes ? bound_bytes : UINT64_MAX);
    struct capture_header skipped;
    struct chunk_header header;

    if (fread(&skipped, sizeof(skipped), 1, in) != 1)
        return 0;
    while (fread(&header, sizeof(header), 1, in) == 1 && chunk_header_is_valid(&header)) {
        AUTO_FREE uint8_t *payload = reallocate(NULL, header.stored_bytes, 1);

        if (fread(payload, header.stored_bytes, 1, in) != 1)
            break;
        int failure = thinning_add(thinning, &header, take(payload));

        if (failure)
            return failure;
    }
    return thinning_finish(thinning);
}

/* Holding the job's pipes or terminal would keep them open, and Ctrl-C must not reach us. */
static bool detach(const int kept[3])
{
    static const int ignored[] = {SIGXFSZ, SIGTERM, SIGINT, SIGHUP};
    int moved[3];

    for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    prctl(PR_SET_NAME, "capture-writer");
    for (int i = 0; i < 3; i++)
        moved[i] = fcntl(kept[i], F_DUPFD, FIRST_UNUSED_FD);
    for (int i = 0; i < 3; i++)
        if (dup2(moved[i], PIPE_FD + i) < 0)
            return false;
    closefrom(FIRST_UNUSED_FD);
    for (int fd = 0; fd < PIPE_FD; fd++)
        close(fd);
    return true;
}

struct error *file_writer_start(struct file_writer *writer, int capture_fd, uint64_t bound_bytes,
                                int *pipe_fd)
{
    int data[2], status[2];

    if (pipe2(data, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the capture");
    AUTO_CLOSE int reading = data[0], writing = data[1];

    if (pipe2(status, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the capture");
    AUTO_CLOSE int ours = status[0], theirs = status[1];

    fcntl(writing, F_SETPIPE_SZ, PIPE_BYTES);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, we would never learn the exit status */
    pid_t child = fork();

    if (child < 0)
        return error_system(errno, "cannot start a process to write the capture");
    if (child == 0) {
        FILE *in = detach((int[]){reading, capture_fd, theirs}) ? fdopen(PIPE_FD, "r") : NULL;

        _exit(in ? copy_chunks(in, bound_bytes) : errno);
    }
    *writer = (struct file_writer){.pid = child, .status_fd = take_fd(&ours)};
    *pipe_fd = take_fd(&writing);
    return NULL;
}

/* A file system that never answers must not keep us, and so the job's scheduler, waiting. */
int file_writer_finish(struct file_writer *writer)
{
    AUTO_CLOSE int status_fd = writer->status_fd;
    struct pollfd closed = {.fd = status_fd, .events = POLLIN};
    pid_t pid = writer->pid;
    int status;

    writer->pid = 0;
    kill(pid, SIGCONT);
    if (TEMP_FAILURE_RETRY(poll(&closed, 1, FINISH_TIMEOUT_MS)) == 0)
        return ETIMEDOUT;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPIPE;
}
