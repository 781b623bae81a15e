// SPDX-License-Identifier: BSD-2-Clause
#include "collect/rank_source.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "collect/rank_environment.h"

#define MAX_ENVIRONMENT_BYTES (2 << 20) /* the kernel's limit, with the usual stack */
#define MAX_KNOWN 65536                 /* with no probes, nothing says that a process has ended */

/* A process that has been read, or a thread whose process has. */
struct known_id {
    uint32_t key;
    uint64_t read_ns;
    bool has_place;
    struct place_in_job place;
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

/*
 * /proc has a program's environment as it began. The recorder that stallplane_start spawned has its
 * caller's as it is now, with what the script has set since.
 */
static bool read_place(const struct rank_source *source, uint32_t pid, struct place_in_job *place)
{
    AUTO_FREE char *path =
        format_string("/proc/%u/environ", pid == source->caller_pid ? source->client_pid : pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &file) < 0 || (source->owner && file.st_uid != source->owner))
        return false;
    AUTO_FREE char *environment = reallocate(NULL, MAX_ENVIRONMENT_BYTES + 1, 1);

    for (ssize_t got; (got = read(fd, environment + size, MAX_ENVIRONMENT_BYTES - size)) > 0;)
        size += (size_t)got;
    environment[size] = '\0';
    bool has_place = place_from_environment(environment, size, place);

    explicit_bzero(environment, size);
    return has_place;
}

static void add_record(struct rank_source *source, const struct known_id *process, uint32_t rank)
{
    char job[sizeof("0123456789abcdef")];

    snprintf(job, sizeof(job), "%016" PRIx64, process->place.job);
    capture_add(source->writer,
                &(struct record){RECORD_RANK, monotonic_ns(),
                                 .rank = {process->key, rank, process->place.world_size, job}});
}

static bool is_on_node(const struct known_id *process, const struct place_in_job *place)
{
    return process->has_place && process->place.job == place->job &&
           process->place.node == place->node;
}

/* How many ranks a node has is known only by seeing them, so a later record may mend an earlier. */
static void place_node(struct rank_source *source, const struct known_id *newcomer)
{
    const struct place_in_job *place = &newcomer->place;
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

static struct known_id *add_if_new(struct rank_source *source, uint32_t id)
{
    struct known_id *known = hash_find(source->known, id);

    if (known || !id || HASH_COUNT(source->known) >= MAX_KNOWN)
        return NULL;
    known = hash_ensure(source->known, id);
    known->read_ns = monotonic_ns();
    return known;
}

void rank_source_read(struct rank_source *source, uint32_t pid)
{
    struct known_id *process = add_if_new(source, pid);
    struct process_status status;

    if (!process)
        return;
    process->has_place = read_place(source, pid, &process->place);
    if (process->has_place && process->place.is_local) {
        process->parent_pid = process_read_status(pid, &status) ? status.parent_pid : 0;
        source->has_local_places = true;
        place_node(source, process);
        return;
    }
    if (process->has_place)
        add_record(source, process, process->place.rank);
    if (!source->has_local_places)
        return;
    hash_for_each (child, source->known)
        if (child->parent_pid == pid)
            place_node(source, child);
}

void rank_source_follow(struct rank_source *source, uint32_t tid)
{
    const struct known_id *known = hash_find(source->known, tid);

    if (known || HASH_COUNT(source->known) >= MAX_KNOWN)
        return;
    AUTO_FREE char *path = format_string("/proc/%u/status", tid);

    if (proc_is_ours())
        rank_source_read(source, proc_status_number(path, "Tgid:"));
    add_if_new(source, tid);
}

void rank_source_forget(struct rank_source *source, uint32_t tid, uint64_t time_ns)
{
    struct known_id *known = hash_find(source->known, tid);

    if (!known || known->read_ns > time_ns)
        return;
    HASH_DEL(source->known, known);
    free(known);
}
