// SPDX-License-Identifier: BSD-2-Clause
/* Recognises each framework's libraries, and asks the broker to attach and detach their uprobes. */
#include "collect/kernel/framework_marks.h"

#include <errno.h>
#include <linux/magic.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "collect/proc/procfs.h"
#include "privilege/client_identity.h"

/* A group of uprobes is detached if it costs more than this for this many seconds in a row. */
#define MAX_COST_PERCENT 10 /* percent of one CPU, for each process that may hit the uprobes */
#define MAX_COSTLY_SECONDS 3
#define TRACERS_WITHOUT_BREAKPOINTS " strace py-spy "
#define MAX_UNTRUSTED_LIBRARIES 16 /* detaching a uprobe delays every other user's perf events */

/*
 * Each file is given as "/NAME" or "/DIRECTORY/NAME". NAME need only be the start of the file's
 * name.
 */
static const struct framework_files {
    const char *name;
    const char *versions; /* the supported versions, as in docs/internals/versions.md */
    const char *library;
    const char *older_library; /* used if `library` is absent; a mere stub if both are present */
    const char *later_file; /* loaded after `library`; if it appears alone, `library` was renamed */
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

struct library {
    uint64_t number; /* identifies it to the broker */
    struct stat status;
    bool is_overlaid; /* on overlayfs */
};

struct framework_marks {
    struct capture_writer *writer;
    bool marks_cuda;
    bool avoids_debuggers;
    bool has_seen_debugger;
    VECTOR(struct library) libraries; /* the libraries that have already been handled */
    uint64_t last_library_number;
    VECTOR(struct library) step_files; /* the files that have the step function */
    size_t step_functions;             /* how many functions have that name */
    struct id_list processes;          /* the processes that may hit the uprobes */
    struct {
        uint64_t hit_ns; /* the estimated cost of one hit */
        uint64_t hits;   /* the total number of hits at the last check */
        enum uprobe_group group;
    } uprobes[UPROBES];
    unsigned costly_seconds[GROUPS]; /* consecutive seconds over MAX_COST_PERCENT */
    uint64_t cost_checked_ns;
    uint64_t cost_ns; /* the estimated cost of all hits so far */
};

struct framework_marks *framework_marks_create(bool marks_cuda, bool avoids_debuggers,
                                               struct capture_writer *writer)
{
    struct framework_marks *marks = allocate(1, sizeof(*marks));

    marks->writer = writer;
    marks->marks_cuda = marks_cuda;
    marks->avoids_debuggers = avoids_debuggers;
    marks->cost_checked_ns = monotonic_ns();
    return marks;
}

void framework_marks_destroy(struct framework_marks *marks)
{
    vector_deinit(&marks->libraries);
    vector_deinit(&marks->step_files);
    vector_deinit(&marks->processes.ids);
    free(marks);
}

static bool path_matches(const char *path, const char *name)
{
    for (const char *at = path; name && (at = strstr(at, name)); at++)
        if (!strchr(at + strlen(name), '/'))
            return true;
    return false;
}

bool is_framework_file(const char *path)
{
    for (const struct framework_files *files = frameworks; files < frameworks + FRAMEWORKS; files++)
        if (path_matches(path, files->library) || path_matches(path, files->older_library) ||
            path_matches(path, files->later_file))
            return true;
    return false;
}

static void warn(struct framework_marks *marks, enum uprobe_group group, struct error *error)
{
    if (error)
        capture_notice(marks->writer, "Cannot see %s: %s.", group_names[group], error->message);
    error_destroy(error);
}

/*
 * A debugger mistakes a uprobe's trap for the program's own byte, and may write the trap back after
 * the uprobe is detached, which kills the job. So if the process is under a debugger, this detaches
 * all uprobes. Returns true if uprobes must not be used.
 */
static bool check_for_debugger(struct framework_marks *marks, uint32_t pid)
{
    uint32_t tracer =
        marks->avoids_debuggers && !marks->has_seen_debugger ? process_tracer(pid) : 0;
    struct process_status status = {0};

    if (!tracer || !process_read_status(process_of_thread(tracer), &status) ||
        is_listed(TRACERS_WITHOUT_BREAKPOINTS, status.name))
        return marks->has_seen_debugger;
    marks->has_seen_debugger = true;
    broker_detach(GROUPS, 0);
    capture_notice(marks->writer,
                   "Process %u is under a debugger (%s), whose breakpoints could combine with "
                   "stallplane's uprobes and kill it. The framework's steps and waits for the GPU "
                   "are no longer marked (record without the debugger to get them).",
                   pid, status.name);
    return true;
}

static struct error *unsupported_error(enum framework framework)
{
    return error_new(
        "this version or build of %s is not supported (%s are; or use --step-function, or "
        "mark steps with NVTX ranges or stallplane.h)",
        frameworks[framework].name, frameworks[framework].versions);
}

static void attach_group(struct framework_marks *marks, const struct uprobe_sites *sites,
                         enum uprobe_group group, uint64_t library)
{
    struct error *error = broker_attach(group, library);

    for (const struct uprobe_site *site = sites->each; !error && site < sites->each + sites->count;
         site++) {
        if (site->group == group) {
            marks->uprobes[site->uprobe].hit_ns = site->hit_ns;
            marks->uprobes[site->uprobe].group = group;
        }
    }
    warn(marks, group, error);
}

/* Attaches to the library that was last passed to select_library. */
static struct error *attach_to_selected_library(struct framework_marks *marks,
                                                enum framework framework)
{
    struct uprobe_sites sites;
    struct error *error = broker_find_sites(framework, &sites);

    for (enum uprobe_group group = 0; !error && group < GROUPS; group++) {
        if (sites.missing_groups >> group & 1)
            warn(marks, group, unsupported_error(framework));
        else
            attach_group(marks, &sites, group, marks->last_library_number);
    }
    return error;
}

/* Compares only the low 32 bits, because overlayfs may keep the layer's number in the high bits. */
static bool has_inode(const struct library *library, uint64_t inode)
{
    return (uint32_t)library->status.st_ino == (uint32_t)inode;
}

/*
 * Each container of an image sees the image's files on a different device, but a uprobe is attached
 * to the underlying file. Attaching a second uprobe would duplicate every mark.
 */
static bool is_same_library(const struct library *a, const struct library *b)
{
    const struct stat *x = &a->status, *y = &b->status;
    bool either_is_overlaid = a->is_overlaid || b->is_overlaid;
    bool has_same_metadata = has_inode(a, y->st_ino) && x->st_size == y->st_size &&
                             x->st_ctim.tv_sec == y->st_ctim.tv_sec &&
                             x->st_ctim.tv_nsec == y->st_ctim.tv_nsec;

    return is_same_file(x, y) || (either_is_overlaid && has_same_metadata);
}

/* Returns 0 or an errno. */
static int select_library(const struct code_location *location, struct library *library)
{
    struct code_file_status status;
    int failure = broker_select_code(location, &status);

    *library = (struct library){
        .status = status.stat,
        .is_overlaid = status.filesystem == OVERLAYFS_SUPER_MAGIC,
    };
    return failure;
}

static bool add_library_if_new(struct framework_marks *marks, struct library *library)
{
    vector_for_each (known, &marks->libraries)
        if (is_same_library(known, library))
            return false;
    library->number = ++marks->last_library_number;
    vector_push(&marks->libraries, *library);
    return true;
}

static struct error *attach_to_mapping(struct framework_marks *marks,
                                       const struct space_change *mapping, enum framework framework)
{
    struct code_location location = {
        .pid = mapping->pid,
        .start = mapping->address,
        .end = mapping->address + mapping->size_bytes,
        .device = mapping->device,
        .inode = mapping->inode,
    };
    struct library library;

    if (!broker_is_admin())
        return error_new("uprobes need CAP_SYS_ADMIN%s",
                         framework == CUDA ? "" : ", so steps are inferred");
    snprintf(location.path, sizeof(location.path), "%s", mapping->path ?: "");
    int failure = select_library(&location, &library);

    if (failure && code_file_is_unreadable(failure))
        return error_remedy(error_system(failure, "cannot read it"), UNREADABLE_CODE_REMEDY);
    if (failure || !add_library_if_new(marks, &library))
        return NULL; /* the process or the mapping may have gone */
    if (marks->last_library_number > MAX_UNTRUSTED_LIBRARIES && untrusted_client_uid()) {
        if (marks->last_library_number > MAX_UNTRUSTED_LIBRARIES + 1)
            return NULL; /* the limit has already been reported */
        return error_new("the job has more than %d framework libraries (record with "
                         "--no-daemon, through sudo)",
                         MAX_UNTRUSTED_LIBRARIES);
    }
    return attach_to_selected_library(marks, framework);
}

void framework_marks_add_process(struct framework_marks *marks, uint32_t pid)
{
    vector_for_each (known, &marks->processes.ids)
        if (*known == pid)
            return;
    vector_push(&marks->processes.ids, pid);
}

/* The files of each framework that one process has mapped. */
struct inspection {
    struct framework_marks *marks;
    struct {
        bool has_library;
        bool has_later_file;
        struct space_change older_library; /* with no path; its size is 0 if there is none */
    } found[FRAMEWORKS];
};

static void attach_or_warn(struct framework_marks *marks, const struct space_change *mapping,
                           enum framework framework, const char *library)
{
    if ((framework == CUDA && !marks->marks_cuda) || check_for_debugger(marks, mapping->pid))
        return;
    AUTO_ERROR struct error *error = attach_to_mapping(marks, mapping, framework);

    framework_marks_add_process(marks, mapping->pid);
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

        if (path_matches(mapping->path, files->library)) {
            inspection->found[framework].has_library = true;
            attach_or_warn(inspection->marks, mapping, framework, files->library);
        } else if (path_matches(mapping->path, files->older_library)) {
            inspection->found[framework].older_library = *mapping;
            inspection->found[framework].older_library.path = NULL;
        } else if (path_matches(mapping->path, files->later_file)) {
            inspection->found[framework].has_later_file = true;
        }
    }
}

