// SPDX-License-Identifier: BSD-2-Clause
/* Decides when to read each process's environment, and writes the rank records. */
#include "collect/sources/rank_source.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "collect/ipc/broker_client.h"
#include "collect/sources/live_environment.h"
#include "collect/sources/rank_environment.h"

#define MAX_ENVIRONMENT_BYTES (2 << 20) /* the kernel's limit, with the usual stack */
#define MAX_KNOWN_IDS 65536             /* needed because no exits are reported without probes */
#define MIN_REREAD_NS (500 * MILLISECOND)
#define MAX_REREAD_NS (16 * SECOND)

/* A process that has been read, or a thread of such a process. */
struct known_id {
    uint32_t key; /* pid or tid */
    uint64_t first_read_ns;
    uint64_t reread_due_ns;
    uint64_t environ_address; /* 0 if it has not been found */
    bool is_followed;         /* passed to rank_source_follow */
    uint32_t pid;             /* a followed thread's process; 0 if unknown */
    bool was_read;
    bool has_shown_training;
    bool has_rank;
    struct rank_info info;
    uint32_t parent_pid; /* set only if info.is_local */
    UT_hash_handle hh;
};

struct rank_source {
    struct capture_writer *writer;
    uid_t owner;         /* only this user's processes may be read; 0 allows any */
    uint32_t caller_pid; /* the caller of stallplane_start, or 0 */
    uint32_t client_pid;
    struct known_id *known;
    bool has_local_ranks;
};

struct rank_source *rank_source_create(const struct scope_request *scope, uid_t owner,
                                       uint32_t client_pid, struct capture_writer *writer)
{
    struct rank_source *source = allocate(1, sizeof(*source));

    source->writer = writer;
    source->owner = owner == geteuid() ? 0 : owner;
    source->caller_pid = scope->kind == SCOPE_CALLER ? scope->pids[0] : 0;
    source->client_pid = client_pid;
    return source;
}

void rank_source_destroy(struct rank_source *source)
{
    hash_destroy(source->known, free);
    free(source);
}

static size_t read_initial_environment(int fd, char *environment)
{
    size_t size = 0;

    for (ssize_t got; (got = read(fd, environment + size, MAX_ENVIRONMENT_BYTES - size)) > 0;)
        size += (size_t)got;
    return size;
}

/* Returns a hash that is equal only for processes that share a loopback interface, on any host. */
static uint64_t network_identity(uint32_t pid)
{
    /* net/dev has a different inode in each namespace, and unlike ns/net it needs no privilege. */
    AUTO_CLOSE int network_fd =
        process_open((struct process_file){.kind = PROC_NET_DEVICES, .pid = pid});
    AUTO_CLOSE int boot_fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    struct stat network;
    uint64_t boot[4], hash = fstat(network_fd, &network) == 0 ? network.st_ino : 0;

    if (read_all_at(boot_fd, 0, sizeof(boot), boot))
        for (size_t i = 0; i < ARRAY_LENGTH(boot); i++)
            hash = hash_mix(hash, boot[i]);
    return hash;
}

/*
 * Reads the live environment (live_environment.h) if its address is known, or else if `tries_live`
 * and the address can be found. The fallback is /proc/PID/environ, which has the environment from
 * the program's start. For the caller of stallplane_start, the fallback is the recorder's
 * environment, which includes what the script had set before the call.
 */
static bool read_rank_info(const struct rank_source *source, struct known_id *process,
                           bool tries_live, struct rank_info *info)
{
    uint32_t pid = process->key;
    AUTO_CLOSE int fd = process_open((struct process_file){
        .kind = PROC_ENVIRON, .pid = pid == source->caller_pid ? source->client_pid : pid});
    struct stat file;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &file) < 0 || (source->owner && file.st_uid != source->owner))
        return false;
    AUTO_FREE char *environment = reallocate(NULL, MAX_ENVIRONMENT_BYTES + 1, 1);

    if (tries_live && !process->environ_address)
        process->environ_address = live_environment_find(pid);
    if (process->environ_address)
        size = live_environment_read(pid, process->environ_address, MAX_ENVIRONMENT_BYTES,
                                     environment);
    if (!size)
        size = read_initial_environment(fd, environment);
    environment[size] = '\0';
    bool has_rank = rank_from_environment(environment, size, info);

    explicit_bzero(environment, size);
    if (has_rank && info->is_master_loopback)
        info->master = hash_mix(info->master, network_identity(pid));
    return has_rank;
}

static void add_record(struct rank_source *source, const struct known_id *process, uint32_t rank)
{
    const struct rank_info *info = &process->info;
    AUTO_FREE char *job = info->master
                              ? format_string("%016" PRIx64 "@%016" PRIx64, info->job, info->master)
                              : format_string("%016" PRIx64, info->job);
    struct record record = {
        .kind = RECORD_RANK,
        .time_ns = monotonic_ns(),
        .rank = {.pid = process->key, .rank = rank, .world_size = info->world_size, .job = job},
    };

    capture_add(source->writer, &record);
}

