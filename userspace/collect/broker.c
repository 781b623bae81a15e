// SPDX-License-Identifier: BSD-2-Clause
/* The broker's request handlers, and the checks that limit what a collector can get from them. */
#include "collect/broker.h"

#include <errno.h>
#include <linux/magic.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/local_socket.h"
#include "base/os/spawn.h"
#include "collect/ipc/broker_client.h"
#include "collect/probes/kernel_features.h"
#include "collect/probes/samplers.h"
#include "privilege/client_identity.h"
#include "privilege/process_identity.h"
#include "privilege/sandbox.h"

/*
 * Detaching a uprobe delays every user's perf events, so an untrusted client may attach only enough
 * uprobes for 16 libraries and a step function.
 */
#define MAX_UNTRUSTED_UPROBES ((size_t)17 * MAX_UPROBE_SITES)
#define CHILD_TIMEOUT_S 20 /* a user can stop the broker's child, or make its file reads slow */
#define MAX_COPY_BYTES (128 << 20)
#define MAX_KEPT_FDS 4 /* in a child, including its socket */

struct job_file_request {
    const struct code_location *location;
    const struct code_handles *handles;
    const struct identity *job;
    int namespace_fd;       /* the job's user namespace, or -1 if that is ours */
    bool is_for_other_user; /* the file is for root's collector, whose ids may be unmapped there */
};

struct opened_code {
    int fd;
    struct code_file_status status;
    bool has_reader;        /* the file was opened as the job, so reading may need the job's ids */
    struct identity reader; /* the job's ids, if `has_reader` */
};

struct attached_uprobe {
    struct bpf_link *link;
    enum uprobe_group group;
    uint64_t library; /* as in struct broker_request */
};

struct broker {
    const struct broker_settings *settings;
    struct probes *probes;
    struct samplers *samplers;
    struct opened_code selected; /* the file that BROKER_SELECT_CODE chose */
    struct uprobe_sites sites;   /* in the selected file */
    VECTOR(struct attached_uprobe) attached;
    size_t total_uprobes; /* counts every attempt to attach; detaching does not lower it */
    /* CPU time used by start-up, which precedes the job and is not overhead. */
    uint64_t start_cpu_ns;
};

struct child {
    pid_t pid;
    int socket_fd;
};

