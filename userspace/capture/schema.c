// SPDX-License-Identifier: BSD-2-Clause
/* The table of every record's fields. */
#include "capture/schema.h"

#include "base/memory.h"

const char *const level_names[] = {"none", "light", "normal", "full", NULL};
const char *const scope_names[] = {"command", "caller", "process", "processes",
                                   "cgroup",  "host",   NULL};

const char *const throttle_names[] = {"power_cap", "heat",    "power_brake",
                                      "hardware",  "setting", NULL};
const char *const collective_names[] = {"unknown",    "all_reduce", "all_gather", "reduce_scatter",
                                        "all_to_all", "broadcast",  "reduce",     "gather",
                                        "scatter",    "send",       "receive",    NULL};

static const char *const thread_events[] = {"status", "fork",  "exec", "exit",
                                            "found",  "named", NULL};
static const char *const wake_contexts[] = {"unknown", "task", "softirq", "hardirq", NULL};
static const char *const mark_sources[] = {"api",      "nvtx",     "pytorch", "tensorflow",
                                           "imported", "function", NULL};
static const char *const mark_kinds[] = {"push",      "pop",        "range_start",  "range_end",
                                         "instant",   "step_begin", "step_end",     "input_begin",
                                         "input_end", "backward",   "new_iterator", "fetch_begin",
                                         "fetch_end", NULL};
static const char *const triggers[] = {"cpu",    "syscall",  "fault",  "backward",
                                       "jitted", "iterator", "asleep", NULL};
static const char *const gpu_states[] = {"tracing", "unavailable", "finished", "cut_short", NULL};
static const char *const gpu_call_kinds[] = {"launch", "wait", "overhead", "allocate", NULL};
static const char *const gpu_memory_sources[] = {"driver", "driver_late", "framework", NULL};
static const char *const gpu_op_kinds[] = {"kernel",    "memset",  "to_device", "to_host",
                                           "on_device", "to_peer", "on_host",   NULL};
