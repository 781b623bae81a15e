// SPDX-License-Identifier: BSD-2-Clause
#include "collect/framework_marks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "collect/confinement.h"
#include "collect/kernel_features.h"
#include "collect/liveness.h"
#include "collect/uprobe_place.h"
#include "symbols/debug_file.h"
#include "symbols/elf_functions.h"

#define BUDGET_PERCENT 10 /* of a CPU, for each process that loaded a framework */
#define SECONDS_OVER_BUDGET 3
#define MAX_USERS_LIBRARIES 16 /* taking a uprobe away holds up everybody else's perf events */
#define MAX_STEP_FUNCTIONS 8

#define TF_ITERATOR "_ZN10tensorflow4data16IteratorResource"
#define GET_NEXT_PARAMETERS "PNS_15OpKernelContextEPSt6vectorINS_6TensorESaIS5_EEPb"

enum framework {
    TORCH,
    TENSORFLOW,
    JAX,
    CUDA,
    FRAMEWORKS,
};

/* Each file is given by the start of its name, with any directories that it must be in. */
static const struct framework_files {
    const char *name;
    const char *versions; /* as in docs/versions.md */
    const char *library;
    const char *older_library; /* a stub in the versions that have both */
    const char *later_file;    /* loaded after the library, whatever that may come to be called */
} frameworks[FRAMEWORKS] = {
    [TORCH] = {.name = "PyTorch", .versions = "2.1 to 2.16", .library = "/libtorch_cpu.so"},
    [TENSORFLOW] = {.name = "TensorFlow",
                    .versions = "2.13 to 2.22",
                    .library = "/libtensorflow_cc.so",
                    .later_file = "/_pywrap_tfe.so"},
    [JAX] = {.name = "jaxlib",
             .versions = "0.4.30 to 0.12",
             .library = "/libjax_common.so",
             .older_library = "/jaxlib/xla_extension.so",
             .later_file = "/jaxlib/cpu/_lapack.so"},
    [CUDA] = {.library = "/libcuda.so"},
};

/* A start and its end are of no use apart, so they come and go as a group. */
enum group {
    TORCH_RANGES,
    TORCH_BACKWARD,
    TORCH_ITERATORS,
    TF_ITERATORS,
    TF_FETCHES,
    JAX_CALLS,
    CUDA_WAITS,
    STEP_FUNCTION,
    GROUPS,
};

static const char *const group_names[GROUPS] = {
    [TORCH_RANGES] = "PyTorch's batch fetches and optimiser steps",
    [TORCH_BACKWARD] = "PyTorch's backward passes",
    [TORCH_ITERATORS] = "PyTorch's new DataLoader iterators",
    [TF_ITERATORS] = "new tf.data iterators",
    [TF_FETCHES] = "tf.data's batch fetches",
    [JAX_CALLS] = "JAX's calls of compiled functions",
    [CUDA_WAITS] = "CUDA's synchronisation calls",
    [STEP_FUNCTION] = "the calls of the step function",
};

/*
 * Of several rows for one uprobe, the first that the library has is used. Never give a return probe
 * to a function that can throw, as Engine::execute does: the unwinder would abort the job.
 */
static const struct site {
    enum framework framework;
    enum group group;
    enum uprobe_id uprobe;
    const char *symbol_prefix;
    const char *usual_rest;
} sites[] = {
    /* PyPI's builds before 2.7 have the old string ABI, and go on with "Ss". */
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_START,
     "_ZN5torch8autograd8profiler25record_function_enter_newERK",
     "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E"},
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_END,
     "_ZN5torch8autograd8profilerL24record_function_exit_newE"},
    /* For stripped builds. It is also hit once for each node of a backward pass. */
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_END, "_ZN2at14RecordFunctionD2Ev"},
    {TORCH, TORCH_BACKWARD, UPROBE_TORCH_BACKWARD, "_ZN5torch8autograd6Engine7executeE",
     "RKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b"},
    /* iter(loader) draws a seed just before it starts its workers. */
    {TORCH, TORCH_ITERATORS, UPROBE_TORCH_NEW_ITERATOR, "_ZN2at4_ops7random_4callE",
     "RNS_6TensorESt8optionalINS_9GeneratorEE"},
    {TENSORFLOW, TF_ITERATORS, UPROBE_TF_NEW_ITERATOR, TF_ITERATOR "22SetIteratorFromDatasetE",
     "PNS_15OpKernelContextEPKNS0_11DatasetBaseE"},
    {TENSORFLOW, TF_FETCHES, UPROBE_TF_FETCH, TF_ITERATOR "7GetNextE", GET_NEXT_PARAMETERS},
    {TENSORFLOW, TF_FETCHES, UPROBE_TF_FETCHED, TF_ITERATOR "7GetNextE", GET_NEXT_PARAMETERS},
    {JAX, JAX_CALLS, UPROBE_JAX_CALL, "PjitFunction_tp_vectorcall"},
};

