// SPDX-License-Identifier: BSD-2-Clause
/* cuda-storm RATE SECONDS: launches RATE kernels a second, and prints the rate that it achieved. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "double.h"

#define SECOND UINT64_C(1000000000)
#define BURST 100
#define NAME_BYTES 200 /* as is usual for a mangled name */

int main(int argc, char **argv)
{
    static char name[NAME_BYTES];

    if (argc != 3)
        errx(2, "usage: cuda-storm RATE SECONDS");
    uint64_t rate = strtoull(argv[1], NULL, 10), count = rate * strtoull(argv[2], NULL, 10);

    memset(name, 'k', sizeof(name) - 1);
    cuInit(0);
    uint64_t start_ns = double_now_ns();

    for (uint64_t i = 0; i < count; i++) {
        struct double_op op = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                               .stream = 7,
                               .duration_ns = SECOND / rate / 2,
                               .name = name};

        if (i % BURST == 0)
            double_sleep_until(start_ns + i * SECOND / rate);
        double_submit(&(struct double_call){
            .runtime_id = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
            .ops = &op,
            .op_count = 1,
        });
    }
    printf("%.0f\n", (double)count * SECOND / (double)(double_now_ns() - start_ns));
    cuCtxSynchronize();
    return 0;
}
