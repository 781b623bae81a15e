// SPDX-License-Identifier: BSD-2-Clause
/* Tracks each agent from its connection or activation until its process exits or execs. */
#include "collect/agent/agent_source.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/id_set.h"
#include "base/intern.h"
#include "base/os/local_socket.h"
#include "base/os/process_watch.h"
#include "collect/agent/agent_memory.h"
#include "collect/agent/agent_records.h"
#include "collect/agent/agent_ring.h"
#include "collect/proc/procfs.h"
#include "privilege/client_identity.h"

#define MAX_AGENTS 900 /* each takes a descriptor, and 1,024 is the usual limit */
#define HELLO_TIMEOUT_NS (5 * SECOND)
#define FINISH_TIMEOUT_NS (3 * SECOND)
#define CLOCK_SLACK_NS SECOND /* GPU times are interpolated, and may run a little ahead */
#define MESSAGES_PER_DRAIN 65536
#define MAX_WARNINGS 16

static const char *const counter_names[AGENT_COUNTERS] = {
    [AGENT_RING_FULL] = "agent_ring_full",         [AGENT_CUPTI_DROPPED] = "cupti_dropped",
    [AGENT_CUPTI_UNREADABLE] = "cupti_unreadable", [AGENT_GPU_UNTIMED] = "gpu_untimed",
    [AGENT_GPU_MISTIMED] = "gpu_mistimed",
};

struct agent {
    int socket_fd;                /* closed once the agent's first message, the hello, arrives */
    struct process_watch process; /* begun after the hello; empty if the process has gone */
    uint64_t accepted_ns;
    /* The ring's inode if the agent was activated; 0 if it connected. */
    uint64_t dormant_inode;
    uint64_t execed_ns;            /* when its process called exec; or 0 */
    uint64_t superseded_ns;        /* when a newer agent in its process began GPU tracing; or 0 */
    bool has_begun_gpu;            /* whether it has ever traced the GPU */
    bool is_tracing_gpu;           /* according to its latest status */
    uint64_t lost[AGENT_COUNTERS]; /* the ring's loss counters, as last read while it was intact */
    struct agent_identity identity;
    struct agent_memory memory;
    struct agent_ring ring;
};

struct agent_source {
    struct agent_settings settings;
    struct capture_writer *writer;
    uint64_t start_ns;
    VECTOR(struct agent *) agents;
    struct id_set connected; /* every pid that has ever connected */
    uint64_t lost[AGENT_COUNTERS];
    uint64_t invalid_messages;
    uint64_t refused_agents;
    uint64_t uncounted_allocations;
    struct string_pool warnings; /* those already written; every rank sends the same ones */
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
    if (agent->dormant_inode)
        agent_ring_trim(&agent->ring);
    agent_ring_deinit(&agent->ring);
    agent_memory_deinit(&agent->memory);
    agent_identity_deinit(&agent->identity);
    close_indirect(&agent->socket_fd);
    process_watch_deinit(&agent->process);
    free(agent);
}

void agent_source_destroy(struct agent_source *source)
{
    vector_for_each (agent, &source->agents)
        agent_destroy(*agent);
    vector_deinit(&source->agents);
    string_pool_deinit(&source->warnings);
    id_set_deinit(&source->connected);
    free(source);
}

static struct agent *agent_create(uint32_t pid)
{
    struct agent *agent = allocate(1, sizeof(*agent));

    agent->socket_fd = -1;
    agent->process = NO_PROCESS_WATCH;
    agent->accepted_ns = monotonic_ns();
    agent->identity.pid = pid;
    return agent;
}

static void identify_process(struct agent *agent, uint32_t inner_pid)
{
    uint32_t pid = agent->identity.pid;

    process_watch_init(&agent->process, pid);
    agent->identity.is_in_namespace = inner_pid != pid;
    agent->identity.clock_offset_ns =
        process_clock_offset_ns(pid) - process_clock_offset_ns((uint32_t)getpid());
}

