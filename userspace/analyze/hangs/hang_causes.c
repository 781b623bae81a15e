// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/hangs/hang_causes.h"

#include "base/text.h"

#define LOCK_ADVICE                                                                                \
    "Find why the holder does not let go. A lock that is held across a fork stays held in the "    \
    "child."

const struct hang_words hang_words[HANG_CAUSES] = {
    [HANG_OWNED_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [HANG_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [HANG_STOP] = {"hang", "is held up by a stopped process",
                   "Continue it with kill -CONT, or detach its debugger."},
    [HANG_STORAGE] = {"storage", "waits for storage",
                      "Check the disk or the file server, and the kernel's log."},
    [HANG_PEER] = {"network", "waits for the network",
                   "Check that peer, and give the request a timeout."},
    [HANG_SLEEP] = {"sleep", "waits for code that sleeps", "Shorten or remove the sleep."},
    [HANG_THREAD] =
        {"hang", "waits for something that was not found",
         "If that line is a collective, record the other ranks: one has not reached it."},
    [HANG_GIL] = {"gil", "waits for Python's GIL",
                  "Have the native code release the GIL while it waits or works."},
    [HANG_INPUT_CPU] = {"input_cpu", "waits for a worker that is still busy",
                        "Look for a loop that never ends, or an item that takes very long."},
    [HANG_INPUT] = {"input", "waits for input that nothing is making",
                    "Look for a worker that has died, or a batch that was lost on its way."},
    [HANG_GPU] = {"gpu_sync", "waits for the GPU",
                  "If a collective was queued, record the other ranks: one has not reached it."},
    [HANG_CPU] = {"hang", "runs without leaving one line", "Look at what that line calls."},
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
    bool hands_off = wait->python && wait->python->hands_off;

    if (wait->flags & STACK_STOPPED)
        return HANG_STOP;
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
    return wait->kind == WAIT_SLEEP ? HANG_SLEEP : is_listening ? HANG_NOTHING : HANG_THREAD;
}
