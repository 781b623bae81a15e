// SPDX-License-Identifier: BSD-2-Clause
#include "collect/agent_source.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/vector.h"
#include "collect/agent_records.h"
#include "collect/agent_ring.h"
#include "collect/local_socket.h"
#include "collect/procfs.h"

#define MAX_AGENTS 900 /* each takes a descriptor, and 1,024 is the usual limit */
#define HELLO_TIMEOUT_NS (5 * SECOND)
#define FINISH_TIMEOUT_NS (3 * SECOND)
#define CLOCK_SLACK_NS SECOND /* GPU times are interpolated, and may run a little ahead */
#define MESSAGES_PER_DRAIN 65536

static const char *const counter_names[AGENT_COUNTERS] = {
    [AGENT_RING_FULL] = "agent_ring_full",
    [AGENT_CUPTI_DROPPED] = "cupti_dropped",
    [AGENT_CUPTI_UNREADABLE] = "cupti_unreadable",
    [AGENT_GPU_UNTIMED] = "gpu_untimed",
};

struct agent {
    int socket_fd;  /* until the hello */
    int process_fd; /* after it; -1 if the process has already gone */
    uint64_t accepted_ns;
    bool is_tracing_gpu;
    uint64_t lost[AGENT_COUNTERS]; /* as last read from a sound ring */
    struct agent_identity identity;
    struct agent_ring ring;
};

struct agent_source {
    struct agent_settings settings;
    struct capture_writer *writer;
    uint64_t start_ns;
    VECTOR(struct agent *) agents;
    uint64_t lost[AGENT_COUNTERS];
    uint64_t invalid;
    uint64_t refused;
};

struct agent_source *agent_source_create(const struct agent_settings *settings,
                                         struct capture_writer *writer)
{
    struct agent_source *source = allocate(1, sizeof(*source));

    source->settings = *settings;
    source->writer = writer;
    source->start_ns = monotonic_ns();
    return source;
}

static void agent_destroy(struct agent *agent)
{
    if (agent->ring.shared)
        agent_ring_request_stop(&agent->ring);
    agent_ring_deinit(&agent->ring);
    agent_identity_deinit(&agent->identity);
    close_indirect(&agent->socket_fd);
    close_indirect(&agent->process_fd);
    free(agent);
}

void agent_source_destroy(struct agent_source *source)
{
    vector_for_each (agent, &source->agents)
        agent_destroy(*agent);
    vector_deinit(&source->agents);
    free(source);
}

static void accept_agents(struct agent_source *source)
{
    struct pollfd listener = {source->settings.listener_fd, POLLIN};

    /* accept makes a socket before it finds that nobody is there. */
    for (int i = 0; i < MAX_AGENTS && poll(&listener, 1, 0) > 0; i++) {
        AUTO_CLOSE int fd =
            accept4(source->settings.listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd < 0)
            return;
        struct peer peer = socket_peer(fd);
        uid_t owner = source->settings.owner;

        /* Root's job may become any user. Anyone else's may become root, through sudo. */
        if (peer.pid <= 0 || (owner != 0 && peer.uid != 0 && peer.uid != owner))
            continue;
        if (source->agents.count == MAX_AGENTS) {
            source->refused++;
            continue;
        }
        struct agent *agent = allocate(1, sizeof(*agent));
        agent->socket_fd = take_fd(&fd);
        agent->process_fd = -1;
        agent->accepted_ns = monotonic_ns();
        agent->identity.pid = (uint32_t)peer.pid;
        vector_push(&source->agents, agent);
    }
}

/* False if the connection is to be dropped. */
static bool greet(struct agent_source *source, struct agent *agent)
{
    struct agent_hello hello;
    AUTO_CLOSE int ring_fd = -1;

    if (!socket_receive(agent->socket_fd, &hello, sizeof(hello), &ring_fd, 1)) {
        bool may_come = errno == EAGAIN && monotonic_ns() - agent->accepted_ns < HELLO_TIMEOUT_NS;

        source->refused += !may_come; /* such as one that could not make its ring */
        return may_come;
    }
    if (memcmp(hello.token, source->settings.token, sizeof(hello.token)) != 0)
        return false;
    if (hello.protocol != AGENT_PROTOCOL || !agent_ring_init(&agent->ring, ring_fd)) {
        source->refused++;
        return false;
    }
    close_indirect(&agent->socket_fd);
    agent->process_fd = (int)syscall(SYS_pidfd_open, agent->identity.pid, 0);
    agent->identity.is_in_namespace = hello.pid != agent->identity.pid;
    agent->identity.clock_lead_ns =
        process_clock_offset_ns(agent->identity.pid) - process_clock_offset_ns((uint32_t)getpid());
    return true;
}

