// SPDX-License-Identifier: BSD-2-Clause
/* Uses CUPTI as torch.profiler does. It links the library, and never clears its buffers. */
#include <stdlib.h>
#include <string.h>

#include "double.h"

#define BUFFER_BYTES 100000

static int kernels;
static bool is_refused;

void rival_lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *size = BUFFER_BYTES;
    *max_records = 0;
    *buffer = memset(malloc(*size), 0xaa, *size);
}

/* Ignores buffers that it did not allocate. */
void rival_count_kernels(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t used)
{
    for (CUpti_Activity *record = NULL;
         size == BUFFER_BYTES && !cuptiActivityGetNextRecord(buffer, used, &record);)
        kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call)
{
}

/* Up to PyTorch 2.14, torch.profiler subscribes first, and records only the CPU if that fails. */
void rival_start(bool subscribes)
{
    CUpti_SubscriberHandle handle;

    is_refused = subscribes && cuptiSubscribe(&handle, ignore, NULL) != CUPTI_SUCCESS;
    if (is_refused)
        return;
    cuptiActivityRegisterCallbacks(rival_lend_buffer, rival_count_kernels);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

/* Returns how many kernels it saw. */
int rival_stop(void)
{
    if (is_refused)
        return 0;
    cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return kernels;
}
