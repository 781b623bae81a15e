// SPDX-License-Identifier: BSD-2-Clause
/* Builds the groups of ranks, matches their exchanges, and finds the groups that are slow. */
#include "analyze/ranks/groups.h"

#include "analyze/core/thresholds.h"
#include "base/stats.h"
#include "base/units.h"
#include "capture/schema.h"

struct group_key {
    uint64_t communicator;
    uint32_t kind;
    uint32_t from, to;
    uint32_t unmatched_process; /* for a channel that cannot be matched: its process's index + 1 */
};

struct group_entry {
    struct group_key key;
    struct group *group;
    UT_hash_handle hh;
};

static struct group_key key_of(const struct rank_process *process, const struct channel *channel)
{
    enum collective_kind kind = channel->key.kind;
    struct group_key key = {.communicator = channel->key.communicator, .kind = kind};

    if (is_point_to_point(kind)) {
        key.kind = COLLECTIVE_SEND;
        key.from = kind == COLLECTIVE_SEND ? channel->rank : channel->key.peer;
        key.to = kind == COLLECTIVE_SEND ? channel->key.peer : channel->rank;
    }
    if (!key.communicator || (is_point_to_point(kind) && !channel->ranks))
        key.unmatched_process = (uint32_t)process->index + 1;
    return key;
}

static void gather_groups(struct group_set *set)
{
    struct group_entry *entries = NULL;

    vector_for_each (process, &set->processes) {
        vector_for_each (channel, &(*process)->channels) {
            if (!channel->kernels)
                continue;
            struct group_entry *entry = hash_ensure(entries, key_of(*process, channel));

            if (!entry->group) {
                entry->group = allocate(1, sizeof(*entry->group));
                entry->group->communicator = entry->key.communicator;
                entry->group->kind = entry->key.kind;
                entry->group->ranks = entry->key.kind == COLLECTIVE_SEND ? 2 : channel->ranks;
                vector_push(&set->groups, entry->group);
            }
            vector_push(&entry->group->members,
                        (struct group_member){.process = *process, .channel = channel});
            vector_push(&(*process)->groups, entry->group);
        }
    }
    hash_destroy(entries, free);
}

const struct exchange *find_exchange(const struct channel *channel, uint64_t sequence)
{
    size_t index = vector_partition(&channel->exchanges, each, each->sequence < sequence);

    return index < channel->exchanges.count && channel->exchanges.items[index].sequence == sequence
               ? &channel->exchanges.items[index]
               : NULL;
}

/* Adds an exchange to the sums if every member sampled it. `durations_ns` is scratch space. */
static void match_exchange(struct group *group, uint64_t sequence, uint64_t *durations_ns)
{
    size_t last_to_arrive = 0;
    uint64_t bytes = 0;

    for (size_t i = 0; i < group->members.count; i++) {
        const struct exchange *exchange = find_exchange(group->members.items[i].channel, sequence);

        if (!exchange)
            return;
        durations_ns[i] = exchange->duration_ns;
        bytes = max_u64(bytes, exchange->bytes);
        if (durations_ns[i] < durations_ns[last_to_arrive])
            last_to_arrive = i;
    }
    group->samples++;
    group->bytes += bytes;
    group->transfer_ns += durations_ns[last_to_arrive];
    for (size_t i = 0; i < group->members.count; i++) {
        group->members.items[i].waited_ns += durations_ns[i] - durations_ns[last_to_arrive];
        group->members.items[last_to_arrive].late_ns +=
            durations_ns[i] - durations_ns[last_to_arrive];
    }
}

static void match_group(struct group *group)
{
    AUTO_FREE uint64_t *durations_ns = allocate(group->members.count, sizeof(*durations_ns));
    CLEANUP(string_pool_deinit) struct string_pool hosts = {0};
    uint64_t late_ns = 0;

    vector_for_each (exchange, &group->members.items[0].channel->exchanges)
        match_exchange(group, exchange->sequence, durations_ns);
    vector_for_each (member, &group->members) {
        intern(&hosts, member->process->host ?: "");
        group->calls = max_u64(group->calls, member->channel->kernels);
        late_ns += member->late_ns;
    }
    vector_for_each (member, &group->members)
        if (member->late_ns > late_ns / 2)
            group->latest = member;
    group->hosts = hosts.strings.count;
    group->is_fully_recorded = group->members.count == group->ranks;
}

