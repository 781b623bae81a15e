// SPDX-License-Identifier: BSD-2-Clause
/* Sends each request to the broker, and waits for its reply. */
#include "collect/ipc/broker_client.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/os/local_socket.h"
#include "privilege/client_identity.h"

static struct {
    pid_t pid; /* 0 if there is none */
    int socket_fd;
    struct rings *rings;
    bool is_admin;
    bool is_lost;
    bool has_uprobes;
} broker;

void broker_client_init(pid_t pid, int socket_fd, struct rings *rings)
{
    broker.pid = pid;
    broker.socket_fd = socket_fd;
    broker.rings = rings;
    broker.is_admin = privilege_is_admin();
}

void broker_stop(void)
{
    if (!broker.pid)
        return;
    close(broker.socket_fd);
    TEMP_FAILURE_RETRY(waitpid(broker.pid, NULL, 0));
    broker.pid = 0;
}

bool broker_is_admin(void)
{
    return broker.is_admin;
}

bool broker_is_lost(void)
{
    return broker.is_lost;
}

/* Returns the descriptor that came with the reply, or -1. Sets errno to the reply's errnum. */
static int call_broker(const struct broker_request *request, struct broker_reply *reply)
{
    int fd = -1;

    if (socket_send(broker.socket_fd, request, sizeof(*request), NULL, 0) &&
        socket_receive_optional_fd(broker.socket_fd, reply, sizeof(*reply), &fd)) {
        broker.has_uprobes = reply->uprobe_count > 0;
    } else {
        /* EPROTO here means that this process had no room for the reply's descriptor. */
        int errnum = errno == EPROTO ? EMFILE : errno;

        broker.is_lost |= errnum == EPIPE || errnum == ECONNRESET;
        memset(reply, 0, sizeof(*reply));
        reply->errnum = errnum;
    }
    errno = reply->errnum;
    return fd;
}

static struct error *error_from_reply(const struct broker_reply *reply)
{
    if (!reply->failure[0])
        return reply->errnum ? error_system(reply->errnum, "no answer from the broker") : NULL;
    struct error *error = error_new("%s", reply->failure);

    error->errnum = reply->errnum;
    return error;
}

static struct error *send_request(const struct broker_request *request)
{
    struct broker_reply reply;

    call_broker(request, &reply);
    return error_from_reply(&reply);
}

int process_open(struct process_file file)
{
    struct broker_reply reply;

    /*
     * Leave the files that need copying to the broker: a user's collector is forbidden to write to
     * files, even to a memfd.
     */
    if (!broker.pid || !process_file_is_copied(&file)) {
        AUTO_CLOSE int directory_fd = process_directory_open(file.pid);
        int fd = directory_fd < 0 ? -1 : process_file_open_at(directory_fd, &file);

        if (fd >= 0 || !broker.pid)
            return fd;
    }
    return call_broker(
        &(struct broker_request){.verb = BROKER_OPEN_PROCESS_FILE, .process_file = file}, &reply);
}

int process_open_code(const struct code_location *location)
{
    AUTO_CLOSE int directory_fd = location->pid ? process_directory_open(location->pid) : -1;
    CLEANUP(code_handles_close)
    struct code_handles handles = code_handles_open(directory_fd, location);
    struct broker_reply reply;

    if (!broker.pid || handles.root_fd >= 0) {
        int fd = code_file_open(&handles, location, &reply.code);

        /* The broker can still open a mapped file that has been deleted or renamed. */
        if (fd >= 0 || !broker.pid || !(location->end || code_file_is_unreadable(errno)))
            return fd;
    }
    return call_broker(&(struct broker_request){.verb = BROKER_OPEN_CODE, .code = *location},
                       &reply);
}

int broker_list(enum broker_verb verb, size_t *hidden)
{
    struct broker_reply reply;

    if (!broker.pid || client_identity())
        return -1;
    AUTO_CLOSE int fd = call_broker(&(struct broker_request){.verb = verb}, &reply);

    *hidden = reply.count;
    return reply.errnum ? -1 : take_fd(&fd);
}

struct error *broker_run_iterator(struct iterator_pass iterator, event_sink *sink, void *context)
{
    struct broker_request request = {
        .verb = BROKER_START_ITERATOR,
        .id = iterator.tid,
        .iterator = {.purpose = iterator.purpose, .pid_count = (uint32_t)iterator.pid_count},
    };
    struct broker_reply reply;

    for (size_t i = 0; i < iterator.pid_count; i++)
        request.iterator.pids[i] = iterator.pids[i];
    AUTO_CLOSE int fd = call_broker(&request, &reply);

    return fd < 0 ? error_from_reply(&reply) : rings_run_iterator(fd, broker.rings, sink, context);
}

void broker_set_argument_copy(uint32_t tid, const struct argument_copy *argument_copy)
{
    error_destroy(send_request(&(struct broker_request){
        .verb = BROKER_SET_ARGUMENT_COPY, .id = tid, .argument_copy = *argument_copy}));
}

void broker_set_path_copy(uint32_t tid, const struct path_copy *path_copy)
{
    error_destroy(send_request(&(struct broker_request){
        .verb = BROKER_SET_PATH_COPY, .id = tid, .path_copy = *path_copy}));
}

void broker_set_python(uint32_t exec_pid, const struct python_process *python)
{
    if (broker.pid) /* the sampler has no broker, and no probes to tell */
        error_destroy(send_request(&(struct broker_request){
            .verb = BROKER_SET_PYTHON, .id = exec_pid, .python = *python}));
}

struct error *broker_set_sampling(struct sampling_request sampling)
{
    return send_request(
        &(struct broker_request){.verb = BROKER_SET_SAMPLING, .sampling = sampling});
}

void broker_read_sums(uint32_t wanted, uint64_t sums[PROBE_SUMS])
{
    struct broker_reply reply;

    call_broker(&(struct broker_request){.verb = BROKER_READ_SUMS, .sums = wanted}, &reply);
    memcpy(sums, reply.sums, sizeof(reply.sums));
}

uint64_t broker_read_skipped_runs(uint64_t *cpu_ns)
{
    struct broker_reply reply;

    call_broker(&(struct broker_request){.verb = BROKER_READ_SKIPPED_RUNS}, &reply);
    *cpu_ns = reply.cpu_ns;
    return reply.count;
}

int broker_select_code(const struct code_location *location, struct code_file_status *status)
{
    struct broker_reply reply;

    call_broker(&(struct broker_request){.verb = BROKER_SELECT_CODE, .code = *location}, &reply);
    *status = reply.code;
    return reply.errnum;
}

struct error *broker_find_sites(enum framework framework, struct uprobe_sites *sites)
{
    struct broker_reply reply;

    call_broker(&(struct broker_request){.verb = BROKER_FIND_SITES, .framework = framework},
                &reply);
    *sites = reply.sites;
    return error_from_reply(&reply);
}

struct error *broker_attach(enum uprobe_group group, uint64_t library)
{
    return send_request(&(struct broker_request){.verb = BROKER_ATTACH,
                                                 .uprobes = {.group = group, .library = library}});
}

void broker_detach(enum uprobe_group group, uint64_t library)
{
    error_destroy(send_request(&(struct broker_request){
        .verb = BROKER_DETACH, .uprobes = {.group = group, .library = library}}));
}

bool broker_has_uprobes(void)
{
    return broker.has_uprobes;
}
