// SPDX-License-Identifier: BSD-2-Clause
/* workload SCENARIO [WORD]: every CUDA program of the checks. It measures, and the runner judges.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "formats/array_length.h"
#include "scenarios.h"

bool is_word(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

static void run_describe(const char *unused)
{
    int version, major, minor;
    char name[256];

    MUST(cuDriverGetVersion, &version);
    MUST(cuDeviceGetName, name, sizeof(name), device.id);
    MUST(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device.id);
    MUST(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device.id);
    printf("gpu %s\ncapability %d\ndriver %d\n", name, major * 10 + minor, version);
    say("double", device.is_double);
}

/* Without persistence mode, the driver takes seconds to start whenever nobody has it open. */
static void run_hold(const char *unused)
{
    pause();
}

static void run_prologues(const char *unused)
{
    static const char *const names[] = {
        "cuLaunchKernel",   "cuLaunchKernelEx",    "cuGraphLaunch",
        "cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize",
    };

    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const unsigned char *code = find_function(names[i]);

        printf("prologue %s ", names[i]);
        for (int at = 0; at < 16; at++)
            printf("%02x", code[at]);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *word);
    } scenarios[] = {
        {"describe", run_describe},   {"hold", run_hold},
        {"prologues", run_prologues}, {"known", run_known},
        {"exit", run_exit},           {"steady", run_steady},
        {"mixed", run_mixed},         {"twice", run_twice},
        {"planted", run_planted},     {"cost", run_cost},
        {"replay", run_replay},       {"takeover", run_takeover},
        {"flush", run_flush},         {"busy", run_busy},
        {"held", run_held},           {"assumptions", run_assumptions},
    };

    setlinebuf(stdout); /* some scenarios fork, and some are killed */
    for (size_t i = 0; argc > 1 && i < ARRAY_LENGTH(scenarios); i++) {
        if (is_word(argv[1], scenarios[i].name)) {
            start_driver();
            scenarios[i].run(argc > 2 ? argv[2] : "");
            say("kernels", device.kernels);
            return 0;
        }
    }
    errx(2, "no such scenario (use the bundle's `run`)");
}
