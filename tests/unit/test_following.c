// SPDX-License-Identifier: BSD-2-Clause
/* A capture that is written in the background, and read while it grows. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/vector.h"
#include "capture/reader.h"
#include "capture/writer.h"

#define CHUNKS 60
#define CHUNK_RECORDS 50

struct growth {
    struct capture_writer *writer;
    uint64_t chunks;
    uint64_t max_late_ns;
    uint64_t random;
    VECTOR(int64_t) values;
    size_t values_at_end; /* how many had been delivered when the file stopped growing */
};

static void add_mark(struct capture_writer *writer, uint64_t time_ns, int64_t value)
{
    capture_add(writer, &(struct record){
                            .kind = RECORD_MARK, .time_ns = time_ns, .mark = {.value = value}});
}

static bool grow(void *context)
{
    struct growth *growth = context;

    growth->values_at_end = growth->values.count;
    for (uint64_t i = 0; i < CHUNK_RECORDS; i++) {
        growth->random = growth->random * 6364136223846793005U + 1;
        uint64_t late_ns = (growth->random >> 20) % growth->max_late_ns / MILLISECOND * MILLISECOND;

        add_mark(growth->writer, (100 + growth->chunks) * SECOND - late_ns,
                 (int64_t)(growth->chunks * CHUNK_RECORDS + i));
    }
    assert_int_equal(capture_flush(growth->writer), 0);
    return ++growth->chunks < CHUNKS;
}

static void collect(void *context, const struct record *record)
{
    struct growth *growth = context;

    vector_push(&growth->values, record->mark.value);
}

static struct error *follow(int fd, struct growth *growth, uint64_t late_ns_later)
{
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    growth->writer = capture_writer_create(fd);
    grow(growth);
    assert_null(capture_open_fd(dup(fd), "growing", &reader));
    capture_follow(reader, 1, grow, growth);
    growth->max_late_ns = late_ns_later;
    struct error *error = capture_read(reader, collect, growth);

    capture_writer_destroy(growth->writer);
    return error;
}

static void following_gives_what_a_later_reading_gives(void **state)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        AUTO_CLOSE int fd = memfd_create("capture", 0);
        AUTO_CAPTURE struct capture_reader *reader = NULL;
        struct growth live = {.max_late_ns = 3 * SECOND, .random = seed}, whole = {0};

        assert_null(follow(fd, &live, 3 * SECOND));
        assert_null(capture_open_fd(dup(fd), "whole", &reader));
        assert_null(capture_read(reader, collect, &whole));
        assert_int_equal(live.values.count, CHUNKS * CHUNK_RECORDS);
        assert_memory_equal(live.values.items, whole.values.items,
                            whole.values.count * sizeof(int64_t));
        assert_true(live.values_at_end > live.values.count * 3 / 4);
        vector_deinit(&live.values);
        vector_deinit(&whole.values);
    }
}

static void a_record_that_comes_too_late_fails_the_reading(void **state)
{
    AUTO_CLOSE int fd = memfd_create("capture", 0);
    struct growth live = {.max_late_ns = SECOND, .random = 1};
    AUTO_ERROR struct error *error = follow(fd, &live, 20 * SECOND);

    assert_non_null(error);
    assert_int_equal(error->errnum, ESTALE);
    vector_deinit(&live.values);
}

/* Nothing reads the pipe until every record has been added, so a writer that waited would hang. */
static void a_stalled_file_blocks_nothing_and_loses_nothing(void **state)
{
    AUTO_CLOSE int fd = memfd_create("capture", 0);
    AUTO_CAPTURE struct capture_reader *reader = NULL;
    struct growth whole = {0};
    int data[2], gate[2], status;

    assert_int_equal(pipe(data), 0);
    assert_int_equal(pipe(gate), 0);
    fcntl(data[1], F_SETPIPE_SZ, 4096);
    pid_t copier = fork();

    if (copier == 0) {
        char bytes[4096];

        close(data[1]);
        for (ssize_t size = read(gate[0], bytes, 1); size > 0;) {
            size = read(data[0], bytes, sizeof(bytes));
            write_all(fd, bytes, size > 0 ? (size_t)size : 0);
        }
        _exit(0);
    }
    struct capture_writer *writer = capture_writer_create(data[1]);

    capture_write_in_background(writer, true);
    for (int64_t i = 0; i < 100000; i++) {
        add_mark(writer, (uint64_t)i, i);
        assert_true(i % 1000 != 999 || capture_flush(writer) == 0);
    }
    assert_int_equal(write_all(gate[1], "", 1), 0);
    capture_writer_destroy(writer);
    close(data[1]);
    assert_int_equal(waitpid(copier, &status, 0), copier);
    assert_null(capture_open_fd(dup(fd), "whole", &reader));
    assert_null(capture_read(reader, collect, &whole));
    assert_int_equal(whole.values.count, 100000);
    vector_deinit(&whole.values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(following_gives_what_a_later_reading_gives),
        cmocka_unit_test(a_record_that_comes_too_late_fails_the_reading),
        cmocka_unit_test(a_stalled_file_blocks_nothing_and_loses_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