struct error *agent_source_activate(struct agent_source *source, uint32_t pid,
                                    const struct dormant_mapping *mapping,
                                    const struct activation_settings *activation)
{
    vector_for_each (known, &source->agents)
        if ((*known)->identity.pid == pid && (*known)->dormant_inode == mapping->inode)
            return NULL;
    if (source->agents.count == MAX_AGENTS) {
        source->refused_agents++;
        return NULL;
    }
    struct agent *agent = agent_create(pid);
    struct error *error = dormant_ring_activate(pid, mapping, activation, &agent->ring);

    if (error) {
        agent_destroy(agent);
        return error;
    }
    agent->dormant_inode = mapping->inode;
    agent->identity.has_many_jobs = source->settings.has_many_jobs;
    identify_process(agent, inner_id_of(pid, pid));
    vector_push(&source->agents, agent);
    return NULL;
}

bool agent_source_has_activated(const struct agent_source *source, uint32_t pid)
{
    vector_for_each (agent, &source->agents)
        if ((*agent)->identity.pid == pid && (*agent)->dormant_inode)
            return true;
    return false;
}

void agent_source_on_exec(struct agent_source *source, uint32_t pid, uint64_t time_ns)
{
    vector_for_each (agent, &source->agents)
        if ((*agent)->identity.pid == pid && (*agent)->accepted_ns < time_ns &&
            !(*agent)->execed_ns)
            (*agent)->execed_ns = time_ns;
}

static void accept_agents(struct agent_source *source)
{
    struct pollfd listener = {.fd = source->settings.listener_fd, .events = POLLIN};

    /* Poll first, because accept allocates a socket even when no connection is pending. */
    for (int i = 0; i < MAX_AGENTS && poll(&listener, 1, 0) > 0; i++) {
        AUTO_CLOSE int fd =
            accept4(source->settings.listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd < 0)
            return;
        struct peer peer = socket_peer(fd);
        uid_t owner = source->settings.owner;

        /*
         * Root's job may become any user. Another user's job may become root through sudo, so
         * accept root too, unless the client is untrusted.
         */
        bool may_be_in_job =
            owner == 0 || peer.uid == owner || (peer.uid == 0 && !untrusted_client_uid());

        if (peer.pid <= 0 || !may_be_in_job)
            continue;
        id_set_add(&source->connected, (uint64_t)peer.pid);
        if (source->agents.count == MAX_AGENTS) {
            source->refused_agents++;
            continue;
        }
        struct agent *agent = agent_create((uint32_t)peer.pid);

        agent->socket_fd = take_fd(&fd);
        vector_push(&source->agents, agent);
    }
}

bool agent_source_has_connected(struct agent_source *source, uint32_t pid)
{
    accept_agents(source);
    return id_set_has(&source->connected, pid);
}

/*
 * Receives and checks the hello message, if it has arrived. Returns false to drop the connection.
 */
static bool receive_hello(struct agent_source *source, struct agent *agent)
{
    struct agent_hello hello;
    AUTO_CLOSE int ring_fd = -1;

    if (!socket_receive(agent->socket_fd, &hello, sizeof(hello), &ring_fd, 1)) {
        bool is_pending = errno == EAGAIN && monotonic_ns() - agent->accepted_ns < HELLO_TIMEOUT_NS;

        if (!is_pending)
            source->refused_agents++; /* for example, the agent could not create its ring */
        return is_pending;
    }
    if (memcmp(hello.token, source->settings.token, sizeof(hello.token)) != 0)
        return false;
    if (hello.protocol != AGENT_PROTOCOL || !agent_ring_init(&agent->ring, ring_fd)) {
        source->refused_agents++;
        return false;
    }
    close_indirect(&agent->socket_fd);
    /* Older versions of gVisor give this process as the peer of every socket. */
    if (agent->identity.pid == (uint32_t)getpid()) {
        agent->identity.pid = hello.pid;
        id_set_add(&source->connected, hello.pid);
    }
    identify_process(agent, hello.pid);
    if (source->settings.on_hello)
        source->settings.on_hello(source->settings.context, agent->identity.pid);
    return true;
}

/*
 * Marks the process's older agents as superseded. Only one agent in a process can use CUPTI. So if
 * an older one was using it, the process has called exec, whether or not the collector saw the
 * exec.
 */