static void store(struct agent_source *source, struct agent *agent, const struct record *record)
{
    if (record->kind == RECORD_GPU_STATUS)
        agent->is_tracing_gpu = record->gpu_status.state == GPU_TRACING;
    else if (record->kind == RECORD_MARK)
        source->settings.on_step(source->settings.context, record->mark.tid);
    capture_add(source->writer, record);
}

static size_t read_messages(struct agent_source *source, struct agent *agent, size_t most)
{
    struct period plausible = {source->start_ns, monotonic_ns() + CLOCK_SLACK_NS};
    struct cursor body;
    struct record record;
    uint32_t kind;
    size_t count = 0;

    for (; count < most && agent_ring_next(&agent->ring, &kind, &body); count++) {
        if (agent_record_from(&agent->identity, kind, body, plausible, &record))
            store(source, agent, &record);
        else if (kind != AGENT_PADDING)
            source->invalid++;
    }
    for (size_t i = 0; i < AGENT_COUNTERS && !agent->ring.is_corrupt; i++) {
        uint64_t lost = __atomic_load_n(&agent->ring.shared->lost[i], __ATOMIC_RELAXED);

        source->lost[i] += min_u64(excess(lost, agent->lost[i]), UINT32_MAX);
        agent->lost[i] = lost;
    }
    return count;
}

static void note_gpu_cut_short(struct agent_source *source, const struct agent *agent,
                               const char *why)
{
    if (agent->is_tracing_gpu)
        capture_add(source->writer,
                    &(struct record){RECORD_GPU_STATUS, monotonic_ns(),
                                     .gpu_status = {agent->identity.pid, GPU_CUT_SHORT, why}});
}

static bool has_exited(const struct agent *agent)
{
    return agent->process_fd < 0 || poll(&(struct pollfd){agent->process_fd, POLLIN, 0}, 1, 0) > 0;
}

/* False once the agent is done with. */
static bool serve(struct agent_source *source, struct agent *agent, size_t *messages)
{
    if (agent->socket_fd >= 0 && !greet(source, agent))
        return false;
    if (agent->socket_fd >= 0)
        return true;
    bool is_gone = has_exited(agent);
    size_t all = AGENT_RING_BYTES / AGENT_MESSAGE_ALIGN;

    *messages += read_messages(source, agent, is_gone ? all : MESSAGES_PER_DRAIN);
    agent_ring_beat(&agent->ring);
    if (agent->ring.is_corrupt) {
        source->invalid++;
        capture_notice(source->writer,
                       "Process %u overwrote the memory that it shares with the tracer, so its "
                       "later steps, ranges and GPU work are missing.",
                       agent->identity.pid);
        note_gpu_cut_short(source, agent, "the process overwrote its ring");
    } else if (is_gone) {
        source->invalid += agent_ring_has_unread(&agent->ring);
        note_gpu_cut_short(source, agent, "the process ended without running its exit handlers");
    }
    return !is_gone && !agent->ring.is_corrupt;
}

size_t agent_source_drain(struct agent_source *source)
{
    size_t messages = 0;

    accept_agents(source);
    for (size_t i = source->agents.count; i--;) {
        if (!serve(source, source->agents.items[i], &messages)) {
            agent_destroy(source->agents.items[i]);
            vector_remove(&source->agents, i, 1);
        }
    }
    return messages;
}

bool agent_source_has_agents(const struct agent_source *source)
{
    return source->agents.count > 0;
}

void agent_source_checkpoint(struct agent_source *source)
{
    for (size_t i = 0; i < AGENT_COUNTERS; i++)
        capture_loss(source->writer, counter_names[i], source->lost[i]);
    capture_loss(source->writer, "agent_invalid", source->invalid);
    capture_loss(source->writer, "agents_refused", source->refused);
}

void agent_source_finish(struct agent_source *source)
{
    uint64_t deadline_ns = monotonic_ns() + FINISH_TIMEOUT_NS;

    while (monotonic_ns() < deadline_ns) {
        bool is_waiting = agent_source_drain(source) >= MESSAGES_PER_DRAIN;

        vector_for_each (agent, &source->agents) {
            if ((*agent)->ring.shared)
                agent_ring_request_stop(&(*agent)->ring);
            is_waiting |= (*agent)->is_tracing_gpu;
        }
        if (!is_waiting)
            return;
        poll(NULL, 0, 5);
    }
    vector_for_each (agent, &source->agents)
        note_gpu_cut_short(source, *agent,
                           "the process did not hand over its last records in time");
}
