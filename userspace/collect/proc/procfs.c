// SPDX-License-Identifier: BSD-2-Clause
/* Parsers for the files in /proc/PID. */
#include "collect/proc/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/liveness.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/ipc/broker_client.h"
#include "collect/proc/command_line.h"
#include "collect/proc/proc_proxy.h"
#include "formats/probe_events.h"
#include "privilege/client_identity.h"

#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000
#define MAX_ARGUMENTS 64

/*
 * NSpid has one id for each PID namespace, from that of /proc down to that of the process. Count
 * the ids instead of comparing them, because they can be equal.
 */
static bool has_single_nspid(const char *status_path)
{
    AUTO_FCLOSE FILE *status = fopen(status_path, "re");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (status && getline(&line, &capacity, status) >= 0)
        if (starts_with(line, "NSpid:"))
            return strchr(line, '\t') == strrchr(line, '\t');
    return status != NULL;
}

bool procfs_matches_pid_namespace(void)
{
    return has_single_nspid("/proc/self/status");
}

bool process_shares_pid_namespace(uint32_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%u/status", pid);

    return has_single_nspid(path);
}

struct error *procfs_remount_if_needed(void)
{
    if (procfs_matches_pid_namespace() ||
        (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/proc", NULL, MS_PRIVATE, NULL) == 0 &&
         mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0))
        return NULL;
    return error_new("/proc belongs to another PID namespace (run \"mount -t proc proc /proc\", or "
                     "give unshare --mount-proc)");
}

void id_list_deinit(struct id_list *list)
{
    vector_deinit(&list->ids);
}

void id_list_forget_gone(struct id_list *list)
{
    size_t kept = 0;

    vector_for_each (id, &list->ids)
        if (!task_is_gone(*id))
            list->ids.items[kept++] = *id;
    list->ids.count = kept;
}

void id_list_read(struct id_list *list, int fd)
{
    uint32_t ids[1024];
    ssize_t size;

    for (off_t done = 0; (size = pread(fd, ids, sizeof(ids), done)) > 0; done += size)
        for (size_t i = 0; i < (size_t)size / sizeof(*ids); i++)
            vector_push(&list->ids, ids[i]);
}

/* Takes ownership of the descriptor. */
static void list_numbers_in(int fd, struct id_list *list)
{
    AUTO_CLOSEDIR DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    uint64_t id;

    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (parse_unsigned(entry->d_name, &id))
            vector_push(&list->ids, (uint32_t)id);
}

void list_processes(struct id_list *pids)
{
    AUTO_CLOSE int fd = broker_list(BROKER_LIST_PROCESSES, &(size_t){0});

    if (fd >= 0)
        id_list_read(pids, fd);
    else
        list_numbers_in(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), pids);
}

void list_threads(uint32_t pid, struct id_list *tids)
{
    list_numbers_in(process_open((struct process_file){.kind = PROC_THREADS, .pid = pid}), tids);
}

FILE *process_open_stream(struct process_file file)
{
    int fd = process_open(file);

    return fd < 0 ? NULL : fdopen(fd, "r");
}

/*
 * Some of these files are world-readable, so check the owner: an untrusted client's recording must
 * hold only that user's data.
 */
static int open_text_of(uint32_t pid, enum process_file_kind kind)
{
    AUTO_CLOSE int fd = process_open((struct process_file){.kind = kind, .pid = pid});
    struct stat file;

    if (fd < 0 || pid == (uint32_t)getpid() || !untrusted_client_uid() ||
        (fstat(fd, &file) == 0 && file.st_uid == untrusted_client_uid()))
        return take_fd(&fd);
    errno = EACCES;
    return -1;
}

int process_open_memory(uint32_t pid)
{
    /* Yama logs each refusal, so go straight to the proxy once it has been needed. */
    if (proc_proxy_is_needed())
        return proc_proxy_open_memory(pid);
    int fd = process_open((struct process_file){.kind = PROC_MEMORY, .pid = pid});

    return fd < 0 && errno == EACCES ? proc_proxy_open_memory(pid) : fd;
}

/* Reads as much as fits, and terminates the text. Returns its length. */
static size_t read_text(int fd, size_t size, char *text)
{
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    size_t length = got > 0 ? (size_t)got : 0;

    text[length] = '\0';
    return length;
}

