// SPDX-License-Identifier: BSD-2-Clause
/* The table of hang causes, and the rules that classify a single wait. */
#include "analyze/hangs/hang_causes.h"

#include "base/text.h"

#define LOCK_ADVICE                                                                                \
    "Find why the holder does not release the lock. A lock that is held across a fork stays held " \
    "in the child."

const struct hang_cause_info hang_cause_info[HANG_CAUSES] = {
    [HANG_OWNED_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [HANG_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [HANG_STOP] = {"hang", "is held up by a stopped process",
                   "Continue it with kill -CONT, or detach its debugger."},
    [HANG_FULL_PIPE] =
        {"pipe", "cannot write to a full pipe",
         "Read from the pipe's other end, as communicate() does, or send the output to a file."},
    [HANG_STORAGE] = {"storage", "waits for storage",
                      "Check the disk or the file server, and the kernel's log."},
    [HANG_PEER] = {"network", "waits for the network",
                   "Check that peer, and give the request a timeout."},
    [HANG_IN_FETCH] = {"input", "waits for a worker that is stuck",
                       "A forked worker inherits objects, but not the threads behind them. Create "
                       "clients and pools in each worker (worker_init_fn), or spawn the workers."},
    [HANG_SLEEP] = {"sleep", "waits for code that sleeps", "Shorten or remove the sleep."},
    [HANG_THREAD] =
        {"hang", "waits for something unknown",
         "Find what should end the wait at that line. --json has every thread's open wait."},
    [HANG_GIL] = {"gil", "waits for Python's GIL",
                  "Have the native code release the GIL while it waits or works."},
    [HANG_INPUT_CPU] = {"input_cpu", "waits for a worker that is still busy",
                        "Look for a loop that never ends, or an item that takes very long."},
    [HANG_INPUT] = {"input", "waits for input that no worker is producing",
                    "Find where each worker is waiting: --json has every thread's open wait."},
    [HANG_GPU] = {"gpu_sync", "waits for the GPU",
                  "If a collective was queued, record the other ranks: one has not reached it."},
    [HANG_CPU] = {"hang", "runs without leaving one line", "Look at what that line calls."},
    [HANG_POLLING] =
        {"sleep", "only sleeps or polls, and completes no step",
         "Find what that line waits for and why it never arrives. Give the wait a timeout."},
    [HANG_COLLECTIVE] =
        {"hang", "waits in a collective",
         "Some rank has not reached it. Record the other ranks to see where each one is."},
    [HANG_OTHER_COLLECTIVE] =
        {"hang", "is in a different collective from another rank",
         "Have every rank call the same collectives in the same order: give them "
         "equal numbers of batches, or use DistributedDataParallel.join."},
    [HANG_GPU_KERNEL] = {"gpu_sync", "waits for GPU work that does not end",
                         "Check that GPU kernel for a loop or a barrier that never ends, and "
                         "check dmesg for Xid errors."},
    [HANG_GPU_COLLECTIVE] =
        {"hang", "waits in a collective",
         "Some rank has not reached it, or a link is down. Report on every host's capture "
         "together, to see where each rank is."},
    [HANG_ABSENT_RANK] =
        {"hang", "waits in a collective for a rank that never arrived",
         "Find why that rank is stuck or has exited. The others are waiting for it."},
};

static bool is_on_storage(const struct long_wait *wait)
{
    if (wait->kind == WAIT_FAULT)
        return (wait->flags & STACK_IOWAIT) || strstr(wait->kernel ?: "", "fault");
    return (wait->kind == WAIT_FILE_READ || wait->kind == WAIT_FILE_WRITE) &&
           !is_idle_read(wait->syscall, wait->resource);
}

enum hang_cause hang_cause_of(const struct long_wait *wait)
{
    bool is_listening = is_listed(" accept accept4 ", wait->syscall);
    bool hands_off = stack_has_activity(wait->python, ACTIVITY_HANDOFF);

    if (wait->flags & STACK_STOPPED)
        return HANG_STOP;
    /*
     * A queue's feeder thread blocks on its pipe whenever the consumer is behind, which is normal.
     */
    if (wait->kind == WAIT_PIPE && is_write(wait->syscall) && wait->python && !hands_off)
        return HANG_FULL_PIPE;
    if (is_on_storage(wait))
        return HANG_STORAGE;
    if (wait->kind == WAIT_LOCK)
        return wait->holder_tid || is_listed(" flock fcntl ", wait->syscall) ? HANG_OWNED_LOCK
                                                                             : HANG_LOCK;
    if (wait->kind == WAIT_SEMAPHORE && wait->python && !wait->python->awaits)
        return HANG_LOCK;
    if (wait->kind == WAIT_PEER)
        return is_peer(wait->resource) || is_listed(" connect ", wait->syscall) ? HANG_PEER
                                                                                : HANG_NOTHING;
    if (wait->kind == WAIT_LOCAL_SOCKET && !is_listening && !hands_off && wait->python)
        return HANG_PEER;
    if (wait->kind == WAIT_GIL)
        return HANG_GIL;
    if (wait->kind == WAIT_SLEEP)
        return HANG_SLEEP;
    if (wait->kind == WAIT_SEMAPHORE && wait->python && wait->python->is_in_worker &&
        stack_has_activity(wait->python, ACTIVITY_INPUT))
        return HANG_IN_FETCH;
    return is_listening ? HANG_NOTHING : HANG_THREAD;
}