static void begin_gpu(struct agent_source *source, struct agent *agent, uint64_t time_ns)
{
    agent->has_begun_gpu = true;
    agent->memory = (struct agent_memory){
        .writer = source->writer,
        .pid = agent->identity.pid,
        .is_late = agent->identity.is_gpu_trace_late,
    };
    for (struct agent **older = source->agents.items; *older != agent; older++)
        if ((*older)->identity.pid == agent->identity.pid)
            (*older)->superseded_ns = time_ns - 1;
}

static void store_notice(struct agent_source *source, uint32_t kind, const char *text)
{
    if (source->warnings.strings.count >= MAX_WARNINGS || intern_lookup(&source->warnings, text))
        return;
    capture_notice(source->writer, "About the %s: %s.",
                   kind == AGENT_HOOK_NOTICE ? "steps" : "GPU data",
                   intern(&source->warnings, text));
}

static void store_record(struct agent_source *source, struct agent *agent,
                         const struct record *record)
{
    if (record->kind == RECORD_GPU_STATUS) {
        agent->is_tracing_gpu = record->gpu_status.state == GPU_TRACING;
        source->settings.on_gpu_status(source->settings.context, record->gpu_status.pid);
    } else if (record->kind == RECORD_MARK) {
        source->settings.on_mark(source->settings.context, record);
    }
    if (agent->is_tracing_gpu && !agent->has_begun_gpu)
        begin_gpu(source, agent, record->time_ns);
    capture_add(source->writer, record);
}

/* Returns false if the message is invalid. */
static bool handle_message(struct agent_source *source, struct agent *agent, uint32_t kind,
                           struct cursor body)
{
    /* Read the clock for each message, since the collector can stall during a drain. */
    struct period plausible = {
        .start_ns = source->start_ns,
        .end_ns = clock_ns(CLOCK_MONOTONIC_COARSE) + CLOCK_SLACK_NS,
    };
    /* An agent whose previous collector was killed keeps sending until it notices the new one. */
    bool may_be_stale = agent->dormant_inode && !agent->has_begun_gpu && kind != AGENT_MARK;
    bool is_gpu_work = kind == AGENT_GPU_CALL || kind == AGENT_GPU_OP || kind == AGENT_GPU_PENDING;
    struct agent_gpu_allocation allocation;
    struct record record;

    if (kind == AGENT_PADDING || (may_be_stale && is_gpu_work))
        return true;
    if (kind == AGENT_GPU_ALLOCATION)
        /* An allocation from before GPU tracing began is ignored, not invalid. */
        return !agent->has_begun_gpu ||
               (agent_parse_allocation(&agent->identity, body, plausible, &allocation) &&
                agent_memory_add(&agent->memory, &allocation));
    if (!agent_parse_record(&agent->identity, kind, body, plausible, &record))
        return may_be_stale;
    if (kind >= AGENT_HOOK_MARK && source->settings.has_probes)
        return true;
    if (record.kind == RECORD_NOTICE)
        store_notice(source, kind, record.notice.text);
    else
        store_record(source, agent, &record);
    return true;
}

static size_t read_messages(struct agent_source *source, struct agent *agent, size_t max_count)
{
    struct cursor body;
    uint32_t kind;
    size_t count = 0;

    for (; count < max_count && agent_ring_next(&agent->ring, &kind, &body); count++)
        if (!handle_message(source, agent, kind, body))
            source->invalid_messages++;
    for (size_t i = 0; i < AGENT_COUNTERS && !agent->ring.is_corrupt; i++) {
        uint64_t lost = __atomic_load_n(&agent->ring.shared->lost[i], __ATOMIC_RELAXED);

        source->lost[i] += min_u64(sub_sat(lost, agent->lost[i]), UINT32_MAX);
        agent->lost[i] = lost;
    }
    return count;
}

static void report_gpu_cut_short(struct agent_source *source, const struct agent *agent,
                                 const char *why)
{
    if (!agent->is_tracing_gpu)
        return;
    struct record record = {
        .kind = RECORD_GPU_STATUS,
        .time_ns = agent->execed_ns ?: monotonic_ns(),
        .gpu_status = {.pid = agent->identity.pid, .state = GPU_CUT_SHORT, .detail = why},
    };

    capture_add(source->writer, &record);
}