/*
 * The driver's calls that wait for the GPU. The runtime's end in them. None of them throws. An
 * asynchronous copy waits too, if its memory is pageable.
 */
static const char *const cuda_waits[] = {
    "cuCtxSynchronize",          "cuCtxSynchronize_v2",
    "cuStreamSynchronize",       "cuStreamSynchronize_ptsz",
    "cuEventSynchronize",        "cuMemcpyDtoH_v2",
    "cuMemcpyDtoH_v2_ptds",      "cuMemcpyHtoD_v2",
    "cuMemcpyHtoD_v2_ptds",      "cuMemcpyDtoHAsync_v2",
    "cuMemcpyDtoHAsync_v2_ptsz", "cuMemcpyHtoDAsync_v2",
    "cuMemcpyHtoDAsync_v2_ptsz", "cuMemcpyAsync",
    "cuMemcpyAsync_ptsz",
};

struct attached {
    struct bpf_link *link;
    enum group group;
    uint64_t library; /* its number */
};

struct library {
    uint64_t number;
    struct stat status;
    bool is_overlaid;
};

struct framework_marks {
    struct probes *probes;
    struct capture_writer *writer;
    bool marks_cuda;
    VECTOR(struct library) libraries; /* those that have been dealt with */
    uint64_t last_library;
    VECTOR(struct library) step_files; /* those that have the step function */
    size_t step_functions;
    VECTOR(struct attached) attached;
    struct id_list processes;
    struct {
        uint64_t hit_ns;
        uint64_t hits;
        enum group group;
    } uprobes[UPROBES];
    unsigned seconds_over_budget[GROUPS];
    uint64_t reviewed_ns;
    uint64_t cost_ns;
};

struct framework_marks *framework_marks_create(struct probes *probes, bool marks_cuda,
                                               struct capture_writer *writer)
{
    struct framework_marks *marks = allocate(1, sizeof(*marks));

    marks->probes = probes;
    marks->writer = writer;
    marks->marks_cuda = marks_cuda;
    marks->reviewed_ns = monotonic_ns();
    return marks;
}

static void *detach(void *link)
{
    probes_detach(link);
    return NULL;
}

/* GROUPS and 0 mean any. Each waits for a grace period in the kernel, so they do it side by side.
 */
static void detach_marks(struct framework_marks *marks, enum group group, uint64_t library)
{
    VECTOR(pthread_t) threads = {0};

    for (size_t i = marks->attached.count; i--;) {
        struct attached attached = marks->attached.items[i];
        pthread_t thread;

        if ((group != GROUPS && attached.group != group) ||
            (library && attached.library != library))
            continue;
        if (pthread_create(&thread, NULL, detach, attached.link) == 0)
            vector_push(&threads, thread);
        else
            detach(attached.link);
        vector_remove(&marks->attached, i, 1);
    }
    vector_for_each (thread, &threads)
        pthread_join(*thread, NULL);
    vector_deinit(&threads);
}

void framework_marks_destroy(struct framework_marks *marks)
{
    detach_marks(marks, GROUPS, 0);
    vector_deinit(&marks->attached);
    vector_deinit(&marks->libraries);
    vector_deinit(&marks->step_files);
    vector_deinit(&marks->processes.ids);
    free(marks);
}

static bool is_file(const char *path, const char *name)
{
    for (const char *at = path; name && (at = strstr(at, name)); at++)
        if (!strchr(at + strlen(name), '/'))
            return true;
    return false;
}

const char *cuda_wait_name(uint32_t function)
{
    return function < ARRAY_LENGTH(cuda_waits) ? cuda_waits[function] : NULL;
}

bool is_marked_library(const char *path)
{
    for (const struct framework_files *files = frameworks; files < frameworks + FRAMEWORKS; files++)
        if (is_file(path, files->library) || is_file(path, files->older_library) ||
            is_file(path, files->later_file))
            return true;
    return false;
}

static struct error *attach(struct framework_marks *marks, int fd, enum group group,
                            enum uprobe_id uprobe, uint64_t offset, uint64_t cookie)
{
    struct attached attached = {.group = group, .library = marks->last_library};
    uint8_t code[UPROBE_CODE_BYTES] = {0};