static int compare_fds(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

/* Closes every descriptor above stderr that is not in `fds`. Negative entries are ignored. */
static void close_all_but(int *fds, size_t count)
{
    int next = STDERR_FILENO + 1;

    qsort(fds, count, sizeof(*fds), compare_fds);
    for (size_t i = 0; i < count; i++)
        for (; next <= fds[i]; next++)
            if (next != fds[i])
                close(next);
    closefrom(next);
}

/*
 * Forks a child. The returned pid is 0 in the child, and -1 on failure. The child destroys its copy
 * of the probes, and closes all descriptors except the standard three, `kept` and its socket.
 */
static struct child start_child(const struct broker_settings *settings, const int *kept,
                                size_t kept_count)
{
    struct child child = {.pid = -1, .socket_fd = -1};
    int fds[MAX_KEPT_FDS];

    while (waitpid(-1, NULL, WNOHANG) > 0) /* reap the children that timed out earlier */
        continue;
    error_destroy(spawn("a process", 0, &child.pid, &child.socket_fd));
    if (child.pid)
        return child;
    if (settings->probes)
        probes_destroy(settings->probes);
    memcpy(fds, kept, kept_count * sizeof(*kept));
    fds[kept_count] = child.socket_fd;
    close_all_but(fds, kept_count + 1);
    return child;
}

/* Receives the child's answer and then kills the child. Returns 0 or an errno. */
static int receive_answer_and_kill(struct child child, void *answer, size_t size, int *fd)
{
    AUTO_CLOSE int socket_fd = child.socket_fd;

    *fd = -1;
    if (child.pid < 0)
        return EAGAIN;
    socket_set_timeout(socket_fd, CHILD_TIMEOUT_S);
    int failure = socket_receive_optional_fd(socket_fd, answer, size, fd) ? 0 : errno;

    kill(child.pid, SIGKILL);
    /* A child that timed out may be stuck in a file system, where SIGKILL does not end it. */
    if (failure != EAGAIN)
        TEMP_FAILURE_RETRY(waitpid(child.pid, NULL, 0));
    return failure == EAGAIN ? ETIMEDOUT : failure;
}

/*
 * Copies a file into a memfd. The collector may be unable to read the original: if a FUSE file
 * system was mounted in a user namespace, it refuses readers whose ids are not mapped there.
 */
static int copy_into_memory(int fd, off_t size)
{
    if (size > MAX_COPY_BYTES) {
        errno = EFBIG;
        return -1;
    }
    AUTO_CLOSE int copy_fd = memfd_create("code", MFD_CLOEXEC);
    ssize_t sent = copy_fd < 0 ? -1 : 1;

    for (off_t done = 0; sent > 0 && done < size;)
        sent = sendfile(copy_fd, fd, &done, (size_t)(size - done));
    return sent < 0 ? -1 : take_fd(&copy_fd);
}

struct open_answer {
    int errnum;
    struct code_file_status status;
};

static _Noreturn void open_and_answer(int socket_fd, const struct job_file_request *request)
{
    struct open_answer answer = {0};
    struct error *error = privilege_become_job(request->job, request->namespace_fd);
    int fd = -1;

    errno = EPERM;
    if (!error)
        fd = code_file_open(request->handles, request->location, &answer.status);
    if (fd >= 0 && request->is_for_other_user && request->namespace_fd >= 0 &&
        answer.status.filesystem == FUSE_SUPER_MAGIC)
        fd = copy_into_memory(fd, answer.status.stat.st_size);
    answer.errnum = fd < 0 ? errno : 0;
    socket_send(socket_fd, &answer, sizeof(answer), &fd, fd >= 0);
    _exit(EXIT_SUCCESS);
}

/*
 * Runs code_file_open in a child that has the job's rights. FUSE and NFS may allow the job's user
 * to open a file that they refuse to root.
 */
static int open_as_job(const struct broker_settings *settings,
                       const struct job_file_request *request, struct code_file_status *status)
{
    int kept[] = {request->handles->mapping_fd, request->handles->root_fd, request->namespace_fd};
    struct child child = start_child(settings, kept, ARRAY_LENGTH(kept));
    struct open_answer answer = {0};
    int fd;

    if (!child.pid)
        open_and_answer(child.socket_fd, request);
    int failure = receive_answer_and_kill(child, &answer, sizeof(answer), &fd);

    *status = answer.status;
    errno = failure ?: answer.errnum;
    return fd;
}

static _Noreturn void find_and_answer(int socket_fd, const struct broker_settings *settings, int fd,
                                      const struct identity *reader, enum framework framework)
{
    struct uprobe_sites sites = {0};
    struct elf_file *file;

    if (privilege_drop_for_parsing(reader, settings->is_from_daemon) ||
        sandbox_enter(SANDBOX_ONE_FILE) || elf_file_open(fd, &file))
        _exit(EXIT_FAILURE);
    uprobe_sites_find(file, framework, settings->step_function, &sites);
    socket_send(socket_fd, &sites, sizeof(sites), NULL, 0);
    _exit(EXIT_SUCCESS);
}

/*
 * Parses the file in a sandboxed child that can read only `fd`. The child takes the ids of
 * `reader`, which may be NULL.
 */
static struct error *find_sites_in_child(const struct broker_settings *settings, int fd,
                                         const struct identity *reader, enum framework framework,
                                         struct uprobe_sites *sites)
{
    struct child child = start_child(settings, &fd, 1);
    AUTO_CLOSE int unwanted_fd = -1;

    if (!child.pid)
        find_and_answer(child.socket_fd, settings, fd, reader, framework);
    int failure = receive_answer_and_kill(child, sites, sizeof(*sites), &unwanted_fd);
    bool is_valid = !failure && sites->count <= MAX_UPROBE_SITES;

    for (size_t i = 0; is_valid && i < sites->count; i++)
        is_valid = sites->each[i].uprobe < UPROBES && sites->each[i].group < GROUPS;
    if (is_valid)
        return NULL;
    *sites = (struct uprobe_sites){0};
    if (failure && failure != ECONNRESET)
        return error_system(failure, "cannot read its symbols");
    return error_new("cannot read its symbols (is it damaged, or not a 64-bit ELF file?)");
}

/* Whether the client may access the process. A sudoer's job stays accessible if it becomes root. */
static bool client_may_access(const struct broker_settings *settings, uint32_t pid,
                              const struct process_identity *process)
{
    const struct identity *user = client_identity();

    if (!user)
        return true;
    if (process_belongs_to(process, user))
        return true;
    if (untrusted_client_uid())
        return false;
    return (process->has_one_user && process->file_owner == user->uid) ||
           (settings->probes && probes_is_tracing(settings->probes, pid));
}

static bool client_may_access_now(const struct broker_settings *settings, uint32_t pid,
                                  int directory_fd)
{
    if (!client_identity())
        return true;
    CLEANUP(process_identity_deinit) struct process_identity process;

    return process_identity_read(directory_fd, &process) &&
           client_may_access(settings, pid, &process);
}

/* Whether the recording may attach to a process that is already running. */
static bool may_attach(const struct broker_settings *settings, uint32_t pid)
{
    /*
     * For an untrusted client the probes decide. They check the task itself, whereas a check here
     * would use a pid, which may then be reused.
     */
    if (!client_identity() || untrusted_client_uid())
        return true;
    /*
     * With SCOPE_COMMAND the owner is not checked, because the job's process may look like root's
     * until it execs. request_check has verified that process instead.
     */
    if (settings->scope->kind == SCOPE_COMMAND)
        return pid == settings->scope->pids[0];
    AUTO_CLOSE int directory_fd = process_directory_open(pid);

    return client_may_access_now(settings, pid, directory_fd);
}

/* Like process_file_open_at, but fails with EACCES if the client may not access the process. */
static int open_process_file(const struct broker_settings *settings,
                             const struct process_file *file)
{
    AUTO_CLOSE int directory_fd = process_directory_open(file->pid);
    struct stat ring;

    if (directory_fd < 0)
        return -1;
    if (client_may_access_now(settings, file->pid, directory_fd)) {
        AUTO_CLOSE int fd = process_file_open_at(directory_fd, file);

        if (fd < 0)
            return -1;
        bool is_other_users_ring = file->kind == PROC_DORMANT_RING && client_identity() &&
                                   (fstat(fd, &ring) < 0 || ring.st_uid != client_identity()->uid);

        /* Check again: the process may have run a setuid program just before the open. */
        if (!is_other_users_ring && client_may_access_now(settings, file->pid, directory_fd))
            return take_fd(&fd);
    }
    errno = EACCES;
    return -1;
}

/*
 * Opens a program or library. For a client that is not fully trusted, it is opened with the rights
 * of the process in `location`, or with the client's own rights if that process is gone or is not
 * the client's. For a trusted client, the broker tries its own rights first, and the process's
 * rights if it is refused. If `may_copy`, the result may be a copy in memory. Returns 0 or an
 * errno, as described for code_file_open.
 */
static int open_code(const struct broker_settings *settings, struct code_location *location,
                     bool may_copy, struct opened_code *code)
{
    const struct identity *user = client_identity();

    location->path[sizeof(location->path) - 1] = '\0';
    AUTO_CLOSE int directory_fd = location->pid ? process_directory_open(location->pid) : -1;
    CLEANUP(code_handles_close)
    struct code_handles handles = code_handles_open(directory_fd, location);

    *code = (struct opened_code){.fd = -1};
    if (!user) {
        code->fd = code_file_open(&handles, location, &code->status);
        if (code->fd >= 0)
            return 0;
        if (errno != EACCES)
            return errno;
    }
    CLEANUP(process_identity_deinit) struct process_identity process;
    struct job_file_request request = {
        .location = location,
        .handles = &handles,
        .job = user,
        .namespace_fd = -1,
        .is_for_other_user = may_copy && !user,
    };

    if (process_identity_read(directory_fd, &process) &&
        client_may_access(settings, location->pid, &process)) {
        request.job = &process.identity;
        request.namespace_fd = process.namespace_fd;
    } else {
        code_handles_close(&handles);
    }
    if (!request.job)
        return EACCES;
    code->fd = open_as_job(settings, &request, &code->status);
    code->has_reader = true;
    code->reader = (struct identity){.uid = request.job->uid, .gid = request.job->gid};
    return code->fd < 0 ? errno : 0;
}

static struct error *refusal_error(void)
{
    return error_system(EINVAL, "the broker refused a request");
}

/*
 * Lists pids for the collector. It cannot list them itself if /proc is mounted with hidepid, or if
 * only root may read the cgroup.
 */
static struct error *list_pids(const struct broker *broker, enum broker_verb verb,
                               struct broker_reply *reply, int *fd)
{
    const struct scope_request *scope = broker->settings->scope;
    AUTO_IDS struct id_list pids = {0};

    if (client_identity() || (verb == BROKER_LIST_CGROUP && scope->kind != SCOPE_CGROUP))
        return refusal_error();
    if (verb == BROKER_LIST_CGROUP)
        reply->count = scope_list(scope, &pids);
    else
        list_processes(&pids);
    *fd = memfd_create("processes", MFD_CLOEXEC);
    reply->errnum = write_all(*fd, pids.ids.items, pids.ids.count * sizeof(*pids.ids.items));
    return NULL;
}

static struct error *start_iterator(const struct broker *broker, struct broker_request *request,
                                    int *fd)
{
    struct iterator_request wanted = {
        .purpose = request->iterator.purpose,
        .level = broker->settings->level,
        .tid = request->id,
    };
    size_t count = 0;

    if (wanted.purpose > ITERATE_TO_FOLLOW || request->iterator.pid_count > PROBE_MAX_ATTACH_PIDS)
        return refusal_error();
    for (size_t i = 0; i < request->iterator.pid_count; i++)
        if (may_attach(broker->settings, request->iterator.pids[i]))
            request->iterator.pids[count++] = request->iterator.pids[i];
    return probes_start_iterator(broker->probes, wanted, request->iterator.pids, count, fd);
}

static struct error *set_sampling(struct broker *broker, const struct sampling_request *request)
{
    if (request->mode > SAMPLING_DENSE)
        return refusal_error();
    struct error *error = probes_set_sampling(broker->probes, request->mode, request->has_many_jobs,
                                              request->has_step_function);

    if (error || !request->renews_samplers)
        return error;
    if (broker->samplers)
        samplers_destroy(take(broker->samplers));
    return samplers_create(broker->probes, request->mode == SAMPLING_DENSE, &broker->samplers);
}

static uint64_t used_cpu_ns(void)
{
    struct rusage children = {0};

    getrusage(RUSAGE_CHILDREN, &children);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (uint64_t)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
           (uint64_t)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) * MICROSECOND;
}