static bool has_exited(const struct agent *agent)
{
    return agent->process.fd < 0 || process_watch_has_ended(&agent->process);
}

/* Reads the agent's messages. Returns false when the agent should be removed. */
static bool drain_agent(struct agent_source *source, struct agent *agent, size_t *messages)
{
    if (agent->socket_fd >= 0 && !receive_hello(source, agent))
        return false;
    if (agent->socket_fd >= 0)
        return true;
    bool is_gone = agent->execed_ns || has_exited(agent);
    size_t max_messages_in_ring = AGENT_RING_BYTES / AGENT_MESSAGE_ALIGN;

    *messages += read_messages(source, agent, is_gone ? max_messages_in_ring : MESSAGES_PER_DRAIN);
    agent_ring_rewind(&agent->ring);
    agent_ring_heartbeat(&agent->ring);
    if (agent->is_tracing_gpu && !agent->execed_ns)
        agent->execed_ns = agent->superseded_ns;
    if (agent->ring.is_corrupt) {
        source->invalid_messages++;
        capture_notice(source->writer,
                       "Process %u overwrote the memory that it shares with the tracer, so its "
                       "later steps, ranges and GPU work are missing.",
                       agent->identity.pid);
        report_gpu_cut_short(source, agent, "the process overwrote its ring");
    } else if (agent->execed_ns && agent->is_tracing_gpu) {
        /*
         * The new program's GPU status may replace the status written here, so write a notice too.
         */
        capture_notice(source->writer,
                       "Process %u called exec, so its last GPU work before that is missing.",
                       agent->identity.pid);
        report_gpu_cut_short(source, agent, "the process called exec");
    } else if (is_gone) {
        if (agent_ring_has_unread(&agent->ring))
            source->invalid_messages++;
        report_gpu_cut_short(source, agent, "the process ended without running its exit handlers");
    }
    return !is_gone && !agent->execed_ns && !agent->ring.is_corrupt;
}

static void flush_memory(struct agent_source *source, struct agent *agent, uint64_t now_ns)
{
    agent_memory_flush(&agent->memory, now_ns);
    source->uncounted_allocations += agent->memory.uncounted;
    agent->memory.uncounted = 0;
}

size_t agent_source_drain(struct agent_source *source)
{
    accept_agents(source);
    return agent_source_drain_connected(source);
}

size_t agent_source_drain_connected(struct agent_source *source)
{
    size_t messages = 0;

    for (size_t i = source->agents.count; i--;) {
        if (!drain_agent(source, source->agents.items[i], &messages)) {
            flush_memory(source, source->agents.items[i], UINT64_MAX);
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

void agent_source_tick(struct agent_source *source)
{
    vector_for_each (agent, &source->agents)
        flush_memory(source, *agent, monotonic_ns());
    for (size_t i = 0; i < AGENT_COUNTERS; i++)
        capture_loss(source->writer, counter_names[i], source->lost[i]);
    capture_loss(source->writer, "agent_invalid", source->invalid_messages);
    capture_loss(source->writer, "agents_refused", source->refused_agents);
    capture_loss(source->writer, "gpu_allocations_uncounted", source->uncounted_allocations);
}

void agent_source_finish(struct agent_source *source)
{
    uint64_t deadline_ns = monotonic_ns() + FINISH_TIMEOUT_NS;

    while (monotonic_ns() < deadline_ns) {
        bool must_wait = agent_source_drain(source) >= MESSAGES_PER_DRAIN;

        vector_for_each (agent, &source->agents) {
            if ((*agent)->ring.shared)
                agent_ring_request_stop(&(*agent)->ring);
            must_wait |= (*agent)->is_tracing_gpu;
        }
        if (!must_wait)
            break;
        poll(NULL, 0, 5);
    }
    vector_for_each (agent, &source->agents) {
        report_gpu_cut_short(source, *agent,
                             "the process did not hand over its last records in time");
        flush_memory(source, *agent, UINT64_MAX);
    }
}
