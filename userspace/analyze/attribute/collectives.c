// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/collectives.h"

#include "base/text.h"

static bool is_gloo_thread(const struct thread *thread)
{
    return is_listed(" pt_gloo_runloop gloo_tcp_loop ", thread->name);
}

/* Older versions leave gloo's threads unnamed. The path then ends in its loop over the sockets. */
static bool is_unnamed_transport(const struct path_place *place)
{
    const struct path_context *context = place->context;

    return place->thread != context->thread && place->thread->pid == context->thread->pid &&
           !place->is_input && !place->past->runs_python &&
           reason_for(place->past, place->interval)->syscall &&
           starts_with(reason_for(place->past, place->interval)->syscall, "epoll_") &&
           thread_rank(context->history->threads, context->thread);
}

/* DDP waits at the end of a backward pass, where no frame shows it; but the waker does. */
bool is_collective_wait(const struct path_place *place, const struct stack_sample *sample,
                        bool is_own)
{
    const struct past_interval *wait = place->interval;
    const struct wait_reason *reason = reason_for(place->past, wait);
    const struct thread *waker = reason->other;

    if (wait->kind == WAIT_GIL || wait->kind == WAIT_FAULT || wait->kind == WAIT_FILE_READ ||
        wait->kind == WAIT_FILE_WRITE)
        return false;
    if ((waker && waker->pid == place->thread->pid && is_gloo_thread(waker)) ||
        is_gloo_thread(place->thread) || is_unnamed_transport(place))
        return true;
    /* One futex is much like another, so a borrowed stack must not overrule a Python waker. */
    return sample &&
           (is_own || (!place->is_input &&
                       !(waker && history_of(place->context->history, waker)->runs_python))) &&
           (stack_has_activity(sample->python, ACTIVITY_COMMUNICATION) ||
            stack_has_activity(sample->native, ACTIVITY_COMMUNICATION));
}
