// SPDX-License-Identifier: BSD-2-Clause
#include "collect/agent_waker.h"

#include <errno.h>

#include "base/clock.h"

/*
 * A ring is made just after the library is mapped or the process forked, and the last recording
 * may still be letting go of it. So look again, half as often each time, for about five seconds.
 */
#define FIRST_SPACING_NS (10 * MILLISECOND)
#define MAX_LOOKS 10

void agent_waker_deinit(struct agent_waker *waker)
{
    vector_deinit(&waker->suspects);
}

void agent_waker_suspect(struct agent_waker *waker, uint32_t pid)
{
    vector_push(&waker->suspects, (struct suspect){pid});
}

static bool is_suspect(const struct agent_waker *waker, uint32_t pid)
{
    vector_for_each (suspect, &waker->suspects)
        if (suspect->pid == pid)
            return true;
    return false;
}

void agent_waker_note_change(struct agent_waker *waker, const struct agent_source *agents,
                             const struct space_change *change)
{
    if ((change->kind == SPACE_MAPPED && is_agent_library(change->path)) ||
        (change->kind == SPACE_FORKED && (agent_source_has_process(agents, change->parent_pid) ||
                                          is_suspect(waker, change->parent_pid))))
        agent_waker_suspect(waker, change->pid);
}

/* Returns whether to look again. */
static bool look(struct agent_waker *waker, struct agent_source *agents, struct suspect *suspect)
{
    struct dormant_rings rings;

    dormant_rings_find_for(suspect->pid, waker->waking.role, &rings);
    bool is_unsettled = rings.has_library && !rings.count;

    for (size_t i = 0; i < rings.count; i++) {
        AUTO_ERROR struct error *error =
            agent_source_wake(agents, suspect->pid, &rings.places[i], &waker->waking);

        is_unsettled |= error != NULL;
        if (!error || error->errnum == EAGAIN || suspect->was_explained)
            continue;
        suspect->was_explained = true;
        capture_add(waker->writer, &(struct record){RECORD_GPU_STATUS, monotonic_ns(),
                                                    .gpu_status = {suspect->pid, GPU_UNAVAILABLE,
                                                                   error->message}});
    }
    return is_unsettled;
}

void agent_waker_review(struct agent_waker *waker, const struct kernel_source *kernel,
                        struct agent_source *agents)
{
    uint64_t now_ns = monotonic_ns();
    size_t kept = 0;

    vector_for_each (suspect, &waker->suspects) {
        if (now_ns >= suspect->next_look_ns) {
            suspect->next_look_ns = now_ns + (FIRST_SPACING_NS << suspect->looks++);
            if (!kernel_source_has_process(kernel, suspect->pid) || !look(waker, agents, suspect) ||
                suspect->looks == MAX_LOOKS)
                continue;
        }
        waker->suspects.items[kept++] = *suspect;
    }
    waker->suspects.count = kept;
}
