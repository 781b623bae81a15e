// SPDX-License-Identifier: BSD-2-Clause
/* Parsers for a thread's schedstat and stat files. */
#include "collect/sampler/task_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

#define PF_FORKNOEXEC 0x40
#define EXIT_SIGNAL_MASK 0x7f

static const char *const file_names[TASK_FILES] = {
    [TASK_SCHEDSTAT] = "schedstat", [TASK_SYSCALL] = "syscall", [TASK_STAT] = "stat",
    [TASK_STATUS] = "status",       [TASK_IO] = "io",           [TASK_CHILDREN] = "children",
};

void task_files_init(struct task_files *files, uint32_t pid, uint32_t tid, int fd_limit)
{
    *files = (struct task_files){.pid = pid, .tid = tid, .fd_limit = fd_limit};
    for (size_t i = 0; i < TASK_FILES; i++)
        files->fds[i] = -1;
}

void task_files_deinit(struct task_files *files)
{
    for (size_t i = 0; i < TASK_FILES; i++)
        close_indirect(&files->fds[i]);
}

bool task_read(struct task_files *files, enum task_file file, size_t size, char *text)
{
    int *fd = &files->fds[file];

    if (*fd < 0) {
        char path[64];

        snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", files->pid, files->tid,
                 file_names[file]);
        *fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *fd < 0 ? -1 : pread(*fd, text, size - 1, 0);
    int failure = errno;

    if (*fd >= files->fd_limit)
        close_indirect(fd);
    text[length > 0 ? length : 0] = '\0';
    errno = failure;
    return length >= 0;
}

bool task_read_counters(struct task_files *files, struct task_counters *counters)
{
    char text[96], *at = text;

    if (!task_read(files, TASK_SCHEDSTAT, sizeof(text), text))
        return false;
    counters->run_ns = strtoull(at, &at, 10);
    counters->queued_ns = strtoull(at, &at, 10);
    counters->runs = strtoull(at, &at, 10);
    return true;
}

/* The file has "TID (NAME) STATE" and then numbers. The name may contain parentheses. */
bool task_read_stat(struct task_files *files, struct task_stat *stat)
{
    /* The fields' numbers in proc_pid_stat(5). */
    enum {
        PARENT = 4,
        FLAGS = 9,
        MINOR_FAULTS = 10,
        MAJOR_FAULTS = 12,
        SYSTEM_TICKS = 15,
        CODE_END = 27,
        STACK_START = 28,
        CPU = 39,
        EXIT_CODE = 52,
    };
    uint64_t fields[EXIT_CODE + 1];
    char text[1024];

    task_read(files, TASK_STAT, sizeof(text), text);
    char *name = strchr(text, '('), *name_end = strrchr(text, ')');

    if (!name || !name_end || name_end < name || strlen(name_end) < strlen(") S "))
        return false;
    char *at = name_end + strlen(") S");

    for (size_t i = PARENT; i <= EXIT_CODE; i++)
        fields[i] = strtoull(at, &at, 10);
    *stat = (struct task_stat){
        .state = name_end[2],
        .parent_pid = (uint32_t)fields[PARENT],
        .cpu = (uint32_t)fields[CPU],
        .has_execed = !(fields[FLAGS] & PF_FORKNOEXEC),
        .minor_faults = fields[MINOR_FAULTS],
        .major_faults = fields[MAJOR_FAULTS],
        .system_ns = fields[SYSTEM_TICKS] * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK)),
        .image_id = fields[STACK_START] ? fields[STACK_START] + fields[CODE_END] : 0,
        /* A stopped thread has the signal that stopped it there. */
        .exit_signal = strchr("Tt", name_end[2]) ? 0 : fields[EXIT_CODE] & EXIT_SIGNAL_MASK,
    };
    snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

uint64_t labelled_number(const char *text, const char *label)
{
    const char *line = strstr(text, label);

    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}
