// SPDX-License-Identifier: BSD-2-Clause
/* Tests the parser of the daemon's settings file. */
#include "unit.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "daemon/core/settings.h"

static struct error *read_text(const char *text, size_t size, struct daemon_settings *settings)
{
    AUTO_FCLOSE FILE *file = fmemopen((void *)text, size, "r");

    *settings = settings_default();
    return settings_read(file, "d.ini", settings);
}

static void assert_default(const struct daemon_settings *settings)
{
    struct daemon_settings defaults = settings_default();

    assert_memory_equal(settings, &defaults, sizeof(defaults));
}

static void the_shipped_file_shows_the_defaults(void **state)
{
    AUTO_FCLOSE FILE *file = fopen("userspace/deploy/daemon.ini", "re");
    struct daemon_settings settings;
    char text[4096] = {0};

    assert_non_null(file);
    size_t size = fread(text, 1, sizeof(text) - 1, file), shown = 0;

    for (char *at = text; (at = strstr(at, "\n#")); at++) {
        if (islower(at[2])) {
            at[1] = ' ';
            shown++;
        }
    }
    assert_true(shown > 20);
    assert_null(read_text(text, size, &settings));
    assert_default(&settings);
}

static void editors_formatting_changes_nothing(void **state)
{
    static const char text[] = "\xef\xbb\xbf[policy]\r\n  look = 3s ; brief\r\n\tevery: 0\r\n"
                               "; no more\r\n\r\n[runs]\r\nmax_age=2d";
    struct daemon_settings settings;

    assert_null(read_text(text, sizeof(text) - 1, &settings));
    assert_int_equal(settings.policy.capture_ns, 3 * SECOND);
    assert_int_equal(settings.policy.period_ns, 0);
    assert_int_equal(settings.storage.runs_ns, SECOND * 2 * 86400);
}

static void comments_quotes_and_capitals_change_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"[daemon]\nstate_dir = /data/big # the big disk", "/data/big"},
        {"[Daemon] # ours\nSTATE_DIR = \"/data/big\"", "/data/big"},
        {"[daemon]\nstate_dir = '/data/big'\t# it's \"big\"", "/data/big"},
        {"[daemon]\nstate_dir = \"/data/disk #2\" # the second", "/data/disk #2"},
        {"[daemon]\nstate_dir = /data/c#", "/data/c#"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct daemon_settings settings;

        assert_null(read_text(cases[i][0], strlen(cases[i][0]), &settings));
        assert_string_equal(settings.storage.directory, cases[i][1]);
    }
}

static void a_mistake_is_reported_with_its_line_and_changes_nothing(void **state)
{
#define CASE(text, message)                                                                        \
    {                                                                                              \
        "[policy]\nhang = 1s\n" text, sizeof("[policy]\nhang = 1s\n" text) - 1, message            \
    }
    static const struct {
        const char *text;
        size_t size;
        const char *message;
    } cases[] = {
        CASE("look = 10", "d.ini:3: look must be from 1s to 5m, not \"10\""),
        CASE("\nlook = 6m", "d.ini:4: look must be from 1s to 5m"),
        CASE("lok = 1s", "d.ini:3: [policy] has no setting \"lok\" (it has look, every,"),
        CASE("hang = 2s", "d.ini:3: hang is set on line 2 already"),
        CASE("budget = 1", "d.ini:3: budget must be a percentage"),
        CASE("budget = nan%", "d.ini:3: budget must be a percentage"),
        CASE("slow_factor = 0.5", "d.ini:3: slow_factor must be a number above 1"),
        CASE("first_steps = -1", "d.ini:3: first_steps must be a number of steps"),
        CASE("[run]\nmax_age = 1d", "d.ini:4: there is no section [run] (there are daemon,"),
        CASE("[runs\nmax_age = 1d", "d.ini:3: expected [SECTION] or NAME = VALUE"),
        CASE("look", "d.ini:3: expected [SECTION] or NAME = VALUE"),
        CASE("l\0o\0", "d.ini:3: this is not text"),
        CASE("[runs]\nmax_size = 2000", "d.ini:4: max_size must be a size with its unit"),
        CASE("[daemon]\nuser = # none", "d.ini:4: user is empty"),
        CASE("[daemon]\nuser =", "d.ini:4: user is empty"),
        CASE("[daemon]\nhide_names = maybe", "d.ini:4: hide_names must be yes or no"),
        CASE("[daemon]\nmetrics = 70000", "d.ini:4: "),
    };

    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct daemon_settings settings;
        AUTO_ERROR struct error *error = read_text(cases[i].text, cases[i].size, &settings);

        if (!error || strstr(error->message, cases[i].message) != error->message)
            fail_msg("\"%s\", not \"%s\"", error ? error->message : "", cases[i].message);
        assert_default(&settings);
    }
}

RUN_TESTS(cmocka_unit_test(the_shipped_file_shows_the_defaults),
          cmocka_unit_test(editors_formatting_changes_nothing),
          cmocka_unit_test(comments_quotes_and_capitals_change_nothing),
          cmocka_unit_test(a_mistake_is_reported_with_its_line_and_changes_nothing))
