// SPDX-License-Identifier: BSD-2-Clause
/* Explains a hang in a collective by comparing the last NCCL calls of all ranks. */
#include "analyze/ranks/absent_rank.h"

#include "base/units.h"
#include "capture/schema.h"

/* Returns the process's channel for another rank's call, or NULL if it has no part in that call. */
static const struct channel *participant_channel(const struct rank_process *process,
                                                 const struct collective_record *call)
{
    vector_for_each (channel, &process->channels)
        if (channel->key.communicator == call->communicator &&
            (!is_point_to_point(call->kind) || (channel->ranks && channel->rank == call->peer)))
            return channel;
    return NULL;
}

/* Whether the process has made the call that matches another rank's `call`. */
static bool has_called(const struct rank_process *process, const struct collective_record *call)
{
    struct channel_key key = {.kind = call->kind};

    if (is_point_to_point(call->kind)) {
        key.kind = call->kind == COLLECTIVE_SEND ? COLLECTIVE_RECEIVE : COLLECTIVE_SEND;
        key.peer = call->rank;
    }
    vector_for_each (channel, &process->channels) {
        /* An all-to-all may be recorded as separate sends, the first of them to rank 0. */
        bool is_same = channel->key.kind == key.kind ||
                       (key.kind == COLLECTIVE_ALL_TO_ALL && channel->key.kind == COLLECTIVE_SEND);

        if (channel->key.communicator == call->communicator && is_same &&
            channel->key.peer == key.peer && channel->last_called >= call->sequence)
            return true;
    }
    return false;
}

/*
 * A rank that is itself stuck in a collective does not count as absent: it waits for another rank.
 */
static bool is_absent_from(const struct rank_process *process, const struct collective_record *call)
{
    return !process->is_stuck && participant_channel(process, call) &&
           (process->has_stuck_op || !has_called(process, call));
}

static char *name_call(const struct collective_record *call)
{
    AUTO_FREE char *ranks = format_string(" of %s ranks", format_count(call->ranks).text);

    return format_string("%s number %s%s", collective_names[call->kind],
                         format_count(call->sequence).text,
                         call->ranks && !is_point_to_point(call->kind) ? ranks : "");
}

static bool find_absent(const struct group_set *set, const struct rank_process *waiter,
                        const struct collective_record *call, size_t stuck_ranks,
                        struct absence *absence)
{
    size_t others = 0;

    vector_for_each (process, &set->processes) {
        if (!is_absent_from(*process, call))
            continue;
        if (absence->absent)
            others++;
        else
            absence->absent = *process;
    }
    if (!absence->absent)
        return false;
    AUTO_FREE char *name = name_rank_process(absence->absent), *collective = name_call(call);
    AUTO_FREE char *waiter_name = name_rank_process(waiter);

    absence->waiter = waiter;
    absence->cause = HANG_ABSENT_RANK;
    absence->headline =
        format_string("%s never arrived at a collective, and %s rank%s for it (%s)", name,
                      format_count(stuck_ranks).text, stuck_ranks == 1 ? " waits" : "s wait",
                      format_duration(waiter->stuck_ns).text);
    evidence_append(&absence->evidence, &absence->absent->final_state);
    evidence_add(&absence->evidence, "%s waits for it in %s", waiter_name, collective);
    if (others)
        evidence_add(&absence->evidence, "%s more of that group's ranks never arrived",
                     format_count(others).text);
    return true;
}

/* Whether two ranks' calls have the same sequence number, but differ in kind or size. */
static bool calls_conflict(const struct collective_record *call,
                           const struct collective_record *other)
{
    if (other->communicator != call->communicator || other->sequence != call->sequence)
        return false;
    if (is_point_to_point(call->kind) || is_point_to_point(other->kind))
        return false;
    if (other->kind != call->kind)
        return true;
    return other->bytes != call->bytes && call->kind != COLLECTIVE_ALL_TO_ALL;
}

static bool find_mismatch(const struct group_set *set, const struct rank_process *waiter,
                          struct absence *absence)
{
    const struct collective_record *call = waiter->stuck_in.calls;

    vector_for_each (process, &set->processes) {
        const struct collective_record *other = (*process)->stuck_in.calls;

        if (!(*process)->stuck_in.count || !calls_conflict(call, other))
            continue;
        const struct rank_process *both[] = {waiter, *process};

        absence->waiter = waiter;
        absence->cause = HANG_OTHER_COLLECTIVE;
        absence->headline = format_string("the ranks are in different collectives (%s)",
                                          format_duration(waiter->stuck_ns).text);
        for (size_t i = 0; i < ARRAY_LENGTH(both); i++) {
            AUTO_FREE char *name = name_rank_process(both[i]);
            AUTO_FREE char *collective = name_call(both[i]->stuck_in.calls);

            evidence_add(&absence->evidence, "%s: in %s, with %s", name, collective,
                         format_size(both[i]->stuck_in.calls[0].bytes).text);
        }
        return true;
    }
    return false;
}

struct absence find_absence(const struct group_set *set)
{
    struct absence absence = {0};
    size_t stuck_ranks = 0;

    vector_for_each (process, &set->processes)
        if ((*process)->is_stuck)
            stuck_ranks++;
    vector_for_each (process, &set->processes) {
        const struct collective_group *calls = &(*process)->stuck_in;

        for (size_t i = 0; i < calls->count; i++)
            if (calls->calls[i].sequence &&
                find_absent(set, *process, &calls->calls[i], stuck_ranks, &absence))
                return absence;
    }
    vector_for_each (process, &set->processes)
        if ((*process)->stuck_in.calls[0].sequence && find_mismatch(set, *process, &absence))
            break;
    return absence;
}

void absence_deinit(struct absence *absence)
{
    free(absence->headline);
    evidence_deinit(&absence->evidence);
}

static bool is_waiting(const struct group_set *set, size_t capture, uint32_t pid)
{
    vector_for_each (process, &set->processes)
        if ((*process)->capture == capture && (*process)->pid == pid)
            return (*process)->is_stuck;
    return false;
}

void apply_absence(const struct absence *absence, const struct group_set *set, size_t capture,
                   hang_list *hangs)
{
    const struct rank_process *absent = absence->absent;
    bool is_reported = false;

    if (!absence->waiter)
        return;
    vector_for_each (hang, hangs) {
        if (!is_waiting(set, capture, hang->stuck->pid))
            continue;
        hang->info = &hang_cause_info[absence->cause];
        hang->headline = absence->headline;
        hang->absent = absent;
        hang->is_repeat = is_reported;
        is_reported = true;
        evidence_deinit(&hang->evidence);
        evidence_append(&hang->evidence, &absence->evidence);
    }
    if (!is_reported || !absent || absent->capture != capture)
        return;
    /* The evidence above already describes the absent rank's own hang. */
    vector_for_each (hang, hangs)
        if (hang->stuck->pid == absent->pid)
            hang->is_repeat = true;
}
