// SPDX-License-Identifier: BSD-2-Clause
/* Counts and samples each process's collectives, in bounded memory. */
#include "analyze/window/collective_log.h"

#define MAX_CHANNELS 4096 /* per process; an all-to-all uses two for each peer */
#define MAX_EXCHANGES 256 /* per channel */

/* Finds or creates the call's channel. Returns NULL if the process has too many channels. */
static struct channel *channel_of(struct collective_log **logs,
                                  const struct collective_record *call)
{
    struct collective_log *log = hash_ensure(*logs, call->pid);
    struct channel_key key = {
        .communicator = call->communicator,
        .kind = call->kind,
        .peer = is_point_to_point(call->kind) ? call->peer : 0,
    };

    bool is_known = hash_find(log->channels, key) != NULL;

    if (!is_known && HASH_COUNT(log->channels) >= MAX_CHANNELS)
        return NULL;
    struct channel *channel = &hash_ensure(log->channels, key)->channel;

    channel->key = key;
    channel->ranks = call->ranks;
    channel->rank = call->rank;
    return channel;
}

void collective_log_add_call(struct collective_log **logs, const struct collective_record *call)
{
    struct channel *channel = channel_of(logs, call);

    if (channel)
        channel->last_called = call->sequence;
}

/*
 * The sequence number is hashed. Otherwise, if a step made 2^n calls, the sample would always hold
 * the call at the same position in each step.
 */
static bool is_sampled(const struct channel *channel, uint64_t sequence)
{
    return !(hash_mix(hash_mix(0, sequence), 0) & ((UINT64_C(1) << channel->sampling_bits) - 1));
}

static void halve_sample(struct channel *channel)
{
    size_t kept = 0;

    channel->sampling_bits++;
    vector_for_each (exchange, &channel->exchanges)
        if (is_sampled(channel, exchange->sequence))
            channel->exchanges.items[kept++] = *exchange;
    channel->exchanges.count = kept;
}

void collective_log_add_kernel(struct collective_log **logs, const struct gpu_op *op)
{
    for (size_t i = 0; op->collectives && i < op->collectives->count; i++) {
        const struct collective_record *call = &op->collectives->calls[i];
        struct channel *channel = channel_of(logs, call);

        if (!channel)
            continue;
        channel->kernels++;
        /* If the call's sequence number is unknown, number it by the order of the kernels. */
        uint64_t sequence = call->sequence ?: channel->kernels;

        if (channel->exchanges.count == MAX_EXCHANGES && channel->sampling_bits < 63)
            halve_sample(channel);
        if (is_sampled(channel, sequence) && channel->exchanges.count < MAX_EXCHANGES)
            vector_push(&channel->exchanges, (struct exchange){
                                                 .sequence = sequence,
                                                 .bytes = call->bytes,
                                                 .duration_ns = period_length(op->period),
                                                 .launch_ns = op->launch.period.start_ns,
                                             });
    }
}

static void logged_channel_destroy(struct logged_channel *entry)
{
    vector_deinit(&entry->channel.exchanges);
    free(entry);
}

static void log_destroy(struct collective_log *log)
{
    hash_destroy(log->channels, logged_channel_destroy);
    free(log);
}

void collective_logs_destroy(struct collective_log **logs)
{
    hash_destroy(*logs, log_destroy);
}
