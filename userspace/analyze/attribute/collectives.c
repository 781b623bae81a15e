// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/collectives.h"

#include "base/text.h"

bool is_in_mpi(const struct stack *native)
{
    static const char *const libraries[] = {"libmpi.",      "libmpich.", "libmpi_",
                                            "libopen-pal.", "mca_btl_",  "mca_coll_"};

    for (size_t i = 0; native && i < native->depth; i++)
        for (size_t j = 0; native->frames[i].file && j < ARRAY_LENGTH(libraries); j++)
            if (starts_with(native->frames[i].file, libraries[j]))
                return true;
    return false;
}

static bool is_in_torch_distributed(const struct stack *python)
{
    const char *file = python ? innermost(python)->file : NULL;

    return file && ends_with(file, "torch/distributed/distributed_c10d.py");
}

static bool is_gloos(const struct thread *thread)
{
    return is_listed(" pt_gloo_runloop gloo_tcp_loop ", thread->name);
}

/* Older versions leave gloo's threads unnamed. The path then ends in its loop over the sockets. */
static bool is_unnamed_transport(const struct path_place *place)
{
    const struct path_context *setting = place->setting;

    return place->thread != setting->thread && place->thread->pid == setting->thread->pid &&
           !place->is_input && !place->past->runs_python &&
           reason_for(place->past, place->interval)->syscall &&
           starts_with(reason_for(place->past, place->interval)->syscall, "epoll_") &&
           thread_rank(setting->history->threads, setting->thread);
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
    if ((waker && waker->pid == place->thread->pid && is_gloos(waker)) || is_gloos(place->thread) ||
        is_unnamed_transport(place))
        return true;
    /* One futex is much like another, so a borrowed stack must not overrule a Python waker. */
    return sample &&
           (is_own || (!place->is_input &&
                       !(waker && history_of(place->setting->history, waker)->runs_python))) &&
           (is_in_torch_distributed(sample->python) || is_in_mpi(sample->native));
}