static struct error *find_sites(struct broker *broker, uint32_t framework)
{
    const struct opened_code *file = &broker->selected;

    broker->sites.count = 0;
    if (file->fd < 0 || framework > NO_FRAMEWORK)
        return refusal_error();
    /* A uprobe on a function such as libc's malloc would slow down everybody's processes. */
    if (framework == NO_FRAMEWORK && untrusted_client_uid() &&
        file->status.stat.st_uid != untrusted_client_uid())
        return error_new("through the daemon, %s must be in a file of your own (copy the file, or "
                         "record with --no-daemon, through sudo)",
                         broker->settings->step_function);
    return find_sites_in_child(broker->settings, file->fd, file->has_reader ? &file->reader : NULL,
                               framework, &broker->sites);
}

static struct error *check_group_may_attach(const struct broker *broker, enum uprobe_group group)
{
    if (untrusted_client_uid() && broker->total_uprobes >= MAX_UNTRUSTED_UPROBES)
        return refusal_error();
    for (size_t i = 0; i < broker->sites.count; i++) {
        const struct uprobe_site *site = &broker->sites.each[i];

        if (site->group != group || !is_return_probe(site->uprobe))
            continue;
        if (kernel_return_probes_are_safe())
            return NULL;
        return error_new("on this kernel a return probe can kill processes in containers (update "
                         "the kernel, or mark steps with NVTX ranges or stallplane.h)");
    }
    return NULL;
}

