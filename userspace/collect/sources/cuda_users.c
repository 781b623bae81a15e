// SPDX-License-Identifier: BSD-2-Clause
/* Tracks which processes have mapped libcuda, and explains why they have no GPU data. */
#include "collect/sources/cuda_users.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define MAX_PROCESSES 65536
#define ACTIVATION_TIMEOUT_NS (6 * SECOND) /* long enough to activate a dormant agent */
#define MIN_SCAN_INTERVAL_NS (100 * MILLISECOND)
#define SCAN_DELAY_FACTOR 1000 /* wait this many times a scan's CPU time, to use 0.1% of a CPU */
#define NOT_INJECTED_REASON                                                                        \
    "the process loaded libcuda but never initialised CUDA, or it lost CUDA_INJECTION64_PATH or "  \
    "STALLPLANE_AGENT from its environment (pass both on to it)"

struct cuda_user {
    uint32_t key; /* pid */
    uint64_t seen_ns;
    bool has_status; /* a gpu_status record has been written for it */
    UT_hash_handle hh;
};

void cuda_users_deinit(struct cuda_users *users)
{
    hash_destroy(users->processes, free);
}

bool is_cuda_driver(const char *path)
{
    return starts_with(basename(path), "libcuda.so");
}

static bool is_cuda_user(const struct cuda_users *users, uint32_t pid)
{
    return hash_find(users->processes, pid) != NULL;
}

void cuda_users_add(struct cuda_users *users, uint32_t pid)
{
    if (!is_cuda_user(users, pid) && HASH_COUNT(users->processes) < MAX_PROCESSES)
        hash_ensure(users->processes, pid)->seen_ns = monotonic_ns();
}

static void find_driver(void *is_found, const struct space_change *mapping)
{
    *(bool *)is_found |= is_cuda_driver(mapping->path);
}

void cuda_users_scan(struct cuda_users *users, uint32_t pid)
{
    struct process_status status;
    bool is_found = false;

    if (is_cuda_user(users, pid) || !process_read_status(pid, &status))
        return;
    /* A data loader's forked workers inherit the mapping, but never use it. */
    if (!(status.flags & PROCESS_HAS_EXECED) && is_cuda_user(users, status.parent_pid))
        return;
    process_list_code_mappings(pid, find_driver, &is_found);
    if (is_found)
        cuda_users_add(users, pid);
}

void cuda_users_scan_all(struct cuda_users *users, const struct id_list *pids)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    vector_for_each (pid, &pids->ids)
        cuda_users_scan(users, *pid);
    uint64_t delay_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * SCAN_DELAY_FACTOR;

    users->scan_due_ns = monotonic_ns() + max_u64(delay_ns, MIN_SCAN_INTERVAL_NS);
}

void cuda_users_on_agent_status(struct cuda_users *users, uint32_t pid)
{
    cuda_users_add(users, pid);
    struct cuda_user *process = hash_find(users->processes, pid);

    if (process)
        process->has_status = true;
}

void cuda_users_tick(struct cuda_users *users, bool is_last)
{
    uint64_t now_ns = monotonic_ns();
    bool has_reason = users->reason[0];

    /* If no reason rules out GPU data, a process may still initialise CUDA, so wait for the end. */
    if (!has_reason && !is_last)
        return;
    hash_for_each (process, users->processes) {
        if (process->has_status || (!is_last && now_ns < process->seen_ns + ACTIVATION_TIMEOUT_NS))
            continue;
        /*
         * For the job-wide reason, use the time at which the process was first seen. If an
         * activation failed, its more exact reason is then the later one, and takes precedence.
         */
        struct record record = {
            .kind = RECORD_GPU_STATUS,
            .time_ns = has_reason ? process->seen_ns : now_ns,
            .gpu_status = {.pid = process->key,
                           .state = GPU_UNAVAILABLE,
                           .detail = has_reason ? users->reason : NOT_INJECTED_REASON},
        };

        capture_add(users->writer, &record);
        process->has_status = true;
    }
}
