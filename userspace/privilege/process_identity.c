// SPDX-License-Identifier: BSD-2-Clause
/* Reads a process's ids, capabilities and user namespace from /proc. */
#include "privilege/process_identity.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "base/files.h"
#include "base/text.h"
#include "formats/probe_events.h"

/* Parses the real, effective, saved and file-system ids, and returns the last of them. */
static uint32_t parse_ids(char *at, bool *are_same)
{
    uint32_t id = (uint32_t)strtoul(at, &at, 10);

    *are_same = true;
    for (int i = 1; i < 4; i++) {
        uint32_t next = (uint32_t)strtoul(at, &at, 10);

        if (next != id)
            *are_same = false;
        id = next;
    }
    return id;
}

static void parse_groups(char *at, struct identity *identity)
{
    for (char *end;; at = end) {
        gid_t group = (gid_t)strtoul(at, &end, 10);

        if (end == at)
            return;
        vector_push(&identity->groups, group);
    }
}

/*
 * /proc/PID/status can be trusted: the process controls only the Name line, in which the kernel
 * escapes newlines.
 */
bool process_identity_read_ids(int directory_fd, struct process_identity *process)
{
    int fd = openat(directory_fd, "status", O_RDONLY | O_CLOEXEC);
    AUTO_FCLOSE FILE *status = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct stat file;

    *process = (struct process_identity){.namespace_fd = -1};
    while (status && getline(&line, &capacity, status) >= 0) {
        char *value = line + strcspn(line, "\t");

        if (starts_with(line, "Uid:")) {
            process->identity.uid = parse_ids(value, &process->has_one_user);
        } else if (starts_with(line, "Gid:")) {
            process->identity.gid = parse_ids(value, &process->has_one_group);
        } else if (starts_with(line, "Groups:")) {
            parse_groups(value, &process->identity);
        } else if (starts_with(line, "CapPrm:")) {
            process->permitted_capabilities = strtoull(value, NULL, 16);
        } else if (starts_with(line, "CapEff:")) { /* the last line that is needed */
            process->identity.capabilities = strtoull(value, NULL, 16);
            if (fstat(fd, &file) < 0)
                return false;
            process->file_owner = file.st_uid;
            return true;
        }
    }
    return false;
}

/*
 * Reads the user namespace both before and after the status. A process that entered a new one in
 * between would otherwise seem to hold its new capabilities in the old namespace.
 */
bool process_identity_read(int directory_fd, struct process_identity *process)
{
    struct stat ours, before, after;

    *process = (struct process_identity){.namespace_fd = -1};
    if (stat("/proc/self/ns/user", &ours) < 0) /* this kernel has no user namespaces */
        return process_identity_read_ids(directory_fd, process);
    AUTO_CLOSE int fd = openat(directory_fd, "ns/user", O_RDONLY | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &before) < 0 || !process_identity_read_ids(directory_fd, process) ||
        fstatat(directory_fd, "ns/user", &after, 0) < 0 || !is_same_file(&before, &after))
        return false;
    if (!is_same_file(&before, &ours))
        process->namespace_fd = take_fd(&fd);
    return true;
}

void process_identity_deinit(struct process_identity *process)
{
    identity_deinit(&process->identity);
    close_indirect(&process->namespace_fd);
}

bool process_belongs_to(const struct process_identity *process, const struct identity *user)
{
    uid_t namespace_owner;

    if (!process->has_one_user || !process->has_one_group || process->identity.uid != user->uid ||
        process->identity.gid != user->gid || process->file_owner != user->uid)
        return false;
    /*
     * A process with other than harmless capabilities belongs to the user only if it is in a user
     * namespace that the user owns.
     */
    if (!(process->permitted_capabilities & ~HARMLESS_CAPABILITIES))
        return true;
    return process->namespace_fd >= 0 &&
           ioctl(process->namespace_fd, NS_GET_OWNER_UID, &namespace_owner) == 0 &&
           namespace_owner == user->uid;
}