static struct error *attach_group(struct broker *broker, enum uprobe_group group, uint64_t library)
{
    struct error *error = check_group_may_attach(broker, group);

    for (size_t i = 0; !error && i < broker->sites.count; i++) {
        const struct uprobe_site *site = &broker->sites.each[i];
        struct attached_uprobe attached = {.group = group, .library = library};

        if (site->group != group)
            continue;
        error = probes_attach_uprobe(broker->probes, site->uprobe, broker->selected.fd,
                                     site->offset, site->cookie, &attached.link);
        broker->total_uprobes++;
        if (!error)
            vector_push(&broker->attached, attached);
    }
    return error;
}

static void *detach_link(void *link)
{
    probes_detach(link);
    return NULL;
}

/*
 * Detaches the matching uprobes. A `group` of GROUPS and a `library` of 0 match any. Each detach
 * waits for a grace period in the kernel, so they run in parallel threads.
 */
static void detach_uprobes(struct broker *broker, enum uprobe_group group, uint64_t library)
{
    VECTOR(pthread_t) threads = {0};

    for (size_t i = broker->attached.count; i--;) {
        struct attached_uprobe attached = broker->attached.items[i];
        pthread_t thread;

        if ((group != GROUPS && attached.group != group) ||
            (library && attached.library != library))
            continue;
        if (pthread_create(&thread, NULL, detach_link, attached.link) == 0)
            vector_push(&threads, thread);
        else
            detach_link(attached.link);
        vector_remove(&broker->attached, i, 1);
    }
    vector_for_each (thread, &threads)
        pthread_join(*thread, NULL);
    vector_deinit(&threads);
}

static struct error *handle_request(struct broker *broker, struct broker_request *request,
                                    struct broker_reply *reply, int *fd)
{
    const struct broker_settings *settings = broker->settings;
    struct opened_code code;
    struct error *error = NULL;

