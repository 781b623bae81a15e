// SPDX-License-Identifier: BSD-2-Clause
/* Tests the escaping, parsing and formatting of text, symbol names and event files. */
#include "unit.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "export/xspace/event_file.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"

static void expect(char *made, const char *wanted)
{
    assert_string_equal(made, wanted);
    free(made);
}

static void invalid_utf8_is_escaped(void **state)
{
    expect(text_as_utf8("caf\xc3\xa9 \xf0\x9f\x98\x80\n"), "caf\xc3\xa9 \xf0\x9f\x98\x80\n");
    expect(text_as_utf8("cut \xe2\x82"), "cut \\xe2\\x82");
    expect(text_as_utf8("\xc0\xaf"), "\\xc0\\xaf");                   /* overlong */
    expect(text_as_utf8("\xed\xa0\x80"), "\\xed\\xa0\\x80");          /* a surrogate */
    expect(text_as_utf8("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80"); /* past U+10FFFF */
}

static void terminals_get_no_control_characters(void **state)
{
    expect(text_for_terminal("a\033[2J\n\x7f\xc2\x9b"), "a\\x1b[2J\\x0a\\x7f\\xc2\\x9b");
    expect(text_for_shell("logs/run-1"), "logs/run-1");
    expect(text_for_shell("my $logs"), "'my $logs'");
    expect(text_for_shell("it's\n"), "$'it\\x27s\\x0a'");
}

static void durations_parse_exactly_or_not_at_all(void **state)
{
    static const char *const wrong[] = {
        "",     "5",     "s",    ".s",  "-1s",  "1sx",        "1e3s", "99999999999h",
        "1h30", "30m1h", "1m1m", "1:5", "1:60", "1:00:00:00", ":30",  "1.2.3s"};
    static const char *const ninety_minutes[] = {
        "1h30m", "1H 30M", "01:30:00", "90:00", "1.5 hours", "90min", " 5400s ", "5400", "5400.0"};
    uint64_t ns;

    assert_true(parse_duration("500ms", &ns) && ns == 500 * MILLISECOND);
    assert_true(parse_duration("1.000000001s", &ns) && ns == SECOND + 1);
    assert_true(parse_duration("2.5m", &ns) && ns == 150 * SECOND);
    assert_true(parse_duration("1.5d", &ns) && ns == 36 * (3600 * SECOND));
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
        assert_false(parse_duration(wrong[i], &ns));
    for (size_t i = 0; i < ARRAY_LENGTH(ninety_minutes); i++)
        assert_true(parse_duration_or_seconds(ninety_minutes[i], &ns) && ns == 5400 * SECOND);
    assert_true(parse_duration(".5s", &ns) && ns == 500 * MILLISECOND);
    assert_false(parse_duration_or_seconds("", &ns));
}

static void sizes_and_step_numbers_parse_whole_or_not_at_all(void **state)
{
    static const char *const wrong_sizes[] = {"",      "M",    "-1M", "1X",
                                              "1 M x", "1Mii", "1iB", "9999999T"};
    static const char *const wrong_steps[] = {"", ":", "-", "5:4", "1:2:3", "a:b", "1 2", "1-2-3"};
    static const char *const ten_to_twenty[] = {"10:20", "10-20", "10,20", " 10 - 20 ", "10, 20"};
    struct step_numbers steps;
    uint64_t size;

    assert_true(parse_size("500M", &size) && size == 500 << 20);
    assert_true(parse_size("1.5gb", &size) && size == 1536 << 20);
    assert_true(parse_size("64KiB", &size) && size == 65536);
    assert_true(parse_size("1Gi", &size) && size == 1 << 30);
    assert_true(parse_size("500 MB", &size) && size == 500 << 20);
    assert_true(parse_size("70000", &size) && size == 70000);
    for (size_t i = 0; i < ARRAY_LENGTH(wrong_sizes); i++)
        assert_false(parse_size(wrong_sizes[i], &size));
    assert_true(parse_step_numbers("-1:20", &steps) && steps.first == -1 && steps.last == 20);
    for (size_t i = 0; i < ARRAY_LENGTH(ten_to_twenty); i++)
        assert_true(parse_step_numbers(ten_to_twenty[i], &steps) && steps.first == 10 &&
                    steps.last == 20);
    assert_true(parse_step_numbers("7", &steps) && steps.first == 7 && steps.last == 7);
    assert_true(parse_step_numbers("7:", &steps) && steps.first == 7 && steps.last == INT64_MAX);
    assert_true(parse_step_numbers(":7", &steps) && steps.first == INT64_MIN && steps.last == 7);
    for (size_t i = 0; i < ARRAY_LENGTH(wrong_steps); i++)
        assert_false(parse_step_numbers(wrong_steps[i], &steps));
}

static void figures_are_formatted_readably(void **state)
{
    assert_string_equal(format_duration(96400000).text, "96 ms");
    assert_string_equal(format_duration(1240000000).text, "1.2 s");
    assert_string_equal(format_duration(1500 * SECOND).text, "25 min");
    assert_string_equal(format_duration(11520 * SECOND).text, "3.2 h");
    assert_string_equal(format_count(1234567).text, "1,234,567");
    assert_string_equal(format_share(73, 100).text, "73%");
    assert_string_equal(format_share(4, 1000).text, "0.4%");
    assert_string_equal(format_share(1, 1000000).text, "<0.1%");
}

static void only_symbols_are_demangled(void **state)
{
    expect(demangle("_ZN5model7forwardIfEEvPT_i"), "void model::forward<float>(float*, int)");
    expect(demangle("f"), "f");
    expect(demangle("_Znonsense"), "_Znonsense");
}

static struct error *load_symbols(const char *listing, struct kallsyms **symbols)
{
    AUTO_FCLOSE FILE *file = tmpfile();
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", fileno(file));

    fputs(listing, file);
    fflush(file);
    return kallsyms_load(path, symbols);
}

static void kernel_addresses_become_names(void **state)
{
    struct kallsyms *symbols = NULL;

    assert_null(
        load_symbols("2000 t fuse_read.isra.0\t[fuse]\n1000 T pipe_read\n1800 D data\n", &symbols));
    assert_null(kallsyms_find(symbols, 0xfff));
    assert_string_equal(kallsyms_find(symbols, 0x1fff), "pipe_read");
    assert_string_equal(kallsyms_find(symbols, 0x2000), "fuse_read");
    assert_null(kallsyms_find(symbols, 0x9000000));
    kallsyms_destroy(symbols);

    AUTO_ERROR struct error *hidden = load_symbols("0000000000000000 T pipe_read\n", &symbols);
    assert_non_null(strstr(hidden->message, "CAP_SYSLOG"));
}

static void event_file_matches_tensorflows(void **state)
{
    static const char wanted[] = "\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22\x09\0\0\0\x40\xfc\x54\xd9\x41"
                                 "\x1a\x0d"
                                 "brain.Event:2\xec\xed\x8f\x9d";
    AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *out = open_memstream(&bytes, &size);

    event_file_put(out, 1700000000);
    fclose(out);
    assert_int_equal(size, sizeof(wanted) - 1);
    assert_memory_equal(bytes, wanted, size);
}

RUN_TESTS(cmocka_unit_test(invalid_utf8_is_escaped),
          cmocka_unit_test(terminals_get_no_control_characters),
          cmocka_unit_test(durations_parse_exactly_or_not_at_all),
          cmocka_unit_test(sizes_and_step_numbers_parse_whole_or_not_at_all),
          cmocka_unit_test(figures_are_formatted_readably),
          cmocka_unit_test(only_symbols_are_demangled),
          cmocka_unit_test(kernel_addresses_become_names),
          cmocka_unit_test(event_file_matches_tensorflows))
