// SPDX-License-Identifier: BSD-2-Clause
/* Finds dormant rings in /proc/PID/maps, and opens them through /proc/PID/map_files. */
#include "collect/agent/dormant_ring.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "base/text.h"
#include "collect/ipc/broker_client.h"
#include "collect/proc/procfs.h"

#define MAPS_LINE_ENDING(name) " /memfd:" name " (deleted)\n"
#define SHARED_PERMISSIONS " rw-s "

static const char *const maps_line_endings[] = {
    [ROLE_RECORDING] = MAPS_LINE_ENDING(DORMANT_RING_NAME),
    [ROLE_MONITOR] = MAPS_LINE_ENDING(MONITOR_RING_NAME),
    [ROLE_DETAILED_CAPTURE] = MAPS_LINE_ENDING(DETAILED_RING_NAME),
};

bool is_agent_library(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && starts_with(slash + 1, AGENT_LIBRARY);
}

/* Parses "START-END PERMISSIONS OFFSET DEVICE INODE PATH". False unless the mapping is shared. */
static bool parse_maps_line(char *line, struct dormant_mapping *mapping)
{
    char *at = line;

    mapping->start = strtoull(at, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    if (!starts_with(at, SHARED_PERMISSIONS))
        return false;
    at += strlen(SHARED_PERMISSIONS);
    strsep(&at, " ");
    strsep(&at, " ");
    mapping->inode = at ? strtoull(at, NULL, 10) : 0;
    return true;
}

void dormant_rings_find_for(uint32_t pid, enum collector_role role, struct dormant_rings *rings)
{
    AUTO_FREE char *line = NULL;
    AUTO_FCLOSE FILE *maps =
        process_open_stream((struct process_file){.kind = PROC_MAPS, .pid = pid});
    size_t capacity = 0;

    *rings = (struct dormant_rings){0};
    while (maps && rings->count < MAX_DORMANT_RINGS && getline(&line, &capacity, maps) >= 0) {
        rings->has_library |= is_agent_library(line);
        if (ends_with(line, maps_line_endings[role]) &&
            parse_maps_line(line, &rings->mappings[rings->count]))
            rings->count++;
    }
}

void dormant_rings_find(uint32_t pid, struct dormant_rings *rings)
{
    dormant_rings_find_for(pid, ROLE_RECORDING, rings);
}

static struct error *not_ready_error(void)
{
    return error_system(EAGAIN, "its dormant agent is not ready");
}

static struct error *open_ring(uint32_t pid, const struct dormant_mapping *mapping, uid_t owner,
                               int *fd)
{
    struct stat status;

    *fd = process_open((struct process_file){
        .kind = PROC_DORMANT_RING, .pid = pid, .number = mapping->start, .end = mapping->end});
    if (*fd < 0 && errno == EACCES && owner)
        return error_new("its dormant agent is another user's (run all of stallplane under sudo)");
    if (*fd < 0 && (errno == EPERM || errno == EACCES))
        return error_new(
            "activating its dormant agent needs CAP_SYS_ADMIN, and for another user's job "
            "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH (record as root)");
    if (*fd < 0 && errno != ENOENT && errno != ESRCH)
        return error_system(errno, "cannot open its dormant agent's memory");
    if (*fd < 0 || fstat(*fd, &status) < 0 || status.st_ino != mapping->inode)
        return not_ready_error();
    return NULL;
}

static struct error *other_version_error(void)
{
    return error_new("its " AGENT_LIBRARY " is of another version (record it with the stallplane "
                     "that came with that library)");
}

static struct error *lock_ring(uint32_t pid, int fd, const struct agent_ring *ring)
{
    uint32_t creator_pid = __atomic_load_n(&ring->shared->pid, __ATOMIC_ACQUIRE);

    /* Just after a fork, the child still has its parent's ring. */
    if (!creator_pid || creator_pid != inner_id_of(pid, pid))
        return not_ready_error();
    if (__atomic_load_n(&ring->shared->protocol, __ATOMIC_RELAXED) != AGENT_PROTOCOL)
        return other_version_error();
    /* The mapping keeps the lock after the descriptor is closed. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_new("another recording is using its dormant agent (let that one end first)");
    return NULL;
}

/*
 * Makes each agent's thread check its other rings. The thread waits on the futex of its
 * ROLE_RECORDING ring. Another collector may be using that ring, so set only STOP_RECHECK in it.
 */
static void request_recheck(uint32_t pid, uid_t owner)
{
    struct dormant_rings rings;
    struct agent_ring ring;

    dormant_rings_find(pid, &rings);
    for (size_t i = 0; i < rings.count; i++) {
        AUTO_CLOSE int fd = -1;
        AUTO_ERROR struct error *error = open_ring(pid, &rings.mappings[i], owner, &fd);

        if (error || !agent_ring_init(&ring, fd))
            continue;
        __atomic_fetch_or(&ring.shared->stop, STOP_RECHECK, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &ring.shared->stop, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
        agent_ring_deinit(&ring);
    }
}

struct error *dormant_ring_activate(uint32_t pid, const struct dormant_mapping *mapping,
                                    const struct activation_settings *activation,
                                    struct agent_ring *ring)
{
    AUTO_CLOSE int fd = -1;
    struct error *error = open_ring(pid, mapping, activation->owner, &fd);

    if (error)
        return error;
    if (!agent_ring_init(ring, fd))
        return other_version_error();
    error = lock_ring(pid, fd, ring);
    if (error) {
        agent_ring_deinit(ring);
        return error;
    }
    agent_ring_reopen(ring, activation->wants_gpu);
    if (activation->role == ROLE_DETAILED_CAPTURE)
        request_recheck(pid, activation->owner);
    return NULL;
}
