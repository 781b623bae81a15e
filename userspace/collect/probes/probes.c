// SPDX-License-Identifier: BSD-2-Clause
/* The libbpf calls that load the embedded BPF object, attach its programs and use its maps. */
#include "collect/probes/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "collect/probes/kernel_features.h"
#include "privilege/privilege.h"

#define CALIBRATION_TRIES 5
/* The bits of the preempt count that may count hard interrupts. Each kernel uses four of them. */
#define HARDIRQ_BITS 0x0fff0000U

/*
 * The symbols are declared hidden. Otherwise arm64 would reach them through the GOT, which fails
 * for local labels.
 */
__asm__(".pushsection .rodata\n"
        ".globl probe_object, probe_object_end\n"
        ".balign 8\n"
        "probe_object: .incbin \"" PROBE_OBJECT "\"\n"
        "probe_object_end:\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char probe_object[], probe_object_end[];

static const struct {
    const char *program;
    enum level min_level;
} tracepoints[] = {
    {"on_switch", LEVEL_LIGHT},
    {"on_waking", LEVEL_LIGHT},
    {"on_fork", LEVEL_LIGHT},
    {"on_exec", LEVEL_LIGHT},
    {"on_exit", LEVEL_LIGHT},
    /* These two add overhead to every syscall on the host. */
    {"on_syscall_entry", LEVEL_NORMAL},
    {"on_syscall_exit", LEVEL_NORMAL},
    {"on_timer", LEVEL_NORMAL},
};

static const char *const uprobe_programs[UPROBES] = {
    [UPROBE_TORCH_RANGE_START] = "on_torch_range_start",
    [UPROBE_TORCH_RANGE_END] = "on_torch_range_end",
    [UPROBE_TORCH_BACKWARD] = "on_torch_backward",
    [UPROBE_TORCH_NEW_ITERATOR] = "on_torch_new_iterator",
    [UPROBE_TF_NEW_ITERATOR] = "on_tf_new_iterator",
    [UPROBE_TF_FETCH] = "on_tf_fetch",
    [UPROBE_TF_FETCHED] = "on_tf_fetched",
    [UPROBE_JAX_CALL] = "on_jax_call",
    [UPROBE_CUDA_WAIT] = "on_cuda_wait",
    [UPROBE_CUDA_WAITED] = "on_cuda_waited",
    [UPROBE_STEP_FUNCTION] = "on_step_function",
};

struct probes {
    struct bpf_object *object;
    struct rings *rings;
    struct bpf_link *links[ARRAY_LENGTH(tracepoints)];
    struct bpf_link *iterator;
    struct probe_control control;
    bool copies_stacks;
    int control_fd;
    int counters_fd;
    int pythons_fd;
    int attach_pids_fd;
    int argument_copies_fd;
    int path_copies_fd;
};

DEFINE_GUARD(struct probes *, probes_destroy)
DEFINE_GUARD(struct bpf_link *, bpf_link__destroy)

static struct bpf_program *program_named(const struct probes *probes, const char *name)
{
    return bpf_object__find_program_by_name(probes->object, name);
}

static struct error *attach(struct probes *probes, const char *name, struct bpf_link **link)
{
    *link = bpf_program__attach(program_named(probes, name));
    return *link ? NULL : error_system(errno, "cannot attach the probe %s", name);
}

static struct error *send_control(struct probes *probes)
{
    if (bpf_map_update_elem(probes->control_fd, &(uint32_t){0}, &probes->control, BPF_ANY) < 0)
        return error_system(errno, "cannot update the probes' settings");
    return NULL;
}

/*
 * Finds which bits of the preempt count are for hard interrupts, since they differ between kernels.
 * This thread sleeps, and a probe reads the count when the timer interrupt wakes the thread.
 */
static struct error *calibrate(struct probes *probes)
{
    CLEANUP(bpf_link__destroy_indirect) struct bpf_link *link = NULL;
    struct probe_control *control = &probes->control;

    control->calibrate_tid = (uint32_t)gettid();
    struct error *error = send_control(probes);

    if (error)
        return error;
    error = attach(probes, "calibrate_waking", &link);
    if (error)
        return error;
    for (int i = 0; !control->hardirq_mask && i < CALIBRATION_TRIES; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 200 * MICROSECOND}, NULL);
        bpf_map_lookup_elem(probes->control_fd, &(uint32_t){0}, control);
        uint32_t bits = control->calibrate_count & HARDIRQ_BITS;
        if (bits)
            control->hardirq_mask = 0xfU << (31 - __builtin_clz(bits));
    }
    return send_control(probes);
}