static size_t read_text_of(uint32_t pid, enum process_file_kind kind, size_t size, char *text)
{
    AUTO_CLOSE int fd = open_text_of(pid, kind);

    return read_text(fd, size, text);
}

/* /proc/PID/stat has "PID (NAME) STATE" and then numbers. The name may contain parentheses. */
bool process_read_status(uint32_t pid, struct process_status *status)
{
    /* Indexes among the numbers that follow STATE. */
    enum {
        PARENT = 0,
        FLAGS = 5,
        THREADS = 16,
        NUMBERS
    };
    AUTO_CLOSE int fd = process_open((struct process_file){.kind = PROC_STAT, .pid = pid});
    uint64_t numbers[NUMBERS];
    struct stat file;
    char text[1024];

    read_text(fd, sizeof(text), text);
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || !name_end || strlen(name_end) < strlen(") S ") || fstat(fd, &file) < 0)
        return false;
    char *at = strchr(name_end, ' ') + strlen(" S");

    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = (uint64_t)strtoll(at, &at, 10);
    *status = (struct process_status){
        .parent_pid = (uint32_t)numbers[PARENT],
        .flags = (numbers[FLAGS] & PF_FORKNOEXEC ? 0 : PROCESS_HAS_EXECED) |
                 (numbers[FLAGS] & PF_KTHREAD ? PROCESS_OF_KERNEL : 0),
        .owner = file.st_uid,
        .has_ended = strchr("ZX", name_end[2]) && numbers[THREADS] <= 1,
    };
    snprintf(status->name, sizeof(status->name), "%.*s", (int)(name_end - name - 1), name + 1);
    if (client_identity() && status->owner != client_identity()->uid)
        snprintf(status->name, sizeof(status->name), OTHER_USER_NAME);
    return true;
}

