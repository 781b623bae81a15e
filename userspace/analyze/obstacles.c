// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/obstacles.h"

#include "base/text.h"

#define LOCK_ADVICE                                                                                \
    "Find why the holder does not let go. A lock that is held across a fork stays held in the "    \
    "child."

const struct obstacle_words obstacle_words[OBSTACLES] = {
    [ON_OWNED_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [ON_LOCK] = {"lock", "waits for a lock", LOCK_ADVICE},
    [ON_STOP] = {"hang", "is held up by a stopped process",
                 "Continue it with kill -CONT, or detach its debugger."},
    [ON_STORAGE] = {"storage", "waits for storage",
                    "Check the disk or the file server, and the kernel's log."},
    [ON_PEER] = {"network", "waits for the network",
                 "Check that peer, and give the request a timeout."},
    [ON_SLEEP] = {"sleep", "waits for code that sleeps", "Shorten or remove the sleep."},
    [ON_THREAD] = {"hang", "waits for something that was not found",
                   "If that line is a collective, record the other ranks: one has not reached it."},
    [ON_GIL] = {"gil", "waits for Python's GIL",
                "Have the native code release the GIL while it waits or works."},
    [ON_INPUT_CPU] = {"input_cpu", "waits for a worker that is still busy",
                      "Look for a loop that never ends, or an item that takes very long."},
    [ON_INPUT] = {"input", "waits for input that nothing is making",
                  "Look for a worker that has died, or a batch that was lost on its way."},
    [ON_GPU] = {"gpu_sync", "waits for the GPU",
                "If a collective was queued, record the other ranks: one has not reached it."},
    [ON_CPU] = {"hang", "runs without leaving one line", "Look at what that line calls."},
};

static bool is_on_storage(const struct long_wait *wait)
{
    if (wait->kind == WAIT_FAULT)
        return (wait->flags & STACK_IOWAIT) || strstr(wait->kernel ?: "", "fault");
    return (wait->kind == WAIT_FILE_READ || wait->kind == WAIT_FILE_WRITE) &&
           !is_idle_read(wait->syscall, wait->resource);
}

enum obstacle obstacle_of(const struct long_wait *wait)
{
    bool is_listening = is_listed(" accept accept4 ", wait->syscall);
    bool hands_off = wait->python && wait->python->hands_off;

    if (wait->flags & STACK_STOPPED)
        return ON_STOP;
    if (is_on_storage(wait))
        return ON_STORAGE;
    if (wait->kind == WAIT_LOCK)
        return wait->holder_tid || is_listed(" flock fcntl ", wait->syscall) ? ON_OWNED_LOCK
                                                                             : ON_LOCK;
    if (wait->kind == WAIT_SEMAPHORE && wait->python && !wait->python->awaits)
        return ON_LOCK;
    if (wait->kind == WAIT_PEER)
        return is_peer(wait->resource) || is_listed(" connect ", wait->syscall) ? ON_PEER
                                                                                : ON_NOTHING;
    if (wait->kind == WAIT_LOCAL_SOCKET && !is_listening && !hands_off && wait->python)
        return ON_PEER;
    if (wait->kind == WAIT_GIL)
        return ON_GIL;
    return wait->kind == WAIT_SLEEP ? ON_SLEEP : is_listening ? ON_NOTHING : ON_THREAD;
}
