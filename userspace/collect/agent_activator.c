// SPDX-License-Identifier: BSD-2-Clause
/* Retries the activation of each candidate process, and reports the failures. */
#include "collect/agent_activator.h"

#include <errno.h>

#include "base/clock.h"

/*
 * An agent creates its ring just after the library is mapped or the process is forked, and the
 * previous recording may not have unlocked the ring yet. So retry for about five seconds, doubling
 * the delay each time.
 */
#define INITIAL_RETRY_DELAY_NS (10 * MILLISECOND)
#define MAX_ATTEMPTS 10

void agent_activator_deinit(struct agent_activator *activator)
{
    vector_deinit(&activator->candidates);
}

void agent_activator_add_candidate(struct agent_activator *activator, uint32_t pid)
{
    vector_push(&activator->candidates, (struct activation_candidate){.pid = pid});
}

static bool is_candidate(const struct agent_activator *activator, uint32_t pid)
{
    vector_for_each (candidate, &activator->candidates)
        if (candidate->pid == pid)
            return true;
    return false;
}

static bool is_activated_or_will_be(const struct agent_activator *activator,
                                    const struct agent_source *agents, uint32_t pid)
{
    /*
     * If agents can connect, a candidate's child may still connect. Activating the child as well
     * would record it twice.
     */
    return agent_source_has_activated(agents, pid) ||
           (!activator->job_has_agent_address && is_candidate(activator, pid));
}

void agent_activator_on_space_change(struct agent_activator *activator,
                                     const struct agent_source *agents,
                                     const struct space_change *change)
{
    if (change->kind == SPACE_FORKED &&
        is_activated_or_will_be(activator, agents, change->parent_pid))
        agent_activator_add_candidate(activator, change->pid);
}

static void warn_if_agent_unreached(struct agent_activator *activator, struct agent_source *agents,
                                    uint32_t pid)
{
    if (!activator->job_has_agent_address || activator->has_warned ||
        agent_source_has_activated(agents, pid) || agent_source_has_connected(agents, pid))
        return;
    activator->has_warned = true;
    capture_notice(activator->writer,
                   "Process %u loaded " AGENT_LIBRARY " but could not reach this recording, so its "
                   "marks and GPU work are missing. Its seccomp filter must allow socket and "
                   "memfd_create, and it must keep " AGENT_ENVIRONMENT " in its environment.",
                   pid);
}

static void report_failure(struct agent_activator *activator, struct agent_source *agents,
                           struct activation_candidate *candidate, const struct error *error)
{
    struct record status = {
        .kind = RECORD_GPU_STATUS,
        .time_ns = monotonic_ns(),
        .gpu_status = {.pid = candidate->pid, .state = GPU_UNAVAILABLE, .detail = error->message},
    };

    candidate->has_reported_failure = true;
    if (activator->job_has_agent_address)
        warn_if_agent_unreached(activator, agents, candidate->pid);
    else
        capture_add(activator->writer, &status);
}

/* Returns whether to try again later. */
static bool try_activate(struct agent_activator *activator, struct agent_source *agents,
                         struct activation_candidate *candidate)
{
    struct dormant_rings rings;

    dormant_rings_find_for(candidate->pid, activator->activation.role, &rings);
    /*
     * Check for a connection only after listing the rings: an agent creates them after it has tried
     * to connect.
     */
    if (activator->job_has_agent_address && agent_source_has_connected(agents, candidate->pid))
        return false;
    bool should_retry = rings.has_library && !rings.count;

    for (size_t i = 0; i < rings.count; i++) {
        AUTO_ERROR struct error *error = agent_source_activate(
            agents, candidate->pid, &rings.mappings[i], &activator->activation);

        should_retry |= error != NULL;
        if (error && error->errnum != EAGAIN && !candidate->has_reported_failure)
            report_failure(activator, agents, candidate, error);
    }
    return should_retry;
}

void agent_activator_update(struct agent_activator *activator, const struct kernel_source *kernel,
                            struct agent_source *agents)
{
    uint64_t now_ns = monotonic_ns();
    size_t kept = 0;

    vector_for_each (candidate, &activator->candidates) {
        if (now_ns >= candidate->next_attempt_ns) {
            candidate->next_attempt_ns = now_ns + (INITIAL_RETRY_DELAY_NS << candidate->attempts++);
            if (!kernel_source_has_process(kernel, candidate->pid) ||
                !try_activate(activator, agents, candidate) ||
                candidate->attempts == MAX_ATTEMPTS) {
                warn_if_agent_unreached(activator, agents, candidate->pid);
                continue;
            }
        }
        activator->candidates.items[kept++] = *candidate;
    }
    activator->candidates.count = kept;
}

void agent_activator_check_without_probes(struct agent_activator *activator,
                                          struct agent_source *agents, const struct id_list *pids)
{
    uint32_t own_filters = process_seccomp_filters((uint32_t)getpid());
    struct dormant_rings rings;

    vector_for_each (pid, &pids->ids) {
        if (activator->has_warned || agent_source_has_connected(agents, *pid) ||
            is_candidate(activator, *pid) || process_seccomp_filters(*pid) <= own_filters)
            continue;
        dormant_rings_find(*pid, &rings);
        if (rings.has_library && !rings.count)
            agent_activator_add_candidate(activator, *pid);
    }
}

void agent_activator_finish(struct agent_activator *activator, struct agent_source *agents)
{
    vector_for_each (candidate, &activator->candidates)
        warn_if_agent_unreached(activator, agents, candidate->pid);
}
