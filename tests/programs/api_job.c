// SPDX-License-Identifier: BSD-2-Clause
/*
 * api-job basics|race|cycles|fork|exec|exit|cost LOGDIR [COUNT]
 *
 * Uses stallplane_start and stallplane_stop as a C program would. It exits with 1 at the first
 * thing that is not as stallplane.h says.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stallplane.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define RACERS 8
#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : errx(1, "line %d: %s; %s", __LINE__, #condition, stallplane_error()))

static const char *logdir;
static long count;
static struct stallplane_options light_options = STALLPLANE_DEFAULT_OPTIONS;

static void train(int first, int last)
{
    for (int step = first; step <= last; step++) {
        stallplane_step_begin(step);
        stallplane_input_begin();
        usleep(2000);
        stallplane_input_end();
        stallplane_span_begin("forward");
        stallplane_span_end();
    }
}

static void run_basics(void)
{
    struct stallplane_options wrong = STALLPLANE_DEFAULT_OPTIONS;
    struct {
        struct stallplane_options options;
        int newer;
    } future = {STALLPLANE_DEFAULT_OPTIONS, 1};

    wrong.host_tracer_level = 4;
    future.options.size = sizeof(future);
    EXPECT(stallplane_stop(true) == -ESRCH && strstr(stallplane_error(), "no profiler"));
    EXPECT(stallplane_start(logdir, &wrong) == -EINVAL &&
           strstr(stallplane_error(), "host_tracer"));
    EXPECT(stallplane_start(logdir, &(struct stallplane_options){0}) == -EINVAL);
    EXPECT(stallplane_start(logdir, &future.options) == -E2BIG);
    EXPECT(stallplane_start("/dev/null/logs", NULL) == -ENOTDIR);
    train(1, 2);

    EXPECT(stallplane_start(logdir, NULL) == 0);
    EXPECT(stallplane_start("other", NULL) == -EALREADY && strstr(stallplane_error(), logdir));
    train(3, 7);
    EXPECT(wait(NULL) < 0 && errno == ECHILD);
    EXPECT(stallplane_stop(true) == 0 && access(stallplane_capture(), R_OK) == 0);
    EXPECT(stallplane_stop(true) == -ESRCH);
    train(8, 9);

    EXPECT(stallplane_start(logdir, &light_options) == 0 && stallplane_stop(false) == 0);
}

static pthread_barrier_t turn;
static int winners, stoppers;

static void *race(void *unused)
{
    for (int round = 1; round <= count; round++) {
        pthread_barrier_wait(&turn);
        int result = stallplane_start(logdir, &light_options);

        EXPECT(result == 0 || (result == -EALREADY && strstr(stallplane_error(), "by thread ")));
        __atomic_add_fetch(&winners, result == 0, __ATOMIC_RELAXED);
        pthread_barrier_wait(&turn);
        result = stallplane_stop(false);
        EXPECT(result == 0 || result == -ESRCH);
        __atomic_add_fetch(&stoppers, result == 0, __ATOMIC_RELAXED);
        EXPECT(__atomic_load_n(&winners, __ATOMIC_RELAXED) == round);
        pthread_barrier_wait(&turn);
        EXPECT(__atomic_load_n(&stoppers, __ATOMIC_RELAXED) == round);
    }
    return NULL;
}

static void run_race(void)
{
    pthread_t threads[RACERS];

    pthread_barrier_init(&turn, NULL, RACERS);
    for (int i = 0; i < RACERS; i++)
        pthread_create(&threads[i], NULL, race, NULL);
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
}

static long entries_in(const char *path)
{
    DIR *directory = opendir(path);
    long entries = 0;

    EXPECT(directory);
    while (readdir(directory))
        entries++;
    closedir(directory);
    return entries;
}

static void print_resources(void)
{
    FILE *statm = fopen("/proc/self/statm", "re");
    char line[128];

    EXPECT(statm && fgets(line, sizeof(line), statm));
    fclose(statm);
    printf("fds %ld threads %ld pages %ld heap %zu\n", entries_in("/proc/self/fd"),
           entries_in("/proc/self/task"), strtol(line, NULL, 10), mallinfo2().uordblks);
}

static void *mark_for_ever(void *unused)
{
    for (;; usleep(50)) {
        stallplane_span_begin("background");
        stallplane_span_end();
    }
    return NULL;
}

/* Rings come and go under a thread that is using them. */
static void run_cycles(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, mark_for_ever, NULL);
    for (long cycle = 1; cycle <= count; cycle++) {
        EXPECT(stallplane_start(logdir, &light_options) == 0);
        stallplane_step_begin(cycle);
        stallplane_step_end();
        EXPECT(stallplane_stop(cycle % 100 == 0) == 0);
        if (cycle == count / 5 + 1 || cycle == count - 1)
            print_resources();
    }
}

static void run_fork(void)
{
    int status;

    EXPECT(stallplane_start(logdir, NULL) == 0);
    train(1, 3);
    if (fork() == 0) {
        EXPECT(stallplane_stop(true) == -ESRCH);
        train(101, 103);
        stallplane_step_end();
        exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
    train(4, 6);
    EXPECT(stallplane_stop(true) == 0);
}

static void run_exec(void)
{
    EXPECT(stallplane_start(logdir, NULL) == 0);
    train(1, 5);
    execlp("cat", "cat", NULL);
}

static void run_exit(void)
{
    EXPECT(stallplane_start(logdir, NULL) == 0);
    train(1, 5);
    exit(3);
}

/* In bursts that fit the ring, so that every call does all its work. */
static double nanoseconds_per_call(void)
{
    uint64_t spent_ns = 0;

    for (int burst = 0; burst < 20; burst++, usleep(50000)) {
        uint64_t start_ns = monotonic_ns();

        for (long i = 0; i < count; i++) {
            stallplane_step_begin(i);
            stallplane_span_begin("forward");
            stallplane_span_end();
            stallplane_step_end();
        }
        spent_ns += monotonic_ns() - start_ns;
    }
    return (double)spent_ns / (20.0 * 4 * (double)count);
}

static void run_cost(void)
{
    printf("idle %.1f\n", nanoseconds_per_call());
    light_options.host_tracer_level = 2;
    EXPECT(stallplane_start(logdir, &light_options) == 0);
    printf("recording %.1f\n", nanoseconds_per_call());
    EXPECT(stallplane_stop(true) == 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"basics", run_basics}, {"race", run_race}, {"cycles", run_cycles},
                 {"fork", run_fork},     {"exec", run_exec}, {"exit", run_exit},
                 {"cost", run_cost}};

    light_options.host_tracer_level = 0;
    light_options.quiet = true;
    for (size_t i = 0; argc >= 3 && i < sizeof(modes) / sizeof(*modes); i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            logdir = argv[2];
            count = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
            modes[i].run();
            return 0;
        }
    }
    errx(2, "usage: api-job MODE LOGDIR [COUNT]");
}