    read_all_at(fd, offset, sizeof(code), code);
    struct uprobe_place place = uprobe_place_in(code, uprobe != UPROBE_TORCH_RANGE_END);
    struct error *error = probes_attach_uprobe(
        marks->probes, uprobe, fd, offset + place.skipped_bytes, cookie, &attached.link);

    if (error)
        return error;
    vector_push(&marks->attached, attached);
    marks->uprobes[uprobe].hit_ns = place.hit_ns;
    marks->uprobes[uprobe].group = group;
    return NULL;
}

static struct error *check_return_probes(void)
{
    if (kernel_return_probes_are_safe())
        return NULL;
    return error_new("on this kernel a return probe can kill processes in containers (update the "
                     "kernel, or mark steps with NVTX ranges or stallplane.h)");
}

static void warn(struct framework_marks *marks, enum group group, struct error *error)
{
    if (error)
        capture_notice(marks->writer, "Cannot see %s: %s.", group_names[group], error->message);
    error_destroy(error);
}

static struct error *unsupported(enum framework framework)
{
    return error_new(
        "this version or build of %s is not supported (%s are; or use --step-function, or "
        "mark steps with NVTX ranges or stallplane.h)",
        frameworks[framework].name, frameworks[framework].versions);
}

/* `offsets` has an entry for each uprobe, and `wanted` a bit for each one of this group. */
static struct error *attach_group(struct framework_marks *marks, int fd, enum framework framework,
                                  enum group group, unsigned wanted, const uint64_t *offsets)
{
    for (enum uprobe_id uprobe = 0; uprobe < UPROBES; uprobe++)
        if ((wanted & 1U << uprobe) && !offsets[uprobe])
            return unsupported(framework);
    struct error *error = wanted & 1U << UPROBE_TF_FETCHED ? check_return_probes() : NULL;

    /* Ends before starts, or a job that is running could open a range that never closes. */
    for (enum uprobe_id uprobe = UPROBES; !error && uprobe--;)
        if (wanted & 1U << uprobe)
            error = attach(marks, fd, group, uprobe, offsets[uprobe], 0);
    return error;
}

static struct error *mark_cuda(struct framework_marks *marks, const struct elf_file *file)
{
    uint64_t offsets[ARRAY_LENGTH(cuda_waits)] = {0};
    struct error *error = check_return_probes();
    Elf64_Sym symbol;

    for (size_t i = 0; !error && i < ARRAY_LENGTH(cuda_waits); i++) {
        bool is_wanted = elf_find_export(file, cuda_waits[i], &symbol) &&
                         is_defined_function(&symbol) &&
                         elf_offset_of(file, symbol.st_value, &offsets[i]);

        for (size_t earlier = 0; earlier < i; earlier++)
            is_wanted &= offsets[earlier] != offsets[i];
        if (is_wanted)
            error = attach(marks, file->fd, CUDA_WAITS, UPROBE_CUDA_WAITED, offsets[i], i)
                        ?: attach(marks, file->fd, CUDA_WAITS, UPROBE_CUDA_WAIT, offsets[i], i);
    }
    return error;
}

static void mark_library(struct framework_marks *marks, const struct elf_file *file,
                         enum framework framework)
{
    struct elf_function functions[ARRAY_LENGTH(sites)] = {0};
    const struct site *first = sites;
    size_t count = 0;
    uint64_t offsets[UPROBES] = {0};
    unsigned wanted[GROUPS] = {0};

    while (first->framework != framework)
        first++;
    for (; first + count < sites + ARRAY_LENGTH(sites) && first[count].framework == framework;
         count++)
        functions[count] =
            (struct elf_function){first[count].symbol_prefix, first[count].usual_rest};
    elf_find_functions(file, functions, count);

    for (size_t i = 0; i < count; i++) {
        offsets[first[i].uprobe] = offsets[first[i].uprobe] ?: functions[i].offset;
        wanted[first[i].group] |= 1U << first[i].uprobe;
    }
    /* PyTorch 1 may have the function, but never calls it. 2.0 removed symeig. */
    if (elf_find_export(file, "_ZN2at4_ops6symeig4callERKNS_6TensorEbb", &(Elf64_Sym){0}))
        offsets[UPROBE_TORCH_RANGE_START] = 0;
    for (enum group group = 0; group < GROUPS; group++)
        warn(marks, group, attach_group(marks, file->fd, framework, group, wanted[group], offsets));
}

/* An overlay may keep the number of its layer in the high bits. */
static bool has_inode(const struct library *library, uint64_t inode)
{
    return (uint32_t)library->status.st_ino == (uint32_t)inode;
}

/*
 * Containers of one image see its files on a device each, but a uprobe is on the file beneath. A
 * second would make every mark twice.
 */