/*
 * Loads only the programs that are needed: verifying the syscall probes is a quarter of load time.
 * Returns false on failure.
 */
static bool choose_programs(struct probes *probes, enum level level, bool has_perf)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tracepoints); i++)
        if (bpf_program__set_autoload(program_named(probes, tracepoints[i].program),
                                      level >= tracepoints[i].min_level) < 0)
            return false;
    return !has_perf || bpf_program__set_autoload(program_named(probes, "on_timer"), false) == 0;
}

static struct error *load(struct probes *probes, enum collector_role role, enum level level,
                          bool has_perf, uint64_t buffer_bytes)
{
    struct probe_settings settings = {.ring_mask = rings_count(role) - 1,
                                      .copies_stacks = probes->copies_stacks};
    struct error *error = kernel_fill_probe_settings(&settings);

    if (error)
        return error;
    /*
     * libbpf searches the kernel modules for any type that vmlinux lacks, and old versions of
     * libbpf fail if they lack the privilege for that. Giving the path of the kernel's BTF prevents
     * the search, but makes libbpf parse that BTF again.
     */
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "stallplane",
                .btf_custom_path = privilege_is_admin() ? NULL : BTF_PATH);
    probes->object = bpf_object__open_mem(
        probe_object, (uintptr_t)probe_object_end - (uintptr_t)probe_object, &options);
    if (!probes->object ||
        bpf_map__set_initial_value(bpf_object__find_map_by_name(probes->object, ".rodata.settings"),
                                   &settings, sizeof(settings)) < 0 ||
        !choose_programs(probes, level, has_perf) || bpf_object__load(probes->object) < 0) {
        error = error_system(errno, "the kernel refused the probes");
        return error_remedy(
            error, error->errnum == EPERM
                       ? "they need root outside any user namespace, and no "
                         "seccomp filter or lockdown that forbids bpf"
                       : "they need Linux 5.15 or RHEL 9.1, or later; --verbose shows why");
    }
    probes->control_fd = bpf_object__find_map_fd_by_name(probes->object, ".data.control");
    probes->counters_fd = bpf_object__find_map_fd_by_name(probes->object, "counters");
    probes->pythons_fd = bpf_object__find_map_fd_by_name(probes->object, "pythons");
    probes->attach_pids_fd = bpf_object__find_map_fd_by_name(probes->object, "attach_pids");
    probes->argument_copies_fd = bpf_object__find_map_fd_by_name(probes->object, "argument_copies");
    probes->path_copies_fd = bpf_object__find_map_fd_by_name(probes->object, "path_copies");
    return rings_create(role, buffer_bytes,
                        bpf_object__find_map_fd_by_name(probes->object, "rings"), &probes->rings);
}

void probes_log_to_stderr(bool is_wanted)
{
    /* libbpf's own guesses at a cause, such as the locked-memory limit, are mostly wrong. */
    if (!is_wanted)
        libbpf_set_print(NULL);
}

struct error *probes_create(enum collector_role role, enum level level, bool has_perf,
                            uint64_t buffer_bytes, struct probes **out)
{
    CLEANUP(probes_destroy_indirect) struct probes *probes = allocate(1, sizeof(*probes));

    probes->copies_stacks = level == LEVEL_FULL;
    struct error *error = load(probes, role, level, has_perf, buffer_bytes);

    /*
     * Retry without stack copying: an old verifier explores more paths, and gives up at a million
     * instructions.
     */
    if (error && error->errnum == E2BIG && probes->copies_stacks) {
        error_destroy(error);
        bpf_object__close(take(probes->object));
        probes->copies_stacks = false;
        error = load(probes, role, level, has_perf, buffer_bytes);
    }
    if (!error)
        error = calibrate(probes);
    for (size_t i = 0; !error && i < ARRAY_LENGTH(tracepoints); i++)
        if (bpf_program__autoload(program_named(probes, tracepoints[i].program)))
            error = attach(probes, tracepoints[i].program, &probes->links[i]);
    if (!error)
        error = attach(probes, "iterate_task", &probes->iterator);
    if (!error)
        *out = take(probes);
    return error;
}

struct rings *probes_take_rings(struct probes *probes)
{
    return take(probes->rings);
}

