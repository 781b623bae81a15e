// SPDX-License-Identifier: BSD-2-Clause
/*
 * cuda-replay TRACE.json.gz
 *
 * Plays a torch.profiler trace through the double, in real time and with a thread for each of the
 * trace's. Its steps and DataLoader fetches become NVTX ranges.
 */
#include <dlfcn.h>
#include <err.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <time.h>

#include "trace.h"

#define HEAD_START_NS 50000000
#define HELPERS_SPIN_NS 10000000

static uint64_t shift_ns; /* from the trace's clock to ours */
static _Thread_local uint64_t frozen_ns;

/*
 * While a thread pushes or pops a range, the clock reads exactly the trace's time. Steps then keep
 * their own launches however late the thread is scheduled, and the tracer needs no test mode.
 */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    static int (*libcs)(clockid_t, struct timespec *);

    if (!libcs)
        libcs = dlsym(RTLD_NEXT, "clock_gettime");
    if (clock_id != CLOCK_MONOTONIC || !frozen_ns)
        return libcs(clock_id, tp);
    *tp = (struct timespec){(time_t)(frozen_ns / 1000000000), (long)(frozen_ns % 1000000000)};
    return 0;
}

static bool has_ranges(const struct trace_thread *thread)
{
    vector_for_each (action, &thread->actions)
        if (action->kind == RANGE_PUSH)
            return true;
    return false;
}

/* The real job computed between its calls, or spun in them. Sleeping here would add a stall. */
static void work_until(uint64_t time_ns, bool makes_steps)
{
    if (!makes_steps)
        double_sleep_until(time_ns - HELPERS_SPIN_NS);
    while (double_now_ns() < time_ns)
        continue;
}

static void play_action(const struct action *action, bool makes_steps)
{
    work_until((action->kind == CALL ? action->end_ns : action->time_ns) + shift_ns, makes_steps);
    if (action->kind == CALL) {
        for (size_t i = 0; i < action->op_count; i++)
            action->ops[i].start_ns += shift_ns;
        double_submit(&(struct double_call){action->runtime_id, action->driver_id,
                                            action->time_ns + shift_ns, action->end_ns + shift_ns,
                                            action->ops, action->op_count});
        return;
    }
    frozen_ns = action->time_ns + shift_ns;
    if (action->kind == RANGE_PUSH)
        nvtxRangePushA(action->name);
    else
        nvtxRangePop();
    frozen_ns = 0;
}

static void *play_thread(void *context)
{
    const struct trace_thread *thread = context;
    bool makes_steps = has_ranges(thread);

    vector_for_each (action, &thread->actions)
        play_action(action, makes_steps);
    return NULL;
}

int main(int argc, char **argv)
{
    VECTOR(pthread_t) helpers = {0};
    struct trace_thread *own = NULL;
    static struct trace trace;

    if (argc != 2)
        errx(2, "usage: cuda-replay TRACE.json.gz");
    trace_load(argv[1], &trace);
    if (trace.device_name)
        double_name_device(trace.device_name);
    cuInit(0);
    nvtxInitialize(NULL);

    shift_ns = double_now_ns() + HEAD_START_NS - trace.origin_ns;
    vector_for_each (thread, &trace.threads) {
        pthread_t helper;

        if (!own && has_ranges(thread))
            own = thread;
        else if (pthread_create(&helper, NULL, play_thread, thread) == 0)
            vector_push(&helpers, helper);
        else
            errx(1, "cannot start a thread");
    }
    if (own)
        play_thread(own);
    vector_for_each (helper, &helpers)
        pthread_join(*helper, NULL);
    vector_deinit(&helpers);
    cuCtxSynchronize();
    return 0;
}
