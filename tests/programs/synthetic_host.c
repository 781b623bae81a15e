// SPDX-License-Identifier: BSD-2-Clause
/*
 * synthetic-host [NAME=NUMBER...] FILE: writes the capture of a made-up host, as fast as it can.
 *
 * In each step a rank waits for a worker that waits for the network, and then launches kernels that
 * keep its GPU busy. Its other workers only make context switches.
 */
#include <err.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/writer.h"
#include "recording/file_writer.h"

#define WORKERS 8
#define MAX_RANKS 64
#define SLICE_NS MILLISECOND

static struct {
    uint64_t seconds, ranks, work_us, wait_us, switches, kernels, bound;
    uint64_t start_up;                            /* seconds of work before the first step */
    uint64_t slow_from, slow_until, slow_wait_us; /* in seconds; the wait is then longer */
} options = {.seconds = 30, .ranks = 8, .work_us = 70000, .wait_us = 30000};

struct rank {
    uint32_t pid;
    int64_t steps;
    uint32_t correlation;
    bool is_waiting;
    uint64_t start_ns, batch_ns, end_ns; /* of the step */
    uint64_t launch_ns;
    uint64_t switched_ns[WORKERS];
};

static struct capture_writer *writer;
static uint64_t origin_ns, random_state = 1;

#define ADD(record_kind, at_ns, ...)                                                               \
    capture_add(writer, &(struct record){.kind = (record_kind), .time_ns = (at_ns), __VA_ARGS__})

/* Times as even as a formula's would compress far better than real ones. */
static uint64_t jitter(uint64_t time_ns)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return time_ns - time_ns / 16 + (random_state >> 24) % (time_ns / 8 + 1);
}

static void mark(const struct rank *rank, uint64_t time_ns, enum mark_kind kind, int64_t value)
{
    ADD(RECORD_MARK, time_ns,
        .mark = {.tid = rank->pid,
                 .pid = rank->pid,
                 .source = SOURCE_API,
                 .kind = kind,
                 .value = value});
}

static void begin_step(struct rank *rank, uint64_t now_ns)
{
    uint64_t second = (now_ns - origin_ns) / SECOND;
    bool is_slow = second >= options.slow_from && second < options.slow_until;

    rank->is_waiting = true;
    rank->start_ns = now_ns;
    rank->batch_ns = now_ns + jitter((is_slow ? options.slow_wait_us : options.wait_us) * 1000);
    rank->end_ns = rank->batch_ns + options.work_us * 1000;
    mark(rank, now_ns, MARK_STEP_BEGIN, ++rank->steps);
    mark(rank, now_ns, MARK_INPUT_BEGIN, 0);
}

static void add_wait(const struct rank *rank, uint64_t now_ns, uint32_t flags)
{
    ADD(RECORD_CYCLE, now_ns,
        .cycle = {.tid = rank->pid + 1,
                  .blocked_ns = now_ns - rank->start_ns,
                  .flags = flags,
                  .wake_context = flags ? WAKE_UNKNOWN : WAKE_SOFTIRQ,
                  .syscall = "recvfrom",
                  .resource = "10.0.0.7:443"});
    ADD(RECORD_CYCLE, now_ns,
        .cycle = {.tid = rank->pid,
                  .blocked_ns = now_ns - rank->start_ns,
                  .flags = flags,
                  .wake_context = flags ? WAKE_UNKNOWN : WAKE_TASK,
                  .waker_tid = flags ? 0 : rank->pid + 1,
                  .syscall = "read",
                  .resource = "pipe:[1]"});
}

static void add_work(const struct rank *rank, uint64_t now_ns, uint32_t flags)
{
    ADD(RECORD_CYCLE, now_ns,
        .cycle = {.tid = rank->pid, .running_ns = now_ns - rank->batch_ns, .flags = flags});
    ADD(RECORD_CYCLE, now_ns,
        .cycle = {.tid = rank->pid + 1,
                  .blocked_ns = now_ns - rank->batch_ns,
                  .flags = flags,
                  .syscall = "recvfrom",
                  .resource = "10.0.0.7:443"});
}

