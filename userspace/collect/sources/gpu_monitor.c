// SPDX-License-Identifier: BSD-2-Clause
/* Starts and stops the NVML helper process, and reads its socket without blocking. */
#include "collect/sources/gpu_monitor.h"

#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/installation.h"

#define EXIT_TIMEOUT_MS 100

void gpu_monitor_spawn(struct gpu_monitor *monitor)
{
    AUTO_FREE char *path = find_installed_helper(NVML_HELPER);
    posix_spawn_file_actions_t actions;
    int ends[2];

    monitor->was_spawned = true;
    /* Do not start another helper while the previous one is stuck in the driver. */
    if (monitor->stuck_helper && waitpid(monitor->stuck_helper, NULL, WNOHANG) == 0)
        return;
    if (!path || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (posix_spawn(&monitor->helper, path, &actions, NULL, (char *[]){path, NULL}, environ) == 0) {
        monitor->socket_fd = ends[0];
    } else {
        monitor->helper = 0;
        close(ends[0]);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
}

void gpu_monitor_start(struct gpu_monitor *monitor)
{
    struct iovec byte = {.iov_base = "", .iov_len = 1};

    if (!monitor->was_spawned)
        gpu_monitor_spawn(monitor);
    if (monitor->helper && !monitor->was_started)
        sendmsg(monitor->socket_fd, &(struct msghdr){.msg_iov = &byte, .msg_iovlen = 1},
                MSG_NOSIGNAL);
    monitor->was_started = true;
}

static void end_helper(struct gpu_monitor *monitor)
{
    int waited_ms = 0;

    if (!monitor->helper)
        return;
    close(monitor->socket_fd);
    for (; waited_ms < EXIT_TIMEOUT_MS && waitpid(monitor->helper, NULL, WNOHANG) == 0; waited_ms++)
        poll(NULL, 0, 1);
    monitor->stuck_helper = waited_ms == EXIT_TIMEOUT_MS ? monitor->helper : 0;
    monitor->helper = 0;
}

void gpu_monitor_stop(struct gpu_monitor *monitor)
{
    end_helper(monitor);
    monitor->was_spawned = monitor->was_started = false;
}

static const char *list_pids(struct gpu_monitor *monitor)
{
    const struct gpu_reading *reading = &monitor->reading;
    size_t used = 0;

    for (size_t i = 0; i < min_u64(reading->process_count, MAX_GPU_PROCESSES); i++)
        used += (size_t)snprintf(monitor->pids + used, sizeof(monitor->pids) - used, "%s%u",
                                 i ? " " : "", reading->pids[i]);
    return used ? monitor->pids : NULL;
}

bool gpu_monitor_next(struct gpu_monitor *monitor, struct record *record)
{
    struct gpu_reading *reading = &monitor->reading;
    struct iovec whole = {.iov_base = reading, .iov_len = sizeof(*reading)};

    if (!monitor->helper)
        return false;
    ssize_t size = recvmsg(monitor->socket_fd, &(struct msghdr){.msg_iov = &whole, .msg_iovlen = 1},
                           MSG_DONTWAIT);

    if (size != sizeof(*reading)) {
        if (size >= 0 || errno != EAGAIN)
            end_helper(monitor);
        return false;
    }
    reading->uuid[sizeof(reading->uuid) - 1] = '\0';
    *record = (struct record){
        .kind = RECORD_GPU_HEALTH,
        .time_ns = monotonic_ns(),
        .gpu_health =
            {
                .uuid = reading->uuid,
                .index = reading->index,
                .known = reading->known,
                .clock_mhz = reading->clock_mhz,
                .max_clock_mhz = reading->max_clock_mhz,
                .throttles = reading->throttles,
                .busy_percent = reading->busy_percent,
                .power_w = reading->power_w,
                .power_limit_w = reading->power_limit_w,
                .temperature_c = reading->temperature_c,
                .pcie_generation = reading->pcie_generation,
                .max_pcie_generation = reading->max_pcie_generation,
                .pcie_width = reading->pcie_width,
                .max_pcie_width = reading->max_pcie_width,
                .pids = list_pids(monitor),
                .uncorrected_errors = reading->uncorrected_errors,
                .link_errors = reading->link_errors,
                .faults = reading->faults,
                .xid = reading->xid,
            },
    };
    return true;
}
