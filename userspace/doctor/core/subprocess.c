// SPDX-License-Identifier: BSD-2-Clause
/* Runs functions and programs in child processes, with a timeout. */
#include "doctor/core/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/spawn.h"
#include "base/units.h"

#define POLL_MS 2 /* a pidfd would avoid polling, but old seccomp filters refuse it */
#define KILL_TIMEOUT_NS SECOND
#define EXIT_CANNOT_RUN 126

/* Memory that the parent and the child both map. */
struct shared {
    /* `work` returned. An exit status of 0 does not show this, since a library may call exit(0). */
    bool has_returned;
    _Alignas(max_align_t) char result[];
};

struct child {
    subprocess_work *work;
    const void *context;
    struct shared *shared;
    struct subprocess_output *output; /* NULL to discard the output */
    pid_t pid;
    int output_fd;
};

_Noreturn static void run_child(const struct child *child, int output_fd)
{
    AUTO_CLOSE int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

    setsid();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Not dup2: if null_fd is already 0, dup2 would leave its close-on-exec flag set. */
    close(STDIN_FILENO);
    fcntl(null_fd, F_DUPFD, STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    child->work(child->context, child->shared->result);
    child->shared->has_returned = true;
    _exit(EXIT_SUCCESS);
}

/*
 * Returns whether it read anything. Excess output is read and dropped, so the child cannot block.
 */
static bool read_output(struct child *child, int timeout_ms)
{
    struct subprocess_output *output = child->output;
    char bytes[4096];

    if (poll(&(struct pollfd){.fd = child->output_fd, .events = POLLIN}, 1, timeout_ms) <= 0)
        return false;
    ssize_t got = read(child->output_fd, bytes, sizeof(bytes));

    if (got <= 0) {
        close_indirect(&child->output_fd);
    } else if (output) {
        size_t kept = min_u64((size_t)got, SUBPROCESS_OUTPUT_BYTES - output->size);

        *(char *)mempcpy(output->bytes + output->size, bytes, kept) = '\0';
        output->size += kept;
    }
    return got > 0;
}

/*
 * Returns whether the child ended in time. Does not reap it, so that its process group id cannot be
 * reused yet.
 */
static bool await_end(struct child *child, uint64_t timeout_ns, siginfo_t *end)
{
    for (uint64_t start_ns = monotonic_ns();; read_output(child, POLL_MS)) {
        *end = (siginfo_t){0};
        waitid(P_PID, (id_t)child->pid, end, WEXITED | WNOHANG | WNOWAIT);
        if (end->si_pid || monotonic_ns() - start_ns > timeout_ns)
            return end->si_pid != 0;
    }
}

static struct error *wait_for(struct child *child, uint64_t timeout_ns)
{
    siginfo_t end;
    bool has_ended = await_end(child, timeout_ns, &end);

    kill(child->pid, SIGKILL);
    kill(-child->pid, SIGKILL);
    /* A child that is stuck in a driver cannot be killed, and is left behind. */
    if (await_end(child, KILL_TIMEOUT_NS, &(siginfo_t){0}))
        waitpid(child->pid, NULL, 0);
    while (child->output && child->output->size < SUBPROCESS_OUTPUT_BYTES && read_output(child, 0))
        continue;

    if (has_ended && end.si_code == CLD_EXITED)
        return end.si_status ? error_new("exited with status %d", end.si_status) : NULL;
    struct error *error =
        has_ended ? error_new("crashed with SIG%s", sigabbrev_np(end.si_status) ?: "RT")
                  : error_new("did not answer within %s", format_duration(timeout_ns).text);
    error->errnum = has_ended ? EINTR : ETIMEDOUT;
    return error;
}

static struct error *run(struct child *child, uint64_t timeout_ns)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(errno, "could not be started");
    child->output_fd = ends[0];
    struct error *error = spawn("a process", SPAWN_DIES_WITH_PARENT, &child->pid, NULL);

    if (!error && child->pid == 0)
        run_child(child, ends[1]);
    close(ends[1]);
    if (!error)
        error = wait_for(child, timeout_ns);
    close_indirect(&child->output_fd);
    return error;
}

struct error *subprocess_call(subprocess_work *work, const void *context, uint64_t timeout_ns,
                              void *result, size_t result_size)
{
    size_t size = sizeof(struct shared) + result_size;
    struct shared *shared =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        out_of_memory();
    struct child child = {.work = work, .context = context, .shared = shared};
    struct error *error = run(&child, timeout_ns);

    if (!error && !shared->has_returned)
        error = error_new("exited with status 0");
    memcpy(result, shared->result, result_size);
    munmap(shared, size);
    return error;
}

static void execute(const void *context, void *result)
{
    char *const *arguments = context;

    setenv("LC_ALL", "C", 1);
    execv(arguments[0], arguments);
    dprintf(STDERR_FILENO, "%s\n", strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

struct error *subprocess_execute(const char *const *arguments, uint64_t timeout_ns,
                                 struct subprocess_output *output)
{
    struct shared unused;
    struct child child = {
        .work = execute, .context = arguments, .shared = &unused, .output = output};

    output->size = 0;
    output->bytes[0] = '\0';
    return run(&child, timeout_ns);
}

char *program_in(const char *directory, const char *name)
{
    AUTO_FREE char *path = format_string("%s/%s", *directory ? directory : ".", name);
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
        return take(path);
    return NULL;
}

char *program_on_path(const char *name)
{
    AUTO_FREE char *directories = copy_string(getenv("PATH") ?: "/bin:/usr/bin");
    char *path = NULL;

    for (char *rest = directories; rest && !path;)
        path = program_in(strsep(&rest, ":"), name);
    return path;
}