static bool is_same_library(const struct library *a, const struct library *b)
{
    const struct stat *x = &a->status, *y = &b->status;

    return is_same_file(x, y) ||
           ((a->is_overlaid || b->is_overlaid) && has_inode(a, y->st_ino) &&
            x->st_size == y->st_size && x->st_ctim.tv_sec == y->st_ctim.tv_sec &&
            x->st_ctim.tv_nsec == y->st_ctim.tv_nsec);
}

static bool identify_library(int fd, struct library *library)
{
    struct statfs system;

    library->is_overlaid = fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
    return fstat(fd, &library->status) == 0;
}

static bool is_new_library(struct framework_marks *marks, int fd)
{
    struct library library = {0};

    if (!identify_library(fd, &library))
        return false;
    vector_for_each (known, &marks->libraries)
        if (is_same_library(known, &library))
            return false;
    library.number = ++marks->last_library;
    vector_push(&marks->libraries, library);
    return true;
}

/* map_files gives the very file that is mapped, whatever the job's root or its links now say. */
static struct error *mark_mapping(struct framework_marks *marks, const struct space_change *mapping,
                                  enum framework framework)
{
    AUTO_FREE char *path = format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, mapping->pid,
                                         mapping->address, mapping->address + mapping->size_bytes);
    AUTO_CLOSE int fd = open_regular_file(AT_FDCWD, path);
    AUTO_ELF struct elf_file *file = NULL;

    if (fd < 0 && (errno == EPERM || errno == EACCES))
        return error_new("uprobes need CAP_SYS_ADMIN%s",
                         framework == CUDA ? "" : ", so steps are inferred");
    if (fd < 0 || !is_new_library(marks, fd))
        return NULL; /* the process or the mapping may have gone */
    if (marks->last_library > MAX_USERS_LIBRARIES && confined_uid())
        return marks->last_library > MAX_USERS_LIBRARIES + 1
                   ? NULL
                   : error_new("the job has more than %d framework libraries (record with "
                               "--no-daemon, through sudo)",
                               MAX_USERS_LIBRARIES);
    struct error *error = elf_file_open(take_fd(&fd), &file);

    if (!error && framework == CUDA)
        warn(marks, CUDA_WAITS, mark_cuda(marks, file));
    else if (!error)
        mark_library(marks, file, framework);
    return error;
}

void framework_marks_note_process(struct framework_marks *marks, uint32_t pid)
{
    vector_for_each (known, &marks->processes.ids)
        if (*known == pid)
            return;
    vector_push(&marks->processes.ids, pid);
}

/* What one process has mapped of each framework. */
struct inspection {
    struct framework_marks *marks;
    struct {
        bool has_library;
        bool has_later_file;
        struct space_change older_library; /* with no path; its size is 0 if there is none */
    } found[FRAMEWORKS];
};

static void mark_or_warn(struct framework_marks *marks, const struct space_change *mapping,
                         enum framework framework, const char *library)
{
    if (framework == CUDA && !marks->marks_cuda)
        return;
    AUTO_ERROR struct error *error = mark_mapping(marks, mapping, framework);

    framework_marks_note_process(marks, mapping->pid);
    if (error)
        capture_notice(marks->writer, "Cannot see %s in %s: %s.",
                       framework == CUDA ? "waits for the GPU" : "steps", basename(library),
                       error->message);
}

static void inspect_mapping(void *context, const struct space_change *mapping)
{
    struct inspection *inspection = context;

    for (enum framework framework = 0; framework < FRAMEWORKS; framework++) {
        const struct framework_files *files = &frameworks[framework];

        if (is_file(mapping->path, files->library)) {
            inspection->found[framework].has_library = true;
            mark_or_warn(inspection->marks, mapping, framework, files->library);
        } else if (is_file(mapping->path, files->older_library)) {
            inspection->found[framework].older_library = *mapping;
            inspection->found[framework].older_library.path = NULL;
        } else if (is_file(mapping->path, files->later_file)) {
            inspection->found[framework].has_later_file = true;
        }
    }
}

void framework_marks_inspect(struct framework_marks *marks, uint32_t pid)
{
    struct inspection inspection = {.marks = marks};

    if (process_visit_code(pid, inspect_mapping, &inspection) == EACCES)
        capture_notice(marks->writer, "Cannot see a framework's steps in another user's process "
                                      "(that takes CAP_SYS_PTRACE and CAP_SYS_ADMIN).");
    for (enum framework framework = 0; framework < FRAMEWORKS; framework++) {
        const struct space_change *older = &inspection.found[framework].older_library;

        if (inspection.found[framework].has_library)
            continue;
        if (older->size_bytes) {
            mark_or_warn(marks, older, framework, frameworks[framework].older_library);
        } else if (inspection.found[framework].has_later_file) {
            AUTO_ERROR struct error *error = unsupported(framework);

            capture_notice(marks->writer, "Cannot see a framework's steps: %s.", error->message);
        }
    }
}

