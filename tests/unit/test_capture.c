// SPDX-License-Identifier: BSD-2-Clause
/* Writes captures and reads them back: whole, damaged, truncated and limited in size. */
#include "unit.h"

#include <sys/mman.h>

#include "base/files.h"
#include "base/vector.h"
#include "capture/reader.h"
#include "capture/schema.h"
#include "capture/text_form.h"
#include "capture/writer.h"
#include "formats/capture.h"

/* The records of a capture, each in its text form, in order. */
struct line_list {
    VECTOR(char *) lines;
    uint64_t last_ns;
    uint64_t damaged;
};

static char *line_of(const struct record *record)
{
    char *line;
    size_t size;
    FILE *out = open_memstream(&line, &size);

    text_form_print(out, record);
    fclose(out);
    return line;
}

static void collect(void *context, const struct record *record)
{
    struct line_list *line_list = context;

    assert_true(record->time_ns >= line_list->last_ns);
    line_list->last_ns = record->time_ns;
    if (record->kind == RECORD_LOSS && record->loss.counter &&
        strcmp(record->loss.counter, LOSS_DAMAGED_CHUNKS) == 0)
        line_list->damaged = record->loss.count;
    else
        vector_push(&line_list->lines, line_of(record));
}

static void line_list_deinit(struct line_list *line_list)
{
    vector_for_each (line, &line_list->lines)
        free(*line);
    vector_deinit(&line_list->lines);
}
#define AUTO_LINE_LIST CLEANUP(line_list_deinit)

static void read_back(int fd, struct line_list *line_list)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
    AUTO_CAPTURE struct capture_reader *reader = NULL;

    assert_null(capture_open(path, &reader) ?: capture_read(reader, collect, line_list));
}

static void random_record(uint64_t *seed, uint64_t time_ns, struct record *record)
{
    static const char *const texts[] = {NULL, "", "read", "a \"b\"\\\n\xff#c=d",
                                        "/data/shard-0001"};

    memset(record, 0, sizeof(*record));
    record->kind = 1 + draw_below(seed, RECORD_KIND_LIMIT - 1);
    record->time_ns = time_ns;
    const struct record_schema *schema = record_schema(record->kind);

    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        if (field->type == FIELD_STRING)
            field_set_string(record, field, texts[draw_below(seed, ARRAY_LENGTH(texts))]);
        else if (draw_below(seed, 3))
            field_set_number(record, field,
                             min_u64(draw(seed) >> draw_below(seed, 64), field_limit(field)));
    }
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void assert_same_lines(struct line_list *a, struct line_list *b)
{
    assert_int_equal(a->lines.count, b->lines.count);
    vector_sort(&a->lines, compare_lines);
    vector_sort(&b->lines, compare_lines);
    for (size_t i = 0; i < a->lines.count && i < b->lines.count; i++)
        assert_string_equal(a->lines.items[i], b->lines.items[i]);
}

/* Records come late and out of order, as they do from several rings and from CUPTI. */
static int write_random(size_t count, size_t per_flush, struct line_list *written)
{
    int fd = memfd_create("capture", 0);
    struct capture_writer *writer = capture_writer_create(fd);
    uint64_t seed = count;

    for (size_t i = 1; i <= count; i++) {
        struct record record;

        random_record(&seed, i * 100 + draw_below(&seed, 500000), &record);
        capture_add(writer, &record);
        vector_push(&written->lines, line_of(&record));
        if (i % per_flush == 0 || i == count)
            assert_int_equal(capture_flush(writer), 0);
    }
    capture_writer_destroy(writer);
    return fd;
}

static void every_record_comes_back_in_time_order(void **state)
{
    AUTO_LINE_LIST struct line_list written = {0}, read = {0};
    AUTO_CLOSE int fd = write_random(120000, 70000, &written); /* enough to fill chunks */

    read_back(fd, &read);
    assert_int_equal(read.damaged, 0);
    assert_same_lines(&written, &read);
}

