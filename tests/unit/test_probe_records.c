// SPDX-License-Identifier: BSD-2-Clause
/* Tests the conversion of the probes' events into records. */
#include "unit.h"

#include <sys/mman.h>

#include "collect/kernel/probe_records.h"

#define NO_SUCH_PID INT32_MAX

static void add(struct probe_records *records, uint32_t pid, enum thread_event kind,
                uint64_t time_ns)
{
    struct thread_probe_event event = {
        .header = {.time_ns = time_ns, .tid = pid, .kind = EVENT_THREAD},
        .resident.now = 1,
        .pid = pid,
        .event = kind,
    };

    probe_records_add(records, &event, sizeof(event));
}

/* Rings are drained one after another, so an exit on one CPU can come before a fork on another. */
static void a_process_whose_exit_came_before_its_fork_is_forgotten(void **state)
{
    AUTO_CLOSE int fd = memfd_create("capture", 0);
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);
    struct rank_source *ranks =
        rank_source_create(&(struct scope_request){.kind = SCOPE_HOST}, 0, 0, writer);
    struct address_spaces spaces;
    uint32_t living = (uint32_t)getpid();

    address_spaces_init(&spaces, writer);
    struct probe_records *records =
        probe_records_create(writer, NULL, &spaces, ranks, SCOPE_HOST, ROLE_MONITOR);

    add(records, NO_SUCH_PID, THREAD_EXIT, 30);
    add(records, NO_SUCH_PID, THREAD_FORK, 10);
    add(records, NO_SUCH_PID, THREAD_EXEC, 20);
    add(records, living, THREAD_FORK, 10);
    probe_records_forget_gone(records);
    assert_false(probe_records_has_process(records, NO_SUCH_PID));
    assert_true(probe_records_has_process(records, living));
    probe_records_destroy(records);
    address_spaces_deinit(&spaces);
    rank_source_destroy(ranks);
}

RUN_TESTS(cmocka_unit_test(a_process_whose_exit_came_before_its_fork_is_forgotten))
