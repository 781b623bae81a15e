// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/parts.h"

/* clang-format off */
const struct part_words part_words[PARTS] = {
    [PART_COMPUTE]        = {"compute", "compute"},
    [PART_GPU_BUSY]       = {"gpu_busy", "GPU at work"},
    [PART_UNKNOWN]        = {"unknown", "unknown"},
    [PART_HANDOFF]        = {"handoff", "batch hand-off",
                             "goes to passing batches between processes", 35},
    [PART_INPUT]          = {"input", "waiting for input", "waits for input", 25},
    [PART_INPUT_CPU]      = {"input_cpu", "preparing input",
                             "waits for CPU work on the input", 20},
    [PART_STORAGE]        = {"storage", "reading files", "waits for storage", 12},
    [PART_NETWORK]        = {"network", "network", "waits for the network", 12},
    [PART_LOCK]           = {"lock", "lock", "waits for a lock", 12},
    [PART_GIL]            = {"gil", "interpreter lock", "waits for Python's GIL", 15},
    [PART_CPU_QUOTA]      = {"cpu_quota", "CPU quota", "is throttled by a CPU quota", 12},
    [PART_CPU_CONTENTION] = {"cpu_contention", "waiting for a CPU", "waits for a free CPU", 25},
    [PART_SLEEP]          = {"sleep", "sleeping", "waits for code that sleeps", 12},
    [PART_WORKER_STARTUP] = {"worker_startup", "starting workers",
                             "waits for workers to start", 12},
    [PART_CHECKPOINT]     = {"checkpoint", "saving files", "goes to saving checkpoints", 12},
    [PART_GC]             = {"gc", "garbage collection", "goes to garbage collection", 12},
    [PART_PAGE_FAULTS]    = {"page_faults", "page faults", "goes to page faults", 20},
    [PART_LAUNCH_BOUND]   = {"launch_bound", "launching GPU work",
                             "leaves the GPU idle while the host launches work", 25},
    [PART_GPU_SYNC]       = {"gpu_sync", "refilling after a sync",
                             "leaves the GPU idle after the host has waited for it", 15},
    [PART_GPU_COPY]       = {"gpu_copy", "pageable copies",
                             "goes to copies of pageable memory", 12},
    [PART_COLLECTIVE]     = {"collective", "collectives"},
    [PART_STRAGGLER]      = {"straggler", "waiting for a rank", "waits for a slower rank", 12},
};
/* clang-format on */