static void the_text_form_loses_nothing(void **state)
{
    AUTO_LINE_LIST struct line_list written = {0}, read = {0};
    AUTO_FCLOSE FILE *text = tmpfile();

    close(write_random(3000, 3000, &written));
    text_form_print_header(text);
    vector_for_each (line, &written.lines)
        fputs(*line, text);
    fflush(text);
    read_back(fileno(text), &read);
    assert_same_lines(&written, &read);
}

static void a_flipped_bit_costs_one_chunk(void **state)
{
    AUTO_LINE_LIST struct line_list written = {0};
    AUTO_CLOSE int fd = write_random(200, 20, &written);
    uint64_t payload = (uint64_t)lseek(fd, 0, SEEK_END) - sizeof(struct capture_header), seed = 2;

    for (int round = 0; round < 300; round++) {
        AUTO_LINE_LIST struct line_list read = {0};
        off_t offset = (off_t)(sizeof(struct capture_header) + draw_below(&seed, payload));
        uint8_t byte;

        assert_int_equal(pread(fd, &byte, 1, offset), 1);
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 1 << round % 8}, 1, offset), 1);
        read_back(fd, &read);
        assert_int_equal(read.lines.count, 180);
        assert_int_equal(read.damaged, 1);
        assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    }
}

static void a_torn_tail_costs_one_chunk(void **state)
{
    AUTO_LINE_LIST struct line_list written = {0};
    AUTO_CLOSE int fd = write_random(200, 20, &written);
    off_t size = lseek(fd, 0, SEEK_END);

    for (off_t cut = 1; cut < 200; cut += 7) {
        AUTO_LINE_LIST struct line_list read = {0};

        assert_int_equal(ftruncate(fd, size - cut), 0);
        read_back(fd, &read);
        assert_int_equal(read.lines.count, 180);
        assert_int_equal(read.damaged, 1);
    }
}

static void long_strings_are_cut_and_fit(void **state)
{
    AUTO_CLOSE int fd = memfd_create("capture", 0);
    struct capture_writer *writer = capture_writer_create(fd);
    AUTO_LINE_LIST struct line_list read = {0};

    for (int i = 0; i < 300; i++)
        capture_notice(writer, "%d%20000s", i, "");
    assert_int_equal(capture_flush(writer), 0);
    capture_writer_destroy(writer);
    read_back(fd, &read);
    assert_int_equal(read.lines.count, 300);
    assert_non_null(strstr(read.lines.items[0], " ...\""));
}

static void a_size_limit_is_kept_nearly_used_and_its_drops_counted(void **state)
{
    for (uint64_t seed = 1, round = 0; round < 8; round++) {
        uint64_t limit = CAPTURE_MIN_LIMIT_BYTES + draw_below(&seed, 400000), added = 0;
        AUTO_CLOSE int fd = memfd_create("capture", 0);
        CLEANUP(capture_writer_destroy_indirect)
        struct capture_writer *writer = capture_writer_create(fd);
        AUTO_LINE_LIST struct line_list read = {0};
        struct record record;

        capture_limit_size(writer, limit);
        for (int after_full = 0; after_full < 5000;) {
            do
                random_record(&seed, added, &record);
            while (record.kind <= RECORD_NOTICE);
            capture_add(writer, &record);
            added++;
            if (capture_is_full(writer))
                after_full++;
        }
        capture_report_overflow(writer);
        assert_int_equal(capture_flush(writer), 0);
        assert_in_range(lseek(fd, 0, SEEK_END), limit * 3 / 4, limit);

        read_back(fd, &read);
        AUTO_FREE char *loss = format_string("count=%zu\n", (size_t)added - (read.lines.count - 2));
        assert_true(read.lines.count >= 2 && strstr(read.lines.items[read.lines.count - 2], loss));
    }
}

RUN_TESTS(cmocka_unit_test(a_size_limit_is_kept_nearly_used_and_its_drops_counted),
          cmocka_unit_test(every_record_comes_back_in_time_order),
          cmocka_unit_test(the_text_form_loses_nothing),
          cmocka_unit_test(a_flipped_bit_costs_one_chunk),
          cmocka_unit_test(a_torn_tail_costs_one_chunk),
          cmocka_unit_test(long_strings_are_cut_and_fit))