void framework_marks_inspect(struct framework_marks *marks, uint32_t pid)
{
    struct inspection inspection = {.marks = marks};

    if (process_list_code_mappings(pid, inspect_mapping, &inspection) == EACCES)
        capture_notice(marks->writer,
                       "Cannot see a framework's steps in another user's process "
                       "(record as root, or with CAP_SYS_PTRACE and CAP_SYS_ADMIN).");
    for (enum framework framework = 0; framework < FRAMEWORKS; framework++) {
        const struct space_change *older = &inspection.found[framework].older_library;

        if (inspection.found[framework].has_library)
            continue;
        if (older->size_bytes) {
            attach_or_warn(marks, older, framework, frameworks[framework].older_library);
        } else if (inspection.found[framework].has_later_file) {
            AUTO_ERROR struct error *error = unsupported_error(framework);

            capture_notice(marks->writer, "Cannot see a framework's steps: %s.", error->message);
        }
    }
}

static struct error *attach_to_step_function(struct framework_marks *marks, const char *name)
{
    struct uprobe_sites sites;

    if (marks->step_functions > MAX_STEP_FUNCTIONS)
        return error_new("over %d functions are called %s (give its parameters, or its symbol)",
                         MAX_STEP_FUNCTIONS, name);
    if (!broker_is_admin())
        return error_new("uprobes need CAP_SYS_ADMIN");
    struct error *error = broker_find_sites(NO_FRAMEWORK, &sites);