static bool is_on_node(const struct known_id *process, const struct rank_info *info)
{
    return process->has_rank && process->info.job == info->job &&
           process->info.master == info->master && process->info.node == info->node;
}

/*
 * Converts the local ranks on a node into global ranks. The number of ranks per node is known only
 * from the processes seen so far, so a later record may correct an earlier one.
 */
static void assign_node_ranks(struct rank_source *source, const struct known_id *new_process)
{
    const struct rank_info *info = &new_process->info;
    struct known_id *parent = hash_find(source->known, new_process->parent_pid);
    uint64_t ranks_per_node = 1;
    bool has_local_rank_0 = false;

    /* The launcher is local rank 0, though its own environment may not say so. */
    if (info->rank && parent && !is_on_node(parent, info)) {
        parent->has_rank = true;
        parent->info = *info;
        parent->info.rank = 0;
    }
    hash_for_each (process, source->known) {
        if (!is_on_node(process, info))
            continue;
        ranks_per_node = max_u64(ranks_per_node, process->info.rank + 1);
        has_local_rank_0 |= !process->info.rank;
    }
    bool is_count_plausible = has_local_rank_0 && ranks_per_node != 1 &&
                              info->world_size % ranks_per_node == 0 &&
                              (info->node + 1) * ranks_per_node <= info->world_size;

    /* Node 0's local ranks are already global, whatever the number of ranks per node. */
    if (info->node && !is_count_plausible)
        return;
    hash_for_each (process, source->known)
        if (is_on_node(process, info))
            add_record(source, process,
                       (uint32_t)(info->node * ranks_per_node) + process->info.rank);
}

/* Returns NULL if `id` is 0 or the table is full. */
static struct known_id *ensure_known(struct rank_source *source, uint32_t id)
{
    struct known_id *known = hash_find(source->known, id);

    if (known || !id || HASH_COUNT(source->known) >= MAX_KNOWN_IDS)
        return known;
    known = hash_ensure(source->known, id);
    known->first_read_ns = monotonic_ns();
    return known;
}

static bool is_same_rank(const struct rank_info *a, const struct rank_info *b)
{
    return a->job == b->job && a->master == b->master && a->rank == b->rank && a->node == b->node;
}

static void read_process(struct rank_source *source, struct known_id *process, bool tries_live)
{
    struct rank_info info;
    struct process_status status;
    bool is_first_read = !process->was_read;
    bool has_changed = read_rank_info(source, process, tries_live, &info) &&
                       !(process->has_rank && is_same_rank(&info, &process->info));

    process->was_read = true;
    if (has_changed) {
        process->has_rank = true;
        process->info = info;
    }
    if (has_changed && info.is_local) {
        process->parent_pid = process_read_status(process->key, &status) ? status.parent_pid : 0;
        source->has_local_ranks = true;
        assign_node_ranks(source, process);
        return;
    }
    if (has_changed)
        add_record(source, process, info.rank);
    if (!is_first_read || !source->has_local_ranks)
        return;
    /* This process may be the launcher, and so local rank 0, of children that were read first. */
    hash_for_each (child, source->known)
        if (child->parent_pid == process->key)
            assign_node_ranks(source, child);
}

/* The interval between reads grows with the time since the first read. */
static void read_and_schedule(struct rank_source *source, struct known_id *process, bool tries_live)
{
    uint64_t now_ns = monotonic_ns(), pause_ns = (now_ns - process->first_read_ns) / 4;

    process->reread_due_ns = now_ns + min_u64(max_u64(pause_ns, MIN_REREAD_NS), MAX_REREAD_NS);
    read_process(source, process, tries_live);
}

void rank_source_on_training(struct rank_source *source, uint32_t pid)
{
    struct known_id *process = ensure_known(source, pid);

    if (!process || (process->has_shown_training && monotonic_ns() < process->reread_due_ns))
        return;
    process->has_shown_training = true;
    read_and_schedule(source, process, true);
}

void rank_source_update(struct rank_source *source, uint32_t pid, bool is_python)
{
    struct known_id *process = ensure_known(source, pid);

    if (process && (!process->was_read || (is_python && monotonic_ns() >= process->reread_due_ns)))
        read_and_schedule(source, process, is_python);
}

void rank_source_follow(struct rank_source *source, uint32_t tid)
{
    struct known_id *thread = ensure_known(source, tid);

    if (!thread)
        return;
    if (!thread->is_followed && procfs_matches_pid_namespace())
        thread->pid = process_of_thread(tid);
    thread->is_followed = true;
    rank_source_on_training(source, thread->pid);
}

void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns)
{
    struct known_id *known = hash_find(source->known, tid);

    if (!known || known->first_read_ns > time_ns)
        return;
    HASH_DEL(source->known, known);
    free(known);
}
