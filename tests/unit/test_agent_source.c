// SPDX-License-Identifier: BSD-2-Clause
/* The collector's handling of a real agent, in one process. */
#include "unit.h"

#include <poll.h>
#include <sys/mman.h>

#include "agent/ring/channel.h"
#include "base/os/local_socket.h"
#include "collect/agent/agent_source.h"

#define STALL_MS 1200 /* more than the second by which a message's time may be ahead */

static void send_mark(void)
{
    channel_mark(SOURCE_NVTX, MARK_STEP_BEGIN, 0, 0, NULL);
}

static void stall_at_first_mark(void *context, const struct record *mark)
{
    int *marks = context;

    if (++*marks == 1) {
        poll(NULL, 0, STALL_MS);
        send_mark();
    }
}

static void a_message_sent_while_the_collector_stalls_in_a_drain_is_kept(void **state)
{
    AUTO_CLOSE int fd = memfd_create("capture", 0), listener = -1;
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);
    char name[SOCKET_NAME_BYTES];
    int marks = 0;

    assert_null(socket_listen(name, &listener));
    struct agent_settings settings = {
        .listener_fd = listener,
        .owner = getuid(),
        .on_mark = stall_at_first_mark,
        .context = &marks,
    };

    memset(settings.token, '0', sizeof(settings.token));
    struct agent_source *source = agent_source_create(&settings, writer);
    AUTO_FREE char *address = format_string("%s:%0*d", name, AGENT_TOKEN_BYTES, 0);

    assert_non_null(channel_begin_own(address, false));
    send_mark();
    agent_source_drain(source);
    agent_source_drain(source);
    assert_int_equal(marks, 2);
    channel_end_own();
    agent_source_destroy(source);
}

RUN_TESTS(cmocka_unit_test(a_message_sent_while_the_collector_stalls_in_a_drain_is_kept))
