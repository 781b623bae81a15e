// SPDX-License-Identifier: BSD-2-Clause
/* Applies forks, execs, mappings and exits to the table of address spaces. */
#include "collect/stacks/address_spaces.h"

#include "base/clock.h"
#include "base/os/liveness.h"
#include "base/text.h"
#include "collect/ipc/broker_client.h"
#include "collect/proc/procfs.h"

#define MAX_MAPPINGS 65536
/* The longest time from an exec until libpython is mapped. */
#define MAX_PYTHON_LOAD_NS (300 * MILLISECOND)

static struct program *program_create(uint32_t exec_pid)
{
    struct program *program = allocate(1, sizeof(*program));

    program->exec_pid = exec_pid;
    return program;
}

static void drop_program_reference(struct address_space *space)
{
    struct program *program = take(space->program);

    if (!program || --program->reference_count)
        return;
    if (program->python)
        python_reader_destroy(program->python);
    free(program);
}

static struct address_space *begin_space(struct address_spaces *spaces, uint32_t pid,
                                         struct program *program)
{
    struct address_space *space = hash_ensure(spaces->spaces, pid);

    program->reference_count++;
    drop_program_reference(space);
    space->program = program;
    space->mappings.count = space->exec_ns = space->ended_ns = 0;
    return space;
}

static void space_destroy(struct address_space *space)
{
    drop_program_reference(space);
    vector_deinit(&space->mappings);
    free(space);
}

void address_spaces_init(struct address_spaces *spaces, struct capture_writer *writer)
{
    *spaces = (struct address_spaces){.modules.writer = writer};
}

void address_spaces_add_before_exec(struct address_spaces *spaces, uint32_t pid)
{
    begin_space(spaces, pid, program_create(pid));
}

void address_spaces_deinit(struct address_spaces *spaces)
{
    hash_destroy(spaces->spaces, space_destroy);
    vector_deinit(&spaces->pending_pids);
    module_table_deinit(&spaces->modules);
}

static size_t first_ending_after(const struct address_space *space, uint64_t address)
{
    return vector_partition(&space->mappings, other, other->address + other->size_bytes <= address);
}

/* munmap is not reported, so a new mapping replaces the mappings that it overlaps. */
static void add_mapping(struct address_space *space, struct mapping mapping)
{
    size_t first = first_ending_after(space, mapping.address), end = first;

    while (end < space->mappings.count &&
           space->mappings.items[end].address < mapping.address + mapping.size_bytes)
        end++;
    vector_remove(&space->mappings, first, end - first);
    if (space->mappings.count == MAX_MAPPINGS)
        return;
    vector_push(&space->mappings, mapping);
    memmove(&space->mappings.items[first + 1], &space->mappings.items[first],
            (space->mappings.count - 1 - first) * sizeof(mapping));
    space->mappings.items[first] = mapping;
}

static void send_python_layout(struct address_spaces *spaces, uint32_t pid)
{
    const struct address_space *space = hash_find(spaces->spaces, pid);

    if (space && space->program->python)
        broker_set_python(space->program->exec_pid, python_reader_process(space->program->python));
}

static void detect_python(struct address_spaces *spaces, struct address_space *space,
                          const struct mapping *mapping)
{
    const struct python_build *build = mapping_python(&spaces->modules, space->key, mapping);
    uint64_t file_address;

    if (!build || !mapping_file_address(space->key, mapping, mapping->address, &file_address))
        return;
    space->program->python =
        python_reader_create(build, mapping->address - file_address,
                             (pid_t)space->program->exec_pid, process_open_memory);
    spaces->last_python_pid = space->key;
    spaces->last_python_ns = space->exec_ns;
    send_python_layout(spaces, space->key);
}

static void apply_mapping(struct address_spaces *spaces, struct address_space *space,
                          const struct space_change *change)
{
    struct mapping mapping = module_table_map(&spaces->modules, change);
    bool is_main_program = !space->mappings.count;

    add_mapping(space, mapping);
    if (!space->program->python &&
        (is_main_program || starts_with(mapping.module->name, "libpython")))
        detect_python(spaces, space, &mapping);
    if (spaces->on_mapping)
        spaces->on_mapping(spaces->context, space->key, &mapping);
}

static void apply_fork(struct address_spaces *spaces, const struct space_change *change)
{
    const struct address_space *parent = hash_find(spaces->spaces, change->parent_pid);
    struct address_space *child = hash_find(spaces->spaces, change->pid);

    if (parent && parent != child) {
        child = begin_space(spaces, change->pid, parent->program);
        vector_for_each (mapping, &parent->mappings)
            vector_push(&child->mappings, *mapping);
    } else if (child && child->ended_ns) { /* an untracked process has reused the pid */
        HASH_DEL(spaces->spaces, child);
        space_destroy(child);
    }
}