void probes_destroy(struct probes *probes)
{
    for (size_t i = 0; i < ARRAY_LENGTH(probes->links); i++)
        bpf_link__destroy(probes->links[i]);
    bpf_link__destroy(probes->iterator);
    if (probes->rings)
        rings_destroy(probes->rings);
    bpf_object__close(probes->object);
    free(probes);
}

struct error *probes_start_iterator(struct probes *probes, struct iterator_request request,
                                    const uint32_t *pids, size_t pid_count, int *fd)
{
    for (uint32_t pid; bpf_map_get_next_key(probes->attach_pids_fd, NULL, &pid) == 0;)
        bpf_map_delete_elem(probes->attach_pids_fd, &pid);
    for (size_t i = 0; i < pid_count; i++)
        if (bpf_map_update_elem(probes->attach_pids_fd, &pids[i], &(uint8_t){1}, BPF_ANY) < 0)
            return error_system(errno, "cannot pass process %u to the probes", pids[i]);
    probes->control.iterator = request;
    struct error *error = send_control(probes);

    if (error)
        return error;
    *fd = bpf_iter_create(bpf_link__fd(probes->iterator));
    return *fd < 0 ? error_system(errno, "cannot iterate over the kernel's tasks") : NULL;
}

bool probes_is_tracing(const struct probes *probes, uint32_t pid)
{
    const struct bpf_map *states = bpf_object__find_map_by_name(probes->object, "task_states");
    AUTO_CLOSE int process_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    AUTO_FREE void *state = allocate(1, bpf_map__value_size(states));

    return process_fd >= 0 && bpf_map_lookup_elem(bpf_map__fd(states), &process_fd, state) == 0;
}

void probes_set_argument_copy(struct probes *probes, uint32_t tid,
                              const struct argument_copy *argument_copy)
{
    bpf_map_update_elem(probes->argument_copies_fd, &tid, argument_copy, BPF_ANY);
}

void probes_set_path_copy(struct probes *probes, uint32_t tid, const struct path_copy *path_copy)
{
    bpf_map_update_elem(probes->path_copies_fd, &tid, path_copy, BPF_ANY);
}

struct error *probes_set_sampling(struct probes *probes, enum sampling_mode mode,
                                  bool has_many_jobs, bool has_step_function)
{
    probes->control.sampling = mode;
    probes->control.has_many_jobs = has_many_jobs;
    probes->control.has_step_function = has_step_function;
    return send_control(probes);
}

void probes_set_python(struct probes *probes, uint32_t exec_pid,
                       const struct python_process *python)
{
    /* When the map is full, it evicts the least recently used entry. */
    bpf_map_update_elem(probes->pythons_fd, &exec_pid, python, BPF_ANY);
}

int probes_program_fd(const struct probes *probes, const char *name)
{
    return bpf_program__fd(program_named(probes, name));
}

bool probes_can_copy_stacks(const struct probes *probes)
{
    return probes->copies_stacks;
}

bool probes_can_identify_wakers(const struct probes *probes)
{
    return probes->control.hardirq_mask != 0;
}

uint64_t probes_sum(const struct probes *probes, uint32_t index)
{
    int cpus = libbpf_num_possible_cpus();
    AUTO_FREE uint64_t *values = allocate(cpus > 0 ? (size_t)cpus : 0, sizeof(*values));
    uint64_t total = 0;

    if (cpus > 0 && bpf_map_lookup_elem(probes->counters_fd, &index, values) == 0)
        for (int cpu = 0; cpu < cpus; cpu++)
            total += values[cpu];
    return total;
}

uint64_t probes_skipped_runs(const struct probes *probes)
{
    struct bpf_program *program;
    uint64_t total = 0;

    bpf_object__for_each_program (program, probes->object) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);

        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            total += info.recursion_misses;
    }
    return total;
}

struct error *probes_attach_uprobe(struct probes *probes, enum uprobe_id uprobe, int file_fd,
                                   uint64_t offset, uint64_t cookie, struct bpf_link **link)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", file_fd);
    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = cookie,
                .retprobe = is_return_probe(uprobe));

    *link = bpf_program__attach_uprobe_opts(program_named(probes, uprobe_programs[uprobe]), -1,
                                            path, offset, &options);
    return *link ? NULL : error_system(errno, "cannot attach a uprobe");
}

void probes_detach(struct bpf_link *link)
{
    bpf_link__destroy(link);
}
