// SPDX-License-Identifier: BSD-2-Clause
#include "collect/agent_activator.h"

#include <errno.h>

#include "base/clock.h"

/*
 * A ring is made just after the library is mapped or the process forked, and the last recording
 * may still be letting go of it. So look again, half as often each time, for about five seconds.
 */
#define FIRST_SPACING_NS (10 * MILLISECOND)
#define MAX_LOOKS 10

void agent_activator_deinit(struct agent_activator *waker)
{
    vector_deinit(&waker->suspects);
}

void agent_activator_suspect(struct agent_activator *waker, uint32_t pid)
{
    vector_push(&waker->suspects, (struct suspect){pid});
}

static bool is_suspect(const struct agent_activator *waker, uint32_t pid)
{
    vector_for_each (suspect, &waker->suspects)
        if (suspect->pid == pid)
            return true;
    return false;
}

static bool is_woken_or_will_be(const struct agent_activator *waker,
                                const struct agent_source *agents, uint32_t pid)
{
    /* Where agents connect, a suspect's child may yet do so, and would be heard twice. */
    return agent_source_has_woken(agents, pid) ||
           (!waker->expects_connections && is_suspect(waker, pid));
}

void agent_activator_note_change(struct agent_activator *waker, const struct agent_source *agents,
                                 const struct space_change *change)
{
    if (change->kind == SPACE_FORKED && is_woken_or_will_be(waker, agents, change->parent_pid))
        agent_activator_suspect(waker, change->pid);
}

static void warn_unless_connected(struct agent_activator *waker, struct agent_source *agents,
                                  uint32_t pid)
{
    if (!waker->expects_connections || waker->has_warned || agent_source_has_woken(agents, pid) ||
        agent_source_has_connected(agents, pid))
        return;
    waker->has_warned = true;
    capture_notice(waker->writer,
                   "Process %u loaded " AGENT_LIBRARY " but could not reach this recording, so its "
                   "marks and GPU work are missing. Its seccomp filter must allow socket and "
                   "memfd_create, and it must keep " AGENT_ENVIRONMENT " in its environment.",
                   pid);
}

static void explain(struct agent_activator *waker, struct agent_source *agents,
                    struct suspect *suspect, const struct error *error)
{
    struct record status = {
        .kind = RECORD_GPU_STATUS,
        .time_ns = monotonic_ns(),
        .gpu_status = {.pid = suspect->pid, .state = GPU_UNAVAILABLE, .detail = error->message},
    };

    suspect->was_explained = true;
    if (waker->expects_connections)
        warn_unless_connected(waker, agents, suspect->pid);
    else
        capture_add(waker->writer, &status);
}

/* Returns whether to look again. */
static bool look(struct agent_activator *waker, struct agent_source *agents,
                 struct suspect *suspect)
{
    struct dormant_rings rings;

    dormant_rings_find_for(suspect->pid, waker->waking.role, &rings);
    /* In this order: an agent makes those rings only after it has tried to connect. */
    if (waker->expects_connections && agent_source_has_connected(agents, suspect->pid))
        return false;
    bool is_unsettled = rings.has_library && !rings.count;

    for (size_t i = 0; i < rings.count; i++) {
        AUTO_ERROR struct error *error =
            agent_source_wake(agents, suspect->pid, &rings.places[i], &waker->waking);

        is_unsettled |= error != NULL;
        if (error && error->errnum != EAGAIN && !suspect->was_explained)
            explain(waker, agents, suspect, error);
    }
    return is_unsettled;
}

void agent_activator_review(struct agent_activator *waker, const struct kernel_source *kernel,
                            struct agent_source *agents)
{
    uint64_t now_ns = monotonic_ns();
    size_t kept = 0;

    vector_for_each (suspect, &waker->suspects) {
        if (now_ns >= suspect->next_look_ns) {
            suspect->next_look_ns = now_ns + (FIRST_SPACING_NS << suspect->looks++);
            if (!kernel_source_has_process(kernel, suspect->pid) || !look(waker, agents, suspect) ||
                suspect->looks == MAX_LOOKS) {
                warn_unless_connected(waker, agents, suspect->pid);
                continue;
            }
        }
        waker->suspects.items[kept++] = *suspect;
    }
    waker->suspects.count = kept;
}

void agent_activator_check(struct agent_activator *waker, struct agent_source *agents,
                           const struct id_list *pids)
{
    uint32_t own_filters = process_seccomp_filters((uint32_t)getpid());
    struct dormant_rings rings;

    vector_for_each (pid, &pids->ids) {
        if (waker->has_warned || agent_source_has_connected(agents, *pid) ||
            is_suspect(waker, *pid) || process_seccomp_filters(*pid) <= own_filters)
            continue;
        dormant_rings_find(*pid, &rings);
        if (rings.has_library && !rings.count)
            agent_activator_suspect(waker, *pid);
    }
}

void agent_activator_finish(struct agent_activator *waker, struct agent_source *agents)
{
    vector_for_each (suspect, &waker->suspects)
        warn_unless_connected(waker, agents, suspect->pid);
}