static void launch_kernels(struct rank *rank, uint64_t until_ns)
{
    static const char *const names[] = {"gemm_128x128", "softmax_forward", "layer_norm", "add"};
    double share = (double)options.work_us / (double)(options.work_us + options.wait_us);
    uint64_t spacing_ns =
        (uint64_t)(share * SECOND * (double)options.ranks / (double)options.kernels);

    while (rank->launch_ns < until_ns) {
        uint64_t duration_ns = min_u64(jitter(spacing_ns), rank->end_ns - rank->launch_ns);
        uint32_t id = ++rank->correlation;

        ADD(RECORD_GPU_CALL, rank->launch_ns + duration_ns / 4,
            .gpu_call = {.tid = rank->pid,
                         .pid = rank->pid,
                         .correlation = id,
                         .duration_ns = duration_ns / 4,
                         .name = "cudaLaunchKernel"});
        rank->launch_ns += duration_ns;
        ADD(RECORD_GPU_OP, rank->launch_ns,
            .gpu_op = {.pid = rank->pid,
                       .correlation = id,
                       .device = rank->pid / 100 - 1,
                       .stream = 7,
                       .duration_ns = duration_ns - duration_ns / 16,
                       .name = names[id % ARRAY_LENGTH(names)],
                       .grid_x = 1024,
                       .block_x = 256});
    }
}

static void run_steps(struct rank *rank, uint64_t until_ns)
{
    for (;;) {
        if (rank->is_waiting && rank->batch_ns >= until_ns)
            return;
        if (rank->is_waiting) {
            add_wait(rank, rank->batch_ns, 0);
            mark(rank, rank->batch_ns, MARK_INPUT_END, 0);
            rank->is_waiting = false;
            rank->launch_ns = rank->batch_ns;
        }
        if (options.kernels)
            launch_kernels(rank, min_u64(until_ns, rank->end_ns));
        if (rank->end_ns >= until_ns)
            return;
        add_work(rank, rank->end_ns, 0);
        begin_step(rank, rank->end_ns);
    }
}

static void switch_workers(struct rank *rank, uint64_t until_ns)
{
    uint64_t spacing_ns = SECOND * options.ranks * (WORKERS - 1) / options.switches;

    for (uint32_t i = 1; i < WORKERS; i++) {
        while (rank->switched_ns[i] + spacing_ns < until_ns) {
            uint64_t length_ns = jitter(spacing_ns), running_ns = jitter(length_ns / 8);

            rank->switched_ns[i] += length_ns;
            ADD(RECORD_CYCLE, rank->switched_ns[i],
                .cycle = {.tid = rank->pid + 1 + i,
                          .cpu = i,
                          .running_ns = running_ns,
                          .runnable_ns = running_ns / 4,
                          .blocked_ns = length_ns - running_ns - running_ns / 4,
                          .wake_context = WAKE_HARDIRQ,
                          .syscall = "futex"});
        }
    }
}

static void report_threads(const struct rank *rank, uint64_t now_ns, enum thread_event event)
{
    for (uint32_t tid = rank->pid; tid <= rank->pid + WORKERS; tid++)
        ADD(RECORD_THREAD, now_ns,
            .thread = {.tid = tid,
                       .pid = tid,
                       .born_ns = origin_ns,
                       .event = event,
                       .parent_tid = event == THREAD_FORK && tid != rank->pid ? rank->pid : 0,
                       .blocked_ns = now_ns - origin_ns,
                       .name = tid == rank->pid ? "python" : "worker",
                       .allowed_cpus = 256});
}

