// SPDX-License-Identifier: BSD-2-Clause
#include "collect/broker/broker.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/local_socket.h"
#include "collect/broker/broker_files.h"
#include "collect/probes/kernel_features.h"
#include "collect/probes/samplers.h"
#include "collect/protocol/broker_protocol.h"
#include "privilege/confinement.h"

/* Taking one away holds up everybody's perf events. Enough for 16 libraries and a step function. */
#define MAX_STRANGERS_UPROBES ((size_t)17 * MAX_UPROBE_SITES)

struct attached {
    struct bpf_link *link;
    enum uprobe_group group;
    uint64_t library;
};

struct broker {
    const struct broker_settings *settings;
    struct probes *probes;
    struct samplers *samplers;
    struct opened_code selected;
    struct uprobe_sites sites; /* in that file */
    VECTOR(struct attached) attached;
    size_t uprobes_ever;
    uint64_t start_cpu_ns; /* starting comes before the job, and takes nothing from it */
};

static struct error *refusal(void)
{
    return error_system(EINVAL, "the broker refused a request");
}

/* With hidepid, or a cgroup that only root may read, the collector could not list them. */
static struct error *list(const struct broker *broker, enum broker_verb verb,
                          struct broker_reply *reply, int *fd)
{
    const struct scope_request *scope = broker->settings->scope;
    AUTO_IDS struct id_list pids = {0};

    if (served_user() || (verb == BROKER_LIST_CGROUP && scope->kind != SCOPE_CGROUP))
        return refusal();
    if (verb == BROKER_LIST_CGROUP)
        reply->count = scope_list(scope, &pids);
    else
        list_processes(&pids);
    *fd = memfd_create("processes", MFD_CLOEXEC);
    reply->errnum = write_all(*fd, pids.ids.items, pids.ids.count * sizeof(*pids.ids.items));
    return NULL;
}

static struct error *visit(const struct broker *broker, struct broker_request *request, int *fd)
{
    struct visit_request wanted = {
        .purpose = request->visit.purpose,
        .level = broker->settings->level,
        .tid = request->id,
    };
    size_t count = 0;

    if (wanted.purpose > VISIT_TO_DETAIL || request->visit.pid_count > PROBE_MAX_WANTED)
        return refusal();
    for (size_t i = 0; i < request->visit.pid_count; i++)
        if (broker_may_adopt(broker->settings, request->visit.pids[i]))
            request->visit.pids[count++] = request->visit.pids[i];
    return probes_begin_visit(broker->probes, wanted, request->visit.pids, count, fd);
}

static struct error *set_sampling(struct broker *broker, const struct sampling_request *request)
{
    if (request->mode > SAMPLING_DENSE)
        return refusal();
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
        return refusal();
    /* A uprobe on a function such as libc's malloc would slow down everybody's processes. */
    if (framework == NO_FRAMEWORK && confined_uid() && file->status.stat.st_uid != confined_uid())
        return error_new("through the daemon, %s must be in a file of your own (copy the file, or "
                         "record with --no-daemon, through sudo)",
                         broker->settings->step_function);
    return find_sites_apart(broker->settings, file->fd, file->has_reader ? &file->reader : NULL,
                            framework, &broker->sites);
}

static struct error *check_group(const struct broker *broker, enum uprobe_group group)
{
    if (confined_uid() && broker->uprobes_ever >= MAX_STRANGERS_UPROBES)
        return refusal();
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

static struct error *attach(struct broker *broker, enum uprobe_group group, uint64_t library)
{
    struct error *error = check_group(broker, group);

    for (size_t i = 0; !error && i < broker->sites.count; i++) {
        const struct uprobe_site *site = &broker->sites.each[i];
        struct attached attached = {.group = group, .library = library};

        if (site->group != group)
            continue;
        error = probes_attach_uprobe(broker->probes, site->uprobe, broker->selected.fd,
                                     site->offset, site->cookie, &attached.link);
        broker->uprobes_ever++;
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

/* GROUPS and 0 mean any. Each waits for a grace period in the kernel, so they wait in parallel. */
static void detach(struct broker *broker, enum uprobe_group group, uint64_t library)
{
    VECTOR(pthread_t) threads = {0};

    for (size_t i = broker->attached.count; i--;) {
        struct attached attached = broker->attached.items[i];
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

static struct error *serve(struct broker *broker, struct broker_request *request,
                           struct broker_reply *reply, int *fd)
{
    const struct broker_settings *settings = broker->settings;
    struct opened_code code;
    struct error *error = NULL;

    if (request->verb >= BROKER_VISIT && !broker->probes)
        return refusal();
    switch (request->verb) {
    case BROKER_OPEN_PROCESS_FILE:
        *fd = broker_open_process_file(settings, &request->process_file);
        reply->errnum = *fd < 0 ? errno : 0;
        return NULL;
    case BROKER_OPEN_CODE:
        reply->errnum = broker_open_code(settings, &request->code, true, &code);
        *fd = code.fd;
        return NULL;
    case BROKER_LIST_PROCESSES:
    case BROKER_LIST_CGROUP:
        return list(broker, request->verb, reply, fd);
    case BROKER_VISIT:
        return visit(broker, request, fd);
    case BROKER_SET_PEEK:
        probes_set_peek(broker->probes, request->id, &request->peek);
        return NULL;
    case BROKER_SET_PATH_PEEK:
        probes_set_path_peek(broker->probes, request->id, &request->path_peek);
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
        reply->errnum = broker_open_code(settings, &request->code, false, &broker->selected);
        reply->code = broker->selected.status;
        return NULL;
    case BROKER_FIND_SITES:
        error = find_sites(broker, request->framework);
        reply->sites = broker->sites;
        return error;
    case BROKER_ATTACH:
        return attach(broker, request->uprobes.group, request->uprobes.library);
    case BROKER_DETACH:
        detach(broker, request->uprobes.group, request->uprobes.library);
        return NULL;
    default:
        return refusal();
    }
}

static bool serve_next(struct broker *broker, int socket_fd)
{
    struct broker_request request;
    struct broker_reply reply;
    AUTO_CLOSE int fd = -1;

    if (!socket_receive(socket_fd, &request, sizeof(request), NULL, 0))
        return false;
    /* Sites hold only for the file that they were found in, and an open file keeps a mount busy. */
    if (request.verb != BROKER_FIND_SITES && request.verb != BROKER_ATTACH) {
        close_indirect(&broker->selected.fd);
        broker->sites.count = 0;
    }
    memset(&reply, 0, sizeof(reply));
    AUTO_ERROR struct error *error = serve(broker, &request, &reply, &fd);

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
    while (!error && serve_next(&broker, socket_fd))
        continue;
    detach(&broker, GROUPS, 0);
    _exit(EXIT_SUCCESS);
}