double group_bus_bytes(const struct group *group)
{
    double ranks = (double)(group->ranks ?: group->members.count), bytes = (double)group->bytes;

    switch (group->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return bytes * 2 * (ranks - 1) / ranks;
    case COLLECTIVE_ALL_GATHER:
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_ALL_TO_ALL:
    case COLLECTIVE_GATHER:
    case COLLECTIVE_SCATTER:
        return bytes * (ranks - 1);
    default:
        return bytes;
    }
}

uint64_t group_total_transfer_ns(const struct group *group)
{
    double total_ns =
        (double)group->transfer_ns / (double)max_u64(group->samples, 1) * (double)group->calls;

    return total_ns < (double)INT64_MAX ? (uint64_t)total_ns : INT64_MAX;
}

static uint64_t mean_bytes(const struct group *group)
{
    return group->bytes / max_u64(group->samples, 1);
}

/*
 * Rates are comparable only with equal host counts and similar message sizes: links inside a host
 * are faster than links between hosts, and small messages are slower than large ones.
 */
static bool are_similar(const struct group *a, const struct group *b)
{
    return a->kind == b->kind && a->ranks == b->ranks && a->hosts == b->hosts &&
           b->is_fully_recorded && b->samples && mean_bytes(b) / 3 <= mean_bytes(a) / 2 &&
           mean_bytes(a) / 3 <= mean_bytes(b) / 2;
}

static void compare_with_similar(const struct group_set *set, struct group *group, double *rates)
{
    vector_for_each (other, &set->groups)
        if (*other != group && are_similar(group, *other))
            rates[group->similar++] = group_rate(*other);
    if (!group->similar)
        return;
    group->baseline_rate = median_high(rates, group->similar);
    group->is_slow = group_rate(group) < group->baseline_rate / 2;
}

static int compare_most_time_first(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;

    if (group_total_transfer_ns(a) != group_total_transfer_ns(b))
        return COMPARE(group_total_transfer_ns(b), group_total_transfer_ns(a));
    return COMPARE(a->members.items[0].process->index, b->members.items[0].process->index);
}

void group_set_match(struct group_set *set)
{
    gather_groups(set);
    AUTO_FREE double *rates = allocate(set->groups.count, sizeof(*rates));

    vector_for_each (group, &set->groups)
        match_group(*group);
    vector_for_each (group, &set->groups)
        if ((*group)->is_fully_recorded && (*group)->samples)
            compare_with_similar(set, *group, rates);
    vector_sort(&set->groups, compare_most_time_first);
    vector_for_each (process, &set->processes)
        vector_sort(&(*process)->groups, compare_most_time_first);
}

void group_set_deinit(struct group_set *set)
{
    vector_for_each (process, &set->processes) {
        vector_for_each (channel, &(*process)->channels)
            vector_deinit(&channel->exchanges);
        vector_deinit(&(*process)->channels);
        vector_deinit(&(*process)->groups);
        evidence_deinit(&(*process)->link_health);
        evidence_deinit(&(*process)->final_state);
        free(*process);
    }
    vector_for_each (group, &set->groups) {
        vector_deinit(&(*group)->members);
        free(*group);
    }
    vector_deinit(&set->processes);
    vector_deinit(&set->groups);
}

char *name_group(const struct group *group)
{
    if (group->kind == COLLECTIVE_SEND || !group->ranks)
        return copy_string(collective_names[group->kind]);
    return format_string("%s of %s rank%s", collective_names[group->kind],
                         format_count(group->ranks).text, group->ranks == 1 ? "" : "s");
}

char *format_rank(bool has_rank, uint32_t rank, uint32_t pid, const char *host)
{
    return format_string("%s %u%s%s", has_rank ? "rank" : "pid", has_rank ? rank : pid,
                         host ? " on " : "", host ?: "");
}

char *name_rank_process(const struct rank_process *process)
{
    return format_rank(process->has_rank, process->rank, process->pid, process->host);
}
