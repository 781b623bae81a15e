// SPDX-License-Identifier: BSD-2-Clause
/* Resolves cgroup names, and lists the processes of a cgroup or a process tree. */
#include "collect/proc/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#include "base/files.h"
#include "collect/ipc/broker_client.h"

#define MAX_CGROUP_DEPTH 32

static bool is_cgroup(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;

    return fd >= 0 && fstatfs(fd, &system) == 0 &&
           (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
}

DEFINE_GUARD(FILE *, endmntent)

/* Scores hierarchies in the same order as process_cgroup. Returns 0 for any other mount. */
static int mount_preference(const struct mntent *mount)
{
    if (strcmp(mount->mnt_type, "cgroup") == 0)
        return hasmntopt(mount, "cpu") ? 3 : 1;
    return strcmp(mount->mnt_type, "cgroup2") == 0 ? 2 : 0;
}

struct error *scope_find_cgroup(const char *name, char directory[PATH_MAX])
{
    if (is_cgroup(name) && realpath(name, directory))
        return NULL;
    CLEANUP(endmntent_indirect) FILE *mounts = setmntent("/proc/self/mounts", "re");
    AUTO_FREE char *best = NULL;
    int best_preference = 0;

    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        AUTO_FREE char *path = format_string("%s/%s", mount->mnt_dir, name);

        if (mount_preference(mount) > best_preference && is_cgroup(path)) {
            best_preference = mount_preference(mount);
            replace_string(&best, path);
        }
    }
    if (best && realpath(best, directory))
        return NULL;
    return error_new("%s is not a cgroup, here or in any mounted hierarchy (/proc/PID/cgroup shows "
                     "a process's cgroup)",
                     name);
}

/* Takes ownership of the descriptor. Returns the number of members outside this PID namespace. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static size_t list_cgroup(int directory_fd, int depth, struct id_list *pids)
{
    AUTO_CLOSEDIR DIR *directory = directory_fd < 0 ? NULL : fdopendir(directory_fd);

    if (!directory)
        return 0;
    int members_fd = openat(directory_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    AUTO_FCLOSE FILE *members = members_fd < 0 ? NULL : fdopen(members_fd, "r");
    size_t hidden = 0;

    for (char line[16]; members && fgets(line, sizeof(line), members);) {
        uint32_t pid = (uint32_t)strtoul(line, NULL, 10);

        if (pid)
            vector_push(&pids->ids, pid);
        else
            hidden++;
    }
    for (struct dirent *entry; depth < MAX_CGROUP_DEPTH && (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            hidden += list_cgroup(openat(directory_fd, entry->d_name, O_DIRECTORY | O_CLOEXEC),
                                  depth + 1, pids);
    return hidden;
}

static size_t list_members(const char *directory, struct id_list *pids)
{
    size_t hidden = 0;
    AUTO_CLOSE int fd = broker_list(BROKER_LIST_CGROUP, &hidden);

    if (fd >= 0)
        id_list_read(pids, fd);
    else if (is_cgroup(directory))
        hidden = list_cgroup(open(directory, O_DIRECTORY | O_CLOEXEC), 0, pids);
    return hidden;
}

struct parent_link {
    uint32_t parent_pid;
    uint32_t pid;
};

static int compare_parents(const void *left, const void *right)
{
    return COMPARE(((const struct parent_link *)left)->parent_pid,
                   ((const struct parent_link *)right)->parent_pid);
}

/* /proc/PID/task/TID/children would be quicker, but not every kernel is built with it. */
static void add_descendants(struct id_list *pids)
{
    AUTO_IDS struct id_list all = {0};
    VECTOR(struct parent_link) links = {0};
    struct process_status status;

    list_processes(&all);
    vector_for_each (pid, &all.ids)
        if (process_read_status(*pid, &status))
            vector_push(&links, (struct parent_link){.parent_pid = status.parent_pid, .pid = *pid});
    vector_sort(&links, compare_parents);
    for (size_t done = 0; done < pids->ids.count; done++) {
        uint32_t parent_pid = pids->ids.items[done];

        for (size_t i = vector_partition(&links, other, other->parent_pid < parent_pid);
             i < links.count && links.items[i].parent_pid == parent_pid; i++) {
            if (links.items[i].pid)
                vector_push(&pids->ids, links.items[i].pid);
            links.items[i].pid = 0; /* add each process once, in case pid reuse made a cycle */
        }
    }
    vector_deinit(&links);
}

size_t scope_list(const struct scope_request *scope, struct id_list *pids)
{
    if (scope->kind == SCOPE_CGROUP)
        return list_members(scope->cgroup, pids);
    if (scope->kind == SCOPE_HOST) {
        list_processes(pids);
        return 0;
    }
    for (size_t i = 0; i < scope->pid_count; i++)
        vector_push(&pids->ids, scope->pids[i]);
    if (scope->kind != SCOPE_COMMAND)
        add_descendants(pids);
    return 0;
}