    if (request->verb >= BROKER_START_ITERATOR && !broker->probes)
        return refusal_error();
    switch (request->verb) {
    case BROKER_OPEN_PROCESS_FILE:
        *fd = open_process_file(settings, &request->process_file);
        reply->errnum = *fd < 0 ? errno : 0;
        return NULL;
    case BROKER_OPEN_CODE:
        reply->errnum = open_code(settings, &request->code, true, &code);
        *fd = code.fd;
        return NULL;
    case BROKER_LIST_PROCESSES:
    case BROKER_LIST_CGROUP:
        return list_pids(broker, request->verb, reply, fd);
    case BROKER_START_ITERATOR:
        return start_iterator(broker, request, fd);
    case BROKER_SET_ARGUMENT_COPY:
        probes_set_argument_copy(broker->probes, request->id, &request->argument_copy);
        return NULL;
    case BROKER_SET_PATH_COPY:
        probes_set_path_copy(broker->probes, request->id, &request->path_copy);
        return NULL;
    case BROKER_SET_PYTHON:
        probes_set_python(broker->probes, request->id, &request->python);
        return NULL;
    case BROKER_SET_SAMPLING:
        return set_sampling(broker, &request->sampling);
    case BROKER_READ_SUMS:
        for (uint32_t i = 0; i < PROBE_SUMS; i++)
            if (request->sums >> i & 1)
                reply->sums[i] = probes_sum(broker->probes, i);
        return NULL;
    case BROKER_READ_SKIPPED_RUNS:
        reply->count = probes_skipped_runs(broker->probes);
        reply->cpu_ns = used_cpu_ns() - broker->start_cpu_ns;
        return NULL;
    case BROKER_SELECT_CODE:
        reply->errnum = open_code(settings, &request->code, false, &broker->selected);
        reply->code = broker->selected.status;
        return NULL;
    case BROKER_FIND_SITES:
        error = find_sites(broker, request->framework);
        reply->sites = broker->sites;
        return error;
    case BROKER_ATTACH:
        return attach_group(broker, request->uprobes.group, request->uprobes.library);
    case BROKER_DETACH:
        detach_uprobes(broker, request->uprobes.group, request->uprobes.library);
        return NULL;
    default:
        return refusal_error();
    }
}

static bool handle_next_request(struct broker *broker, int socket_fd)
{
    struct broker_request request;
    struct broker_reply reply;
    AUTO_CLOSE int fd = -1;

    if (!socket_receive(socket_fd, &request, sizeof(request), NULL, 0))
        return false;
    /*
     * An open file keeps its mount busy, so close the selected file unless this request uses it.
     * The sites are valid only for that file.
     */
    if (request.verb != BROKER_FIND_SITES && request.verb != BROKER_ATTACH) {
        close_indirect(&broker->selected.fd);
        broker->sites.count = 0;
    }
    memset(&reply, 0, sizeof(reply));
    AUTO_ERROR struct error *error = handle_request(broker, &request, &reply, &fd);

    if (error) {
        reply.errnum = error->errnum;
        snprintf(reply.failure, sizeof(reply.failure), "%s", error->message);
    }
    reply.uprobe_count = (uint32_t)broker->attached.count;
    return socket_send(socket_fd, &reply, sizeof(reply), &fd, fd >= 0);
}

void broker_serve(int socket_fd, const struct broker_settings *settings)
{
    struct broker broker = {.settings = settings, .probes = settings->probes, .selected.fd = -1};
    AUTO_ERROR struct error *error = exit_after_hangup(socket_fd);

    prctl(PR_SET_NAME, "probe-broker");
    malloc_trim(0);
    broker.start_cpu_ns = used_cpu_ns();
    while (!error && handle_next_request(&broker, socket_fd))
        continue;
    detach_uprobes(&broker, GROUPS, 0);
    _exit(EXIT_SUCCESS);
}

struct error *broker_start(const struct broker_settings *settings, struct rings *rings,
                           const int *unwanted_fds, size_t unwanted_count)
{
    pid_t pid = -1;
    int socket_fd = -1;
    struct error *error = spawn("the broker", 0, &pid, &socket_fd);

    if (pid == 0) {
        for (size_t i = 0; i < unwanted_count; i++)
            close(unwanted_fds[i]);
        if (rings)
            rings_destroy(rings);
        broker_serve(socket_fd, settings);
    }
    /*
     * The collector must keep none of the probes' maps: with access to a map, it could make the
     * probes read any kernel address.
     */
    if (settings->probes)
        probes_destroy(settings->probes);
    if (error)
        return error;
    broker_client_init(pid, socket_fd, rings);
    return NULL;
}