static void tick(const struct rank *ranks, uint64_t now_ns)
{
    ADD(RECORD_TICK, now_ns, .tick = {.realtime_ns = now_ns});
    for (const struct rank *rank = ranks; rank < ranks + options.ranks; rank++) {
        (rank->is_waiting ? add_wait : add_work)(rank, now_ns, CYCLE_OPEN);
        report_threads(rank, now_ns, THREAD_STATUS);
    }
    ADD(RECORD_LOSS, now_ns, .loss = {.counter = "ring_full"});
    if (capture_flush(writer))
        errx(1, "cannot write the capture");
}

static void simulate(void)
{
    static struct rank ranks[MAX_RANKS];
    uint64_t end_ns = origin_ns + options.seconds * SECOND;
    uint64_t slice_ns = options.switches || options.kernels ? SLICE_NS : SECOND;

    ADD(RECORD_START, origin_ns,
        .start = {
            .level = LEVEL_NORMAL, .pid = 100, .cpus = 256, .host = "h", .title = "train.py"});
    for (uint32_t i = 0; i < options.ranks; i++) {
        ranks[i].pid = 100 * (i + 1);
        for (size_t worker = 0; worker < WORKERS; worker++)
            ranks[i].switched_ns[worker] = origin_ns;
        report_threads(&ranks[i], origin_ns, THREAD_FORK);
        if (options.kernels)
            ADD(RECORD_GPU_STATUS, origin_ns,
                .gpu_status = {.pid = ranks[i].pid, .state = GPU_TRACING});
        ranks[i].batch_ns = origin_ns;
        ranks[i].end_ns = origin_ns + options.start_up * SECOND;
        if (!options.start_up)
            begin_step(&ranks[i], origin_ns);
    }
    for (uint64_t now_ns = origin_ns + slice_ns; now_ns <= end_ns; now_ns += slice_ns) {
        for (struct rank *rank = ranks; rank < ranks + options.ranks; rank++) {
            run_steps(rank, now_ns);
            if (options.switches)
                switch_workers(rank, now_ns);
        }
        if ((now_ns - origin_ns) % SECOND == 0)
            tick(ranks, now_ns);
    }
    ADD(RECORD_STOP, end_ns, .stop = {.job_ended = false});
}

static void parse_option(char *word)
{
#define OPTION(name)                                                                               \
    {                                                                                              \
#name, &options.name                                                                       \
    }
    static const struct {
        const char *name;
        uint64_t *value;
    } known[] = {OPTION(seconds),    OPTION(ranks),        OPTION(work_us), OPTION(wait_us),
                 OPTION(switches),   OPTION(kernels),      OPTION(bound),   OPTION(slow_from),
                 OPTION(slow_until), OPTION(slow_wait_us), OPTION(start_up)};
    const char *name = strsep(&word, "=");

    for (size_t i = 0; word && i < ARRAY_LENGTH(known); i++)
        if (strcmp(name, known[i].name) == 0 && parse_unsigned(word, known[i].value))
            return;
    errx(2, "cannot read the option %s", name);
}

int main(int argc, char **argv)
{
    struct file_writer thinner = {0};

    for (int i = 1; i < argc - 1; i++)
        parse_option(argv[i]);
    if (argc < 2 || options.ranks > MAX_RANKS)
        errx(2, "usage: synthetic-host [NAME=NUMBER...] FILE");
    int fd = open(argv[argc - 1], O_WRONLY | O_CREAT | O_TRUNC, 0600);

    if (fd < 0 || (options.bound && (capture_write_header(fd) ||
                                     file_writer_start(&thinner, fd, options.bound, &fd))))
        err(1, "cannot write %s", argv[argc - 1]);
    origin_ns = monotonic_ns(); /* or the thinning would take these threads for long gone */
    writer = capture_writer_create(fd);
    simulate();
    int failure = capture_flush(writer);

    capture_writer_destroy(writer);
    close(fd);
    return failure || (thinner.pid && file_writer_finish(&thinner));
}
