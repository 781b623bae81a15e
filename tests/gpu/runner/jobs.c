// SPDX-License-Identifier: BSD-2-Clause
#include "jobs.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "tests/gpu/contract.h"

#define LEAST_TIME_NS (3 * SECOND)
#define GRACE_NS (2 * SECOND)

struct setting setting;

PRINTF_LIKE(2, 3) static void set_variable(const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *value = format_string_v(format, arguments);
    va_end(arguments);
    setenv(name, value, 1);
}

static void set_environment(const struct job *job)
{
    const char *path = getenv("LD_LIBRARY_PATH") ?: "";

    if (setting.cuda && !(job->flags & JOB_OWN_CUDA)) {
        set_variable("LD_LIBRARY_PATH", "%s%s%s", setting.cuda, *path ? ":" : "", path);
        set_variable(CUDART_VARIABLE, "%s/libcudart.so.%d", setting.cuda, setting.cuda_major);
        set_variable(CUPTI_VARIABLE, "%s/libcupti.so.%d", setting.cuda, setting.cuda_major);
    }
    if (job->flags & JOB_TAPPED) {
        set_variable("STALLPLANE_CUPTI", "%s/libtap.so", setting.bundle);
        set_variable(FIXTURE_VARIABLE, "%s.jsonl", job->name);
    }
    if (job->flags & JOB_DORMANT)
        set_variable("CUDA_INJECTION64_PATH", "%s/libstallplane.so", setting.bundle);
}

static void redirect(int fd, const char *name, const char *suffix)
{
    AUTO_FREE char *path = format_string("%s%s", name, suffix);
    int opened = open(path, (fd ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY) | O_CLOEXEC, 0644);

    if (opened < 0 || dup2(opened, fd) < 0)
        err(126, "cannot open %s", path);
}

static _Noreturn void become(const struct job *job)
{
    const char *words[6 + ARRAY_LENGTH(job->words) + 1] = {setting.tracer, "record",  "--no-sudo",
                                                           "-o",           job->name, "--"};
    const char **command = job->flags & JOB_RECORDED ? words : words + 6;

    memcpy(words + 6, job->words, sizeof(job->words));
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* Ctrl-C does not reach our group */
    redirect(STDIN_FILENO, "/dev/null", "");
    redirect(STDOUT_FILENO, job->name, ".out");
    redirect(STDERR_FILENO, job->name, ".err");
    set_environment(job);
    execvp(command[0], (char **)command);
    err(127, "cannot run %s", command[0]);
}

static uint64_t time_left_ns(const struct job *job)
{
    return job->flags & JOB_ALWAYS ? UINT64_MAX : sub_sat(setting.deadline_ns, monotonic_ns());
}

struct error *job_start(struct job *job)
{
    if (time_left_ns(job) < LEAST_TIME_NS) {
        struct error *error = error_new("no time was left (run this check alone)");

        error->errnum = ETIME;
        return error;
    }
    job->pid = fork();
    if (job->pid == 0)
        become(job);
    return job->pid < 0 ? error_system(errno, "cannot start %s", job->name) : NULL;
}

/* Leaves a zombie, so that the group's id stays ours. */
static bool ends_by(pid_t pid, uint64_t deadline_ns, siginfo_t *end)
{
    for (;; usleep(2000)) {
        end->si_pid = 0;
        if (waitid(P_PID, (id_t)pid, end, WEXITED | WNOHANG | WNOWAIT) == 0 && end->si_pid)
            return true;
        if (monotonic_ns() > deadline_ns)
            return false;
    }
}

bool job_has_ended(const struct job *job)
{
    return ends_by(job->pid, 0, &(siginfo_t){0});
}

/* The tracer's report follows the job's message, and a traceback comes before Python's. */
static char *complaint_of(const char *name)
{
    AUTO_LINES struct lines lines = read_lines(name, ".err");
    const char *complaint = lines.count ? lines.items[0] : "it said nothing";

    vector_for_each (line, &lines) {
        if (starts_with(*line, "workload: "))
            return copy_string(*line);
        if (strstr(*line, "Error: "))
            complaint = *line;
    }
    return copy_string(complaint);
}

struct error *job_finish(struct job *job)
{
    uint64_t limit_ns = max_u64(time_left_ns(job), GRACE_NS);

    if (!(job->flags & JOB_TO_DEADLINE))
        limit_ns = min_u64(limit_ns, setting.limit_ns * (job->flags & JOB_SLOW ? 3 : 1));
    siginfo_t end = {0};
    bool has_ended = ends_by(job->pid, monotonic_ns() + limit_ns, &end);
    int expected = job->status;

    /* Asked first, a tracer finishes its capture, which may show where the job hung. */
    if (!has_ended && kill(-job->pid, SIGTERM) == 0)
        ends_by(job->pid, monotonic_ns() + GRACE_NS, &end);
    kill(-job->pid, SIGKILL);
    waitpid(job->pid, NULL, WNOHANG); /* one that is stuck in the driver never ends */
    if (!has_ended)
        return error_new("%s hung, and was ended after %lu s", job->name, limit_ns / SECOND);
    job->status = end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
    if (job->status == expected)
        return NULL;
    if (job->status > 128 && sigabbrev_np(job->status - 128))
        return error_new("%s died of SIG%s", job->name, sigabbrev_np(job->status - 128));
    AUTO_FREE char *complaint = complaint_of(job->name);

    return error_new("%s exited with %d: %s", job->name, job->status, complaint);
}

struct error *job_run(struct job *job)
{
    return job_start(job) ?: job_finish(job);
}

struct lines read_lines(const char *name, const char *suffix)
{
    AUTO_FREE char *path = format_string("%s%s", name, suffix);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    struct lines lines = {0};

    for (size_t room = 0; file && getline(&line, &room, file) > 0;)
        vector_push(&lines, format_string("%.*s", (int)strcspn(line, "\n"), line));
    return lines;
}

void lines_deinit(struct lines *lines)
{
    vector_for_each (line, lines)
        free(*line);
    vector_deinit(lines);
}

char *answer_text(const char *name, const char *key)
{
    AUTO_LINES struct lines lines = read_lines(name, ".out");

    vector_for_each (line, &lines)
        if (starts_with(*line, key) && (*line)[strlen(key)] == ' ')
            return copy_string(*line + strlen(key) + 1);
    return copy_string("");
}

long answer(const char *name, const char *key)
{
    AUTO_FREE char *text = answer_text(name, key);

    return *text ? strtol(text, NULL, 10) : -1;
}
