// SPDX-License-Identifier: BSD-2-Clause
/*
 * What `make demo` records: a small "training" loop whose loader process cannot keep up. It has no
 * framework for stallplane to recognise, so it marks its own steps.
 */
#include <err.h>
#include <stallplane.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STEPS 40

static void compute_for(long milliseconds)
{
    clock_t end = clock() + milliseconds * CLOCKS_PER_SEC / 1000;

    while (clock() < end)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

static void load_batches(int out)
{
    prctl(PR_SET_NAME, "loader");
    for (int batch = 0; batch < STEPS; batch++) {
        stallplane_span_begin("download");
        usleep(30000);
        stallplane_span_end();
        stallplane_span_begin("decode");
        compute_for(10);
        stallplane_span_end();
        if (write(out, &batch, sizeof(batch)) != sizeof(batch))
            err(1, "write");
    }
}

int main(void)
{
    int batches[2];

    if (pipe(batches) < 0)
        err(1, "pipe");
    if (fork() == 0) {
        load_batches(batches[1]);
        return 0;
    }
    close(batches[1]);
    for (int step = 1, batch; step <= STEPS; step++) {
        stallplane_step_begin(step);
        stallplane_input_begin();
        if (read(batches[0], &batch, sizeof(batch)) != sizeof(batch))
            errx(1, "the loader has died");
        stallplane_input_end();
        compute_for(15);
        stallplane_step_end();
    }
    wait(NULL);
    printf("trained %d steps\n", STEPS);
    return 0;
}
