// SPDX-License-Identifier: BSD-2-Clause
#include "base/process_memory.h"

#include <fcntl.h>

#include "base/memory.h"

/*
 * The kernel checks the file's owner, and only then takes the memory, which by that time can be a
 * setuid program's. With CAP_SYS_PTRACE nothing else would stop us. The second opening fails then.
 */
int open_process_memory(pid_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%d/mem", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int again = fd < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);

    return again < 0 ? -1 : take_fd(&fd);
}
