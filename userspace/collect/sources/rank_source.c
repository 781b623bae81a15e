// SPDX-License-Identifier: BSD-2-Clause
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
#define MAX_KNOWN 65536                 /* with no probes, nothing says that a process has ended */
#define SHORTEST_REREAD_NS (500 * MILLISECOND)
#define LONGEST_REREAD_NS (16 * SECOND)

/* A process that has been read, or a thread whose process has. */
struct known_id {
    uint32_t key;
    uint64_t read_ns;
    uint64_t reread_due_ns;
    uint64_t environ_address; /* 0 if it has not been found */
    bool is_followed;
    uint32_t pid; /* of a thread that is followed; 0 if it is not known */
    bool was_read;
    bool has_trained;
    bool has_place;
    struct rank_info place;
    uint32_t parent_pid; /* only if the place is local */
    UT_hash_handle hh;
};

struct rank_source {
    struct capture_writer *writer;
    uid_t owner;
    uint32_t caller_pid; /* of stallplane_start; else 0 */
    uint32_t client_pid;
    struct known_id *known;
    bool has_local_places;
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

static size_t read_first_environment(int fd, char *environment)
{
    size_t size = 0;

    for (ssize_t got; (got = read(fd, environment + size, MAX_ENVIRONMENT_BYTES - size)) > 0;)
        size += (size_t)got;
    return size;
}

/* The same for processes that share a loopback interface, and for no others in a fleet. */
static uint64_t network_identity(uint32_t pid)
{
    /* Each namespace has its own inode here, and unlike ns/net it takes no privilege to see. */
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
 * /proc has a program's environment as it began, and serves where its memory is closed to us. The
 * recorder that stallplane_start spawned has its caller's, with what the script had set by then.
 */
static bool read_place(const struct rank_source *source, struct known_id *process, bool is_live,
                       struct rank_info *place)
{
    uint32_t pid = process->key;
    AUTO_CLOSE int fd = process_open((struct process_file){
        .kind = PROC_ENVIRON, .pid = pid == source->caller_pid ? source->client_pid : pid});
    struct stat file;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &file) < 0 || (source->owner && file.st_uid != source->owner))
        return false;
    AUTO_FREE char *environment = reallocate(NULL, MAX_ENVIRONMENT_BYTES + 1, 1);

    if (is_live && !process->environ_address)
        process->environ_address = live_environment_find(pid);
    if (process->environ_address)
        size = live_environment_read(pid, process->environ_address, MAX_ENVIRONMENT_BYTES,
                                     environment);
    if (!size)
        size = read_first_environment(fd, environment);
    environment[size] = '\0';
    bool has_place = rank_from_environment(environment, size, place);

    explicit_bzero(environment, size);
    if (has_place && place->is_master_loopback)
        place->master = hash_mix(place->master, network_identity(pid));
    return has_place;
}

static void add_record(struct rank_source *source, const struct known_id *process, uint32_t rank)
{
    const struct rank_info *place = &process->place;
    AUTO_FREE char *job =
        place->master ? format_string("%016" PRIx64 "@%016" PRIx64, place->job, place->master)
                      : format_string("%016" PRIx64, place->job);

    capture_add(source->writer,
                &(struct record){RECORD_RANK, monotonic_ns(),
                                 .rank = {process->key, rank, process->place.world_size, job}});
}

static bool is_on_node(const struct known_id *process, const struct rank_info *place)
{
    return process->has_place && process->place.job == place->job &&
           process->place.master == place->master && process->place.node == place->node;
}

/* How many ranks a node has is known only by seeing them, so a later record may mend an earlier. */
static void place_node(struct rank_source *source, const struct known_id *newcomer)
{
    const struct rank_info *place = &newcomer->place;
    struct known_id *parent = hash_find(source->known, newcomer->parent_pid);
    uint64_t per_node = 1;
    bool has_first = false;

    if (place->rank && parent && !is_on_node(parent, place)) {
        parent->has_place = true;
        parent->place = *place;
        parent->place.rank = 0;
    }
    hash_for_each (process, source->known) {
        if (!is_on_node(process, place))
            continue;
        per_node = max_u64(per_node, process->place.rank + 1);
        has_first |= !process->place.rank;
    }
    if (place->node && (!has_first || per_node == 1 || place->world_size % per_node ||
                        (place->node + 1) * per_node > place->world_size))
        return;
    hash_for_each (process, source->known)
        if (is_on_node(process, place))
            add_record(source, process, (uint32_t)(place->node * per_node) + process->place.rank);
}

/* NULL if there is no room. */
static struct known_id *ensure_known(struct rank_source *source, uint32_t id)
{
    struct known_id *known = hash_find(source->known, id);

    if (known || !id || HASH_COUNT(source->known) >= MAX_KNOWN)
        return known;
    known = hash_ensure(source->known, id);
    known->read_ns = monotonic_ns();
    return known;
}

static bool is_same_place(const struct rank_info *a, const struct rank_info *b)
{
    return a->job == b->job && a->master == b->master && a->rank == b->rank && a->node == b->node;
}

static void read_process(struct rank_source *source, struct known_id *process, bool is_live)
{
    struct rank_info place;
    struct process_status status;
    bool is_first = !process->was_read;
    bool is_news = read_place(source, process, is_live, &place) &&
                   !(process->has_place && is_same_place(&place, &process->place));

    process->was_read = true;
    if (is_news) {
        process->has_place = true;
        process->place = place;
    }
    if (is_news && place.is_local) {
        process->parent_pid = process_read_status(process->key, &status) ? status.parent_pid : 0;
        source->has_local_places = true;
        place_node(source, process);
        return;
    }
    if (is_news)
        add_record(source, process, place.rank);
    if (!is_first || !source->has_local_places)
        return;
    hash_for_each (child, source->known)
        if (child->parent_pid == process->key)
            place_node(source, child);
}

/* Less often as it grows older. */
static void read_and_schedule(struct rank_source *source, struct known_id *process, bool is_live)
{
    uint64_t now_ns = monotonic_ns(), pause_ns = (now_ns - process->read_ns) / 4;

    process->reread_due_ns =
        now_ns + min_u64(max_u64(pause_ns, SHORTEST_REREAD_NS), LONGEST_REREAD_NS);
    read_process(source, process, is_live);
}

void rank_source_read(struct rank_source *source, uint32_t pid)
{
    struct known_id *process = ensure_known(source, pid);

    if (!process || (process->has_trained && monotonic_ns() < process->reread_due_ns))
        return;
    process->has_trained = true;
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
    rank_source_read(source, thread->pid);
}

void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns)
{
    struct known_id *known = hash_find(source->known, tid);

    if (!known || known->read_ns > time_ns)
        return;
    HASH_DEL(source->known, known);
    free(known);
}