bool framework_marks_seek_step_function(struct framework_marks *marks, const struct elf_file *file,
                                        const char *name)
{
    uint64_t offsets[MAX_STEP_FUNCTIONS + 1];
    struct library library = {0};
    struct error *error = NULL;
    Elf64_Sym symbol;

    /* glibc still exports an obsolete function with the likeliest name of all. */
    if (strcmp(name, "step") == 0 && elf_find_export(file, "gnu_get_libc_version", &symbol))
        return false;
    if (!identify_library(file->fd, &library))
        return false;
    vector_for_each (known, &marks->step_files)
        if (is_same_library(known, &library))
            return true;
    if (marks->step_functions > MAX_STEP_FUNCTIONS)
        return false;
    size_t count = elf_find_named_functions(file, name, ARRAY_LENGTH(offsets), offsets);

    if (!count)
        return false;
    vector_push(&marks->step_files, library);
    marks->step_functions += count;
    if (marks->step_functions > MAX_STEP_FUNCTIONS)
        error = error_new("over %d functions are called %s (give its parameters, or its symbol)",
                          MAX_STEP_FUNCTIONS, name);
    /* A uprobe on a function such as libc's malloc would slow down everybody's processes. */
    if (confined_uid() && library.status.st_uid != confined_uid())
        error = error
                    ?: error_new("through the daemon, %s must be in a file of your own (copy the "
                                 "file, or record with --no-daemon, through sudo)",
                                 name);
    for (size_t i = 0; i < count && !error; i++)
        error = attach(marks, file->fd, STEP_FUNCTION, UPROBE_STEP_FUNCTION, offsets[i], 0);
    if (error && (error->errnum == EPERM || error->errnum == EACCES))
        error = error_remedy(error, "uprobes need CAP_SYS_ADMIN");
    warn(marks, STEP_FUNCTION, error);
    return true;
}

bool framework_marks_has_step_function(const struct framework_marks *marks)
{
    return marks->step_functions > 0;
}

uint64_t framework_marks_review(struct framework_marks *marks)
{
    uint64_t now_ns = monotonic_ns(), spent_ns[GROUPS] = {0};
    uint64_t budget_ns = (now_ns - marks->reviewed_ns) * max_u64(marks->processes.ids.count, 1) *
                         BUDGET_PERCENT / 100;

    marks->reviewed_ns = now_ns;
    for (enum uprobe_id id = 0; id < UPROBES && marks->attached.count; id++) {
        uint64_t hits = probes_uprobe_hits(marks->probes, id);

        spent_ns[marks->uprobes[id].group] +=
            excess(hits, marks->uprobes[id].hits) * marks->uprobes[id].hit_ns;
        marks->uprobes[id].hits = hits;
    }
    for (enum group group = 0; group < GROUPS; group++) {
        unsigned *seconds = &marks->seconds_over_budget[group];

        marks->cost_ns += spent_ns[group];
        *seconds = spent_ns[group] > budget_ns ? *seconds + 1 : 0;
        if (*seconds == SECONDS_OVER_BUDGET) {
            detach_marks(marks, group, 0);
            capture_notice(marks->writer,
                           "Stopped watching %s part of the way through: they came so often that "
                           "it took over %d%% of a CPU (mark steps with NVTX ranges or "
                           "stallplane.h, which cost far less).",
                           group_names[group], BUDGET_PERCENT);
        }
    }
    return marks->cost_ns;
}

static bool is_mapped(const struct library *library, const struct module_table *modules)
{
    hash_for_each (module, modules->modules)
        if (has_inode(library, module->key.inode) && is_marked_library(module->path))
            return true;
    return false;
}

void framework_marks_tidy(struct framework_marks *marks, const struct module_table *modules)
{
    id_list_forget_gone(&marks->processes);
    for (size_t i = marks->libraries.count; i--;) {
        if (!is_mapped(&marks->libraries.items[i], modules)) {
            detach_marks(marks, GROUPS, marks->libraries.items[i].number);
            vector_remove(&marks->libraries, i, 1);
        }
    }
}

bool framework_marks_are_attached(const struct framework_marks *marks)
{
    return marks->attached.count > 0;
}

bool framework_marks_has_jax(const struct framework_marks *marks)
{
    return marks->uprobes[UPROBE_JAX_CALL].hit_ns > 0;
}