    if (!error)
        attach_group(marks, &sites, STEP_FUNCTION, 0);
    return error;
}

bool framework_marks_attach_step_function(struct framework_marks *marks,
                                          const struct elf_file *file,
                                          const struct code_location *location, const char *name)
{
    struct uprobe_sites sites = {0};
    struct library library;

    /*
     * Search the file here first: most files lack the function, and the broker would fork for each.
     */
    uprobe_sites_find(file, NO_FRAMEWORK, name, &sites);
    if (!sites.count || check_for_debugger(marks, location->pid) ||
        select_library(location, &library))
        return false;
    vector_for_each (known, &marks->step_files)
        if (is_same_library(known, &library))
            return true;
    if (marks->step_functions > MAX_STEP_FUNCTIONS)
        return false;
    vector_push(&marks->step_files, library);
    marks->step_functions += sites.count;
    warn(marks, STEP_FUNCTION, attach_to_step_function(marks, name));
    return true;
}

bool framework_marks_has_step_function(const struct framework_marks *marks)
{
    return marks->step_functions > 0;
}

uint64_t framework_marks_limit_overhead(struct framework_marks *marks,
                                        const uint64_t sums[PROBE_SUMS])
{
    uint64_t now_ns = monotonic_ns(), spent_ns[GROUPS] = {0};
    uint64_t max_cost_ns = (now_ns - marks->cost_checked_ns) *
                           max_u64(marks->processes.ids.count, 1) * MAX_COST_PERCENT / 100;

    marks->cost_checked_ns = now_ns;
    id_list_forget_gone(&marks->processes);
    vector_for_each (pid, &marks->processes.ids)
        check_for_debugger(marks, *pid);
    for (enum uprobe_id id = 0; id < UPROBES; id++) {
        uint64_t hits = sums[UPROBE_SUM(id)];

        spent_ns[marks->uprobes[id].group] +=
            sub_sat(hits, marks->uprobes[id].hits) * marks->uprobes[id].hit_ns;
        marks->uprobes[id].hits = hits;
    }
    for (enum uprobe_group group = 0; group < GROUPS; group++) {
        unsigned *seconds = &marks->costly_seconds[group];

        marks->cost_ns += spent_ns[group];
        *seconds = spent_ns[group] > max_cost_ns ? *seconds + 1 : 0;
        if (*seconds == MAX_COSTLY_SECONDS) {
            broker_detach(group, 0);
            capture_notice(marks->writer,
                           "Stopped watching %s part of the way through: they came so often that "
                           "it took over %d%% of a CPU (mark steps with NVTX ranges or "
                           "stallplane.h, which cost far less).",
                           group_names[group], MAX_COST_PERCENT);
        }
    }
    return marks->cost_ns;
}

static bool is_mapped(const struct library *library, const struct module_table *modules)
{
    hash_for_each (module, modules->modules)
        if (has_inode(library, module->key.inode) && is_framework_file(module->path))
            return true;
    return false;
}

void framework_marks_detach_unmapped(struct framework_marks *marks,
                                     const struct module_table *modules)
{
    id_list_forget_gone(&marks->processes);
    for (size_t i = marks->libraries.count; i--;) {
        if (!is_mapped(&marks->libraries.items[i], modules)) {
            broker_detach(GROUPS, marks->libraries.items[i].number);
            vector_remove(&marks->libraries, i, 1);
        }
    }
}

bool framework_marks_has_jax(const struct framework_marks *marks)
{
    return marks->uprobes[UPROBE_JAX_CALL].hit_ns > 0;
}
