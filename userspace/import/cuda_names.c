// SPDX-License-Identifier: BSD-2-Clause
/* Classifies CUDA's calls, copies and kinds of memory by name. */
#include "import/cuda_names.h"

#include <strings.h>

#include "base/text.h"
#include "formats/array_length.h"

enum event_kind cuda_call_kind(const char *name)
{
    /*
     * Kineto, PyTorch's profiler, writes INVALID for a function that it does not know. Such a call
     * may be a launch, so it counts as one.
     */
    static const char *const launches[] = {"Launch", "Memcpy", "Memset", "INVALID"};

    /* Calls about graph nodes or host callbacks launch no GPU work, whatever their names. */
    if (strstr(name, "Node") || strstr(name, "HostFunc"))
        return EVENT_CUDA_CALL;
    for (size_t i = 0; i < ARRAY_LENGTH(launches); i++)
        if (strstr(name, launches[i]))
            return EVENT_LAUNCH;
    if ((strstr(name, "Malloc") || strstr(name, "Free") || strstr(name, "HostAlloc")) &&
        !strstr(name, "Async"))
        return EVENT_ALLOCATION;
    return strstr(name, "Synchronize") || strstr(name, "WaitEvent") ? EVENT_WAIT : EVENT_CUDA_CALL;
}

enum gpu_op_kind copy_kind(const char *name)
{
    const char *direction = starts_with(name, "Memcpy") ? name + strlen("Memcpy") : "";

    if (*direction == ' ')
        direction++;
    size_t separator_length = *direction ? strspn(direction + 1, "2Tto") : 0;
    char from = *direction, to = (char)(separator_length ? direction[1 + separator_length] : '\0');

    if (from == 'P')
        return GPU_COPY_TO_PEER;
    if (from == 'H')
        return to == 'H' ? GPU_COPY_ON_HOST : GPU_COPY_TO_DEVICE;
    return to == 'H' ? GPU_COPY_TO_HOST : GPU_COPY_ON_DEVICE;
}

enum memory_kind memory_kind(const char *text)
{
    static const struct {
        const char *word;
        enum memory_kind kind;
    } words[] = {
        {"pageable", MEMORY_PAGEABLE}, {"pinned", MEMORY_PINNED},   {"device", MEMORY_DEVICE},
        {"array", MEMORY_DEVICE},      {"managed", MEMORY_MANAGED},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        if (strncasecmp(text, words[i].word, strlen(words[i].word)) == 0)
            return words[i].kind;
    return MEMORY_UNKNOWN;
}