static const char *const memory_kinds[] = {"unknown", "pageable", "pinned",
                                           "device",  "managed",  NULL};

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FIELD(kind, member, field_type) \
    {.name = #member, .type = FIELD_##field_type, .offset = offsetof(struct record, kind.member)}
/* An enumeration, which the text form shows by name. */
#define CHOICE(kind, member, names) \
    {.name = #member, .type = FIELD_U32, .offset = offsetof(struct record, kind.member), \
     .words = names}
/* NOLINTEND(bugprone-macro-parentheses) */

/* Fields are stored in this order. Only ever append, so that old captures stay readable. */
static const struct field start_fields[] = {
    CHOICE(start, level, level_names),
    FIELD(start, pid, U32),
    FIELD(start, cpus, U32),
    FIELD(start, realtime_ns, U64),
    FIELD(start, host, STRING),
    FIELD(start, title, STRING),
    FIELD(start, version, STRING),
    FIELD(start, kernel, STRING),
    FIELD(start, step_range, STRING),
    FIELD(start, no_probes_reason, STRING),
    CHOICE(start, scope, scope_names),
    FIELD(start, steps, STRING),
    FIELD(start, imported_from, STRING),
    FIELD(start, verdict_from_ns, TIME),
    FIELD(start, step_function, STRING),
    FIELD(start, owner, STRING),
    FIELD(start, quota_millicpus, U32),
    FIELD(start, sample_period_ns, TIME),
    FIELD(start, lacks_scheduler_totals, U32),
};

static const struct field stop_fields[] = {
    FIELD(stop, job_ended, U32),
};

static const struct field tick_fields[] = {
    FIELD(tick, realtime_ns, U64),
    FIELD(tick, collector_cpu_ns, TIME),
    FIELD(tick, uprobe_cost_ns, TIME),
    FIELD(tick, host_idle_ns, TIME),
    FIELD(tick, stack_cost_ns, TIME),
    FIELD(tick, sweeps, U64),
};

static const struct field loss_fields[] = {
    FIELD(loss, counter, STRING),
    FIELD(loss, count, U64),
};

static const struct field notice_fields[] = {
    FIELD(notice, text, STRING),
};

static const struct field thread_fields[] = {
    FIELD(thread, tid, U32),
    FIELD(thread, pid, U32),
    FIELD(thread, born_ns, TIME),
    CHOICE(thread, event, thread_events),
    FIELD(thread, parent_tid, U32),
    FIELD(thread, running_ns, TIME),
    FIELD(thread, runnable_ns, TIME),
    FIELD(thread, blocked_ns, TIME),
    FIELD(thread, switches, U64),
    FIELD(thread, name, STRING),
    FIELD(thread, allowed_cpus, U32),
    FIELD(thread, exit_signal, U32),
};

static const struct field cycle_fields[] = {
    FIELD(cycle, running_ns, TIME),
    FIELD(cycle, blocked_ns, TIME),
    FIELD(cycle, runnable_ns, TIME),
    FIELD(cycle, tid, U32),
    FIELD(cycle, cpu, U32),
    FIELD(cycle, flags, U32),
    CHOICE(cycle, wake_context, wake_contexts),
    FIELD(cycle, waker_tid, U32),
    FIELD(cycle, syscall, STRING),
    FIELD(cycle, resource, STRING),
    FIELD(cycle, kernel_stack, STRING),
    FIELD(cycle, rival, STRING),
    FIELD(cycle, rival_pid, U32),
    FIELD(cycle, rival_tid, U32),
    FIELD(cycle, throttled_ns, TIME),
    FIELD(cycle, cgroup, STRING),
    FIELD(cycle, quota_millicpus, U32),
};

static const struct field syscall_fields[] = {
    FIELD(syscall, tid, U32),
    FIELD(syscall, name, STRING),
    FIELD(syscall, duration_ns, TIME),
    FIELD(syscall, result, I64),
    FIELD(syscall, resource, STRING),
};

static const struct field syscall_sum_fields[] = {
    FIELD(syscall_sum, tid, U32),
    FIELD(syscall_sum, name, STRING),
    FIELD(syscall_sum, count, U64),
    FIELD(syscall_sum, total_ns, TIME),
};

static const struct field mark_fields[] = {
    FIELD(mark, tid, U32),
    FIELD(mark, pid, U32),
    CHOICE(mark, source, mark_sources),
    CHOICE(mark, kind, mark_kinds),
    FIELD(mark, key, U64),
    FIELD(mark, value, I64),
    FIELD(mark, name, STRING),
};

static const struct field gpu_status_fields[] = {
    FIELD(gpu_status, pid, U32),
    CHOICE(gpu_status, state, gpu_states),
    FIELD(gpu_status, detail, STRING),
};

static const struct field gpu_device_fields[] = {
    FIELD(gpu_device, pid, U32),
    FIELD(gpu_device, device, U32),
    FIELD(gpu_device, name, STRING),
    FIELD(gpu_device, uuid, STRING),
    FIELD(gpu_device, compute_major, U32),
    FIELD(gpu_device, compute_minor, U32),
    FIELD(gpu_device, multiprocessors, U32),
    FIELD(gpu_device, clock_khz, U32),
    FIELD(gpu_device, memory_bytes, U64),
    FIELD(gpu_device, bandwidth_bytes_per_s, U64),
};

static const struct field gpu_call_fields[] = {
    FIELD(gpu_call, tid, U32),
    FIELD(gpu_call, pid, U32),
    FIELD(gpu_call, correlation, U32),
    CHOICE(gpu_call, kind, gpu_call_kinds),
    FIELD(gpu_call, duration_ns, TIME),
    FIELD(gpu_call, name, STRING),
    FIELD(gpu_call, operator_name, STRING),
    FIELD(gpu_call, python, STRING),
    FIELD(gpu_call, result, U32),
};

static const struct field gpu_op_fields[] = {
    FIELD(gpu_op, pid, U32),
    FIELD(gpu_op, correlation, U32),
    CHOICE(gpu_op, kind, gpu_op_kinds),
    FIELD(gpu_op, device, U32),
    FIELD(gpu_op, stream, U32),
    FIELD(gpu_op, duration_ns, TIME),
    FIELD(gpu_op, name, STRING),
    FIELD(gpu_op, grid_x, U32),
    FIELD(gpu_op, grid_y, U32),
    FIELD(gpu_op, grid_z, U32),
    FIELD(gpu_op, block_x, U32),
    FIELD(gpu_op, block_y, U32),
    FIELD(gpu_op, block_z, U32),
    FIELD(gpu_op, registers, U32),
    FIELD(gpu_op, static_shared_bytes, U32),
    FIELD(gpu_op, dynamic_shared_bytes, U32),
    FIELD(gpu_op, bytes, U64),
    CHOICE(gpu_op, from_memory, memory_kinds),
    CHOICE(gpu_op, to_memory, memory_kinds),
    FIELD(gpu_op, graph, U32),
};

static const struct field stack_fields[] = {
    FIELD(stack, tid, U32),
    CHOICE(stack, trigger, triggers),
    FIELD(stack, duration_ns, TIME),
    FIELD(stack, python, STRING),
    FIELD(stack, native, STRING),
    FIELD(stack, flags, U32),
    FIELD(stack, syscall, STRING),
    FIELD(stack, resource, STRING),
    FIELD(stack, kernel, STRING),
    FIELD(stack, generations, U32),
    FIELD(stack, lap, U32),
    FIELD(stack, holder_tid, U32),
    FIELD(stack, holder, STRING),
};

static const struct field module_fields[] = {
    FIELD(module, path, STRING),
    FIELD(module, build_id, STRING),
};

static const struct field process_fields[] = {
    FIELD(process, pid, U32),
    FIELD(process, parent_pid, U32),
    FIELD(process, inner_pid, U32),
    FIELD(process, flags, U32),
    FIELD(process, cgroup, STRING),
    FIELD(process, script, STRING),
};

static const struct field memory_fields[] = {
    FIELD(memory, pid, U32),
    FIELD(memory, resident_bytes, U64),
    FIELD(memory, peak_bytes, U64),
    FIELD(memory, parent_pid, U32),
    FIELD(memory, name, STRING),
};

static const struct field gpu_memory_fields[] = {
    FIELD(gpu_memory, pid, U32),
    FIELD(gpu_memory, device, U32),
    CHOICE(gpu_memory, source, gpu_memory_sources),
    FIELD(gpu_memory, held_bytes, U64),
    FIELD(gpu_memory, used_bytes, U64),
};

static const struct field rank_fields[] = {
    FIELD(rank, pid, U32),
    FIELD(rank, rank, U32),
    FIELD(rank, world_size, U32),
    FIELD(rank, job, STRING),
};

static const struct field host_op_fields[] = {
    FIELD(host_op, tid, U32),
    FIELD(host_op, pid, U32),
    FIELD(host_op, duration_ns, TIME),
    FIELD(host_op, name, STRING),
    FIELD(host_op, framework, STRING),
    FIELD(host_op, is_annotation, U32),
    FIELD(host_op, python, STRING),
};

static const struct field gpu_pending_fields[] = {
    FIELD(gpu_pending, pid, U32),
    FIELD(gpu_pending, correlation, U32),
    CHOICE(gpu_pending, kind, gpu_op_kinds),
    FIELD(gpu_pending, device, U32),
    FIELD(gpu_pending, stream, U32),
    FIELD(gpu_pending, name, STRING),
};

static const struct field detail_fields[] = {
    FIELD(detail, resumes, U32),
    FIELD(detail, lead_ns, TIME),
};

static const struct field step_times_fields[] = {
    FIELD(step_times, pid, U32),
    FIELD(step_times, count, U32),
    FIELD(step_times, whole_ns, TIME),
    FIELD(step_times, input_ns, TIME),
    FIELD(step_times, longest_ns, TIME),
};

static const struct field collective_fields[] = {
    FIELD(collective, tid, U32),
    FIELD(collective, pid, U32),
    CHOICE(collective, kind, collective_names),
    FIELD(collective, bytes, U64),
    FIELD(collective, communicator, U64),
    FIELD(collective, sequence, U64),
    FIELD(collective, ranks, U32),
    FIELD(collective, rank, U32),
    FIELD(collective, peer, U32),
};

static const struct field gpu_health_fields[] = {
    FIELD(gpu_health, uuid, STRING),
    FIELD(gpu_health, index, U32),
    FIELD(gpu_health, known, U32),
    FIELD(gpu_health, clock_mhz, U32),
    FIELD(gpu_health, max_clock_mhz, U32),
    FIELD(gpu_health, throttles, U32),
    FIELD(gpu_health, busy_percent, U32),
    FIELD(gpu_health, power_w, U32),
    FIELD(gpu_health, power_limit_w, U32),
    FIELD(gpu_health, temperature_c, U32),
    FIELD(gpu_health, pcie_generation, U32),
    FIELD(gpu_health, max_pcie_generation, U32),
    FIELD(gpu_health, pcie_width, U32),
    FIELD(gpu_health, max_pcie_width, U32),
    FIELD(gpu_health, pids, STRING),
    FIELD(gpu_health, uncorrected_errors, U64),
    FIELD(gpu_health, link_errors, U64),
    FIELD(gpu_health, faults, U32),
    FIELD(gpu_health, xid, U32),
};

#define SCHEMA(kind) \
    {.name = #kind, .fields = kind##_fields, .field_count = ARRAY_LENGTH(kind##_fields), \
     .record_bytes = offsetof(struct record, kind) + sizeof(struct kind##_record)}

static const struct record_schema schemas[RECORD_KIND_LIMIT] = {
    [RECORD_START] = SCHEMA(start),
    [RECORD_STOP] = SCHEMA(stop),
    [RECORD_TICK] = SCHEMA(tick),
    [RECORD_LOSS] = SCHEMA(loss),
    [RECORD_NOTICE] = SCHEMA(notice),
    [RECORD_THREAD] = SCHEMA(thread),
    [RECORD_CYCLE] = SCHEMA(cycle),
    [RECORD_SYSCALL] = SCHEMA(syscall),
    [RECORD_SYSCALL_SUM] = SCHEMA(syscall_sum),
    [RECORD_MARK] = SCHEMA(mark),
    [RECORD_GPU_STATUS] = SCHEMA(gpu_status),
    [RECORD_GPU_DEVICE] = SCHEMA(gpu_device),
    [RECORD_GPU_CALL] = SCHEMA(gpu_call),
    [RECORD_GPU_OP] = SCHEMA(gpu_op),
    [RECORD_STACK] = SCHEMA(stack),
    [RECORD_MODULE] = SCHEMA(module),
    [RECORD_PROCESS] = SCHEMA(process),
    [RECORD_MEMORY] = SCHEMA(memory),
    [RECORD_GPU_MEMORY] = SCHEMA(gpu_memory),
    [RECORD_RANK] = SCHEMA(rank),
    [RECORD_HOST_OP] = SCHEMA(host_op),
    [RECORD_GPU_PENDING] = SCHEMA(gpu_pending),
    [RECORD_COLLECTIVE] = SCHEMA(collective),
    [RECORD_GPU_HEALTH] = SCHEMA(gpu_health),
    [RECORD_DETAIL] = SCHEMA(detail),
    [RECORD_STEP_TIMES] = SCHEMA(step_times),
};
/* clang-format on */

const struct record_schema *record_schema(uint64_t kind)
{
    return kind < RECORD_KIND_LIMIT && schemas[kind].name ? &schemas[kind] : NULL;
}