/* The last number on the line that begins with `label`; 0 if there is none. */
static uint32_t status_number(struct process_file file, const char *label)
{
    AUTO_FCLOSE FILE *status = process_open_stream(file);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (status && getline(&line, &capacity, status) >= 0)
        if (starts_with(line, label) && strchr(line, '\t'))
            return (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
    return 0;
}

uint32_t inner_id_of(uint32_t pid, uint32_t tid)
{
    return status_number(
        (struct process_file){.kind = PROC_THREAD_STATUS, .pid = pid, .number = tid}, "NSpid:");
}

uint32_t process_of_thread(uint32_t tid)
{
    return status_number((struct process_file){.kind = PROC_STATUS, .pid = tid}, "Tgid:");
}

uint32_t process_tracer(uint32_t pid)
{
    return status_number((struct process_file){.kind = PROC_STATUS, .pid = pid}, "TracerPid:");
}

uint32_t process_seccomp_filters(uint32_t pid)
{
    return status_number((struct process_file){.kind = PROC_STATUS, .pid = pid},
                         "Seccomp_filters:");
}

uint32_t thread_with_inner_id(uint32_t pid, uint32_t inner_tid)
{
    AUTO_IDS struct id_list tids = {0};

    if (inner_tid && inner_id_of(pid, inner_tid) == inner_tid)
        return inner_tid;
    list_threads(pid, &tids);
    vector_for_each (tid, &tids.ids)
        if (inner_tid && inner_id_of(pid, *tid) == inner_tid)
            return *tid;
    return 0;
}

/* The file begins with "monotonic SECONDS NANOSECONDS". */
int64_t process_clock_offset_ns(uint32_t pid)
{
    char text[256], *at = text + strlen("monotonic");

    read_text_of(pid, PROC_TIME_OFFSETS, sizeof(text), text);
    if (!starts_with(text, "monotonic"))
        return 0;
    int64_t seconds = strtoll(at, &at, 10);

    return seconds * (int64_t)SECOND + strtoll(at, NULL, 10);
}

/*
 * Scores a line of /proc/PID/cgroup. v1's CPU controller scores highest, then v2, then the rest of
 * v1. The top cgroup, "/", scores lowest in any hierarchy.
 */
static int cgroup_preference(const char *controllers, const char *path)
{
    AUTO_FREE char *listed = format_string(",%s,", controllers);

    if (strcmp(path, "/") == 0)
        return 0;
    if (strstr(listed, ",cpu,"))
        return 3;
    return *controllers ? 1 : 2;
}

/* Each line of /proc/PID/cgroup is "NUMBER:CONTROLLERS:PATH". */
char *process_cgroup(uint32_t pid)
{
    char text[4 * PATH_MAX], *rest = text;
    const char *best = NULL;
    int best_preference = -1;

    read_text_of(pid, PROC_CGROUP, sizeof(text), text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");

        if (!line)
            continue;
        int preference = cgroup_preference(controllers, line);

        if (preference > best_preference) {
            best = line;
            best_preference = preference;
        }
    }
    return copy_string(best);
}

char *process_script(uint32_t pid, bool may_be_wrapper)
{
    char text[PATH_MAX], *words[MAX_ARGUMENTS + 1] = {0};
    size_t length = read_text_of(pid, PROC_CMDLINE, sizeof(text), text), count = 0;

    for (char *word = text; word < text + length && count < MAX_ARGUMENTS; word += strlen(word) + 1)
        words[count++] = word;
    if (!count || !(may_be_wrapper || starts_with(basename(words[0]), "python")))
        return NULL;
    return copy_string(script_of(words));
}

/* Parses "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". False unless it is executable. */
static bool parse_mapping(char *line, struct space_change *change)
{
    char *at = line;

    change->address = strtoull(at, &at, 16);
    change->size_bytes = strtoull(at + 1, &at, 16) - change->address;
    if (strlen(at) < strlen(" r-xp ") || at[3] != 'x')
        return false;
    change->offset = strtoull(at + strlen(" r-xp"), &at, 16);
    unsigned long major = strtoul(at, &at, 16), minor = strtoul(at + 1, &at, 16);

    change->device = makedev(major, minor);
    change->inode = strtoull(at, &at, 10);
    change->path = at + strspn(at, " ");
    change->path[strcspn(change->path, "\n")] = '\0';
    if (ends_with(change->path, " (deleted)")) /* as after an upgrade under a running job */
        *strrchr(change->path, ' ') = '\0';
    return true;
}

static size_t read_root(uint32_t pid, char root[PATH_MAX])
{
    AUTO_CLOSE int fd = process_open((struct process_file){.kind = PROC_ROOT_LINK, .pid = pid});

    return read_text(fd, PATH_MAX, root);
}

int process_list_code_mappings(uint32_t pid, space_change_sink *sink, void *context)
{
    AUTO_FREE char *line = NULL;
    int maps_fd = open_text_of(pid, PROC_MAPS);
    AUTO_FCLOSE FILE *maps = maps_fd < 0 ? NULL : fdopen(maps_fd, "r");
    char root[PATH_MAX] = "", anonymous[] = "//anon";
    size_t capacity = 0;

    if (!maps)
        return errno;
    /*
     * /proc gives paths relative to the reader's root directory, but mapping events give them
     * relative to the process's. Strip the process's root directory so that both agree.
     */
    size_t root_length = read_root(pid, root);

    while (getline(&line, &capacity, maps) >= 0) {
        struct space_change change = {.kind = SPACE_MAPPED, .pid = pid};

        if (!parse_mapping(line, &change))
            continue;
        if (root_length > 1 && starts_with(change.path, root) && change.path[root_length] == '/')
            change.path += root_length;
        change.path = *change.path ? change.path : anonymous;
        sink(context, &change);
    }
    return 0;
}

/* The file holds "NUMBER 0xARGUMENT ...", or "running", or "-1 ..." outside a syscall. */
bool thread_read_syscall(uint32_t pid, uint32_t tid, uint64_t *number, uint64_t arguments[3])
{
    AUTO_CLOSE int fd =
        process_open((struct process_file){.kind = PROC_THREAD_SYSCALL, .pid = pid, .number = tid});
    char text[256], *at;

    read_text(fd, sizeof(text), text);
    *number = strtoull(text, &at, 10);
    if (at == text || *text == '-')
        return false;
    for (size_t i = 0; i < 3; i++)
        arguments[i] = strtoull(at, &at, 16);
    return true;
}