void address_spaces_apply(struct address_spaces *spaces, const struct space_change *change)
{
    struct address_space *space = hash_find(spaces->spaces, change->pid);

    if (change->kind == SPACE_FORKED)
        apply_fork(spaces, change);
    else if (space && change->kind == SPACE_REPLACED)
        begin_space(spaces, change->pid, program_create(change->pid))->exec_ns = change->time_ns;
    else if (space && change->kind == SPACE_MAPPED)
        apply_mapping(spaces, space, change);
    else if (space)
        space->ended_ns = change->time_ns;
}

static void apply_listed_mapping(void *spaces, const struct space_change *change)
{
    address_spaces_apply(spaces, change);
}

bool address_spaces_add_running(struct address_spaces *spaces, uint32_t pid,
                                bool (*is_of_interest)(const char *path))
{
    const struct address_space *space = begin_space(spaces, pid, program_create(pid));

    process_list_code_mappings(pid, apply_listed_mapping, spaces);
    vector_for_each (mapping, &space->mappings)
        if (is_of_interest(mapping->module->path))
            return true;
    return false;
}

void address_spaces_on_thread_event(struct address_spaces *spaces, uint32_t pid,
                                    enum thread_event event, uint64_t time_ns)
{
    /* The probes forget a process's Python layout at the end of an exec, so send it again. */
    if (event == THREAD_EXEC && !spaces->has_no_perf_events)
        send_python_layout(spaces, pid);
    if (!spaces->has_no_perf_events)
        return;
    if (event == THREAD_EXIT) {
        address_spaces_apply(
            spaces, &(struct space_change){.kind = SPACE_ENDED, .time_ns = time_ns, .pid = pid});
    } else if (event == THREAD_FORK || event == THREAD_EXEC) {
        begin_space(spaces, pid, program_create(pid))->exec_ns = time_ns;
        vector_push(&spaces->pending_pids, pid);
    }
}

void address_spaces_read_pending(struct address_spaces *spaces)
{
    size_t kept = 0;

    vector_for_each (pid, &spaces->pending_pids) {
        struct address_space *space = hash_find(spaces->spaces, *pid);

        if (!space || space->ended_ns || space->program->python)
            continue;
        space->mappings.count = 0;
        process_list_code_mappings(*pid, apply_listed_mapping, spaces);
        if (monotonic_ns() < space->exec_ns + MAX_PYTHON_LOAD_NS)
            spaces->pending_pids.items[kept++] = *pid;
    }
    spaces->pending_pids.count = kept;
}

void address_spaces_reread_for(struct address_spaces *spaces, struct address_space *space,
                               uint64_t address)
{
    if (!spaces->has_no_perf_events || address_space_find(space, address) ||
        monotonic_ns() < space->reread_ns + SECOND)
        return;
    space->reread_ns = monotonic_ns();
    process_list_code_mappings(space->key, apply_listed_mapping, spaces);
}

void address_spaces_refresh(struct address_spaces *spaces, uint32_t pid)
{
    process_list_code_mappings(pid, apply_listed_mapping, spaces);
}

void address_spaces_forget_ended(struct address_spaces *spaces, uint64_t before_ns)
{
    hash_for_each (space, spaces->spaces) {
        if (space->ended_ns && space->ended_ns < before_ns) {
            HASH_DEL(spaces->spaces, space); /* NOLINT(clang-analyzer-*): false positive */
            space_destroy(space);
        }
    }
}

void address_spaces_prune(struct address_spaces *spaces)
{
    hash_for_each (space, spaces->spaces) {
        if (!space->ended_ns && task_is_gone(space->key))
            space->ended_ns = monotonic_ns();
        vector_for_each (mapping, &space->mappings)
            mapping->module->is_mapped = true;
    }
    module_table_forget_unmapped(&spaces->modules);
}

char *address_spaces_script(struct address_spaces *spaces, uint32_t pid)
{
    const struct address_space *space = hash_find(spaces->spaces, pid);
    char *script = process_script(pid, false);

    /* Fall back on the Python stack, because setproctitle overwrites the command line. */
    if (!script && space && space->program->python)
        script = python_reader_main_script(space->program->python, (pid_t)pid);
    return script;
}

struct address_space *address_space_at(struct address_spaces *spaces, uint32_t pid,
                                       uint64_t time_ns)
{
    struct address_space *space = hash_find(spaces->spaces, pid);

    return space && space->exec_ns <= time_ns ? space : NULL;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    size_t index = first_ending_after(space, address);

    if (index < space->mappings.count && space->mappings.items[index].address <= address)
        return &space->mappings.items[index];
    return NULL;
}
