// SPDX-License-Identifier: BSD-2-Clause
/* The capture-writer process, which copies chunks from the collector's pipe to the file. */
#include "recording/file_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/os/spawn.h"
#include "capture/chunk.h"
#include "recording/thinning.h"

#define PIPE_BYTES (1 << 20) /* enough for a whole chunk */
#define FINISH_TIMEOUT_MS 60000
#define PIPE_FD 3
#define CAPTURE_FD 4

/* Returns 0 or an errno. A partial last chunk, which a killed collector may leave, is dropped. */
static int copy_chunks(FILE *in, uint64_t bound_bytes)
{
    CLEANUP(thinning_destroy_indirect)
    struct thinning *thinning = thinning_create(CAPTURE_FD, bound_bytes ? bound_bytes : UINT64_MAX);
    struct capture_header skipped; /* the file already has a header */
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

/*
 * The writer closes the descriptors that it inherited, so that it does not keep the job's pipes and
 * terminal open. It calls setsid so that Ctrl-C does not reach it.
 */
static _Noreturn void run_writer(int pipe_fd, int capture_fd, int status_fd, uint64_t bound_bytes)
{
    ignore_job_signals();
    setsid();
    prctl(PR_SET_NAME, "capture-writer");
    if (!keep_only_descriptors((int[]){pipe_fd, capture_fd, status_fd}, 3, PIPE_FD))
        _exit(errno);
    for (int fd = 0; fd < PIPE_FD; fd++)
        close(fd);
    FILE *in = fdopen(PIPE_FD, "r");

    _exit(in ? copy_chunks(in, bound_bytes) : errno);
}

struct error *file_writer_start(struct file_writer *writer, int capture_fd, uint64_t bound_bytes,
                                int *pipe_fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the capture");
    AUTO_CLOSE int reading = ends[0], writing = ends[1];
    struct error *error = spawn("the capture's writer", 0, &writer->pid, &writer->status_fd);

    if (error)
        return error;
    if (!writer->pid)
        run_writer(reading, capture_fd, writer->status_fd, bound_bytes);
    fcntl(writing, F_SETPIPE_SZ, PIPE_BYTES);
    *pipe_fd = take_fd(&writing);
    return NULL;
}

/*
 * The wait has a timeout, so that a hung file system cannot block this process, nor a scheduler
 * (such as Slurm) that waits for this process.
 */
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
