// SPDX-License-Identifier: BSD-2-Clause
/* The table of settings, their defaults, and the parser of daemon.ini. */
#include "daemon/core/settings.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/tcp_listener.h"
#include "formats/control_protocol.h"

#define MINUTE (60 * SECOND)
#define DAY (1440 * MINUTE)
#define MEBIBYTE (UINT64_C(1) << 20)
#define MAX_LINES 10000

/* TYPE_ADDRESS and the types before it are stored as text. */
enum setting_type {
    TYPE_TEXT,
    TYPE_GROUP, /* may be empty */
    TYPE_ADDRESS,
    TYPE_SWITCH, /* yes or no */
    TYPE_COUNT,
    TYPE_DURATION,
    TYPE_SIZE,
    TYPE_FACTOR,  /* a double above 1, or 0 */
    TYPE_PERCENT, /* stored as a share: a double up to 1 */
};

/* The offset and the size of a member of struct daemon_settings. */
#define AT(member)                                                                                 \
    offsetof(struct daemon_settings, member), sizeof(((struct daemon_settings *)0)->member)

static const struct setting {
    const char *section;
    const char *key;
    enum setting_type type;
    size_t offset;
    size_t size_bytes;
    uint64_t min; /* the range of a count, a duration in ns, or a size in bytes */
    uint64_t max;
    const char *expected; /* describes the valid values, for an error message */
} all_settings[] = {
    {"daemon", "socket", TYPE_TEXT, AT(control.socket)},
    {"daemon", "group", TYPE_GROUP, AT(control.group)},
    {"daemon", "state_dir", TYPE_TEXT, AT(storage.directory)},
    {"daemon", "metrics", TYPE_ADDRESS, AT(metrics_address)},
    {"daemon", "grpc", TYPE_ADDRESS, AT(remote.address)},
    {"daemon", "user", TYPE_TEXT, AT(user)},
    {"daemon", "hide_names", TYPE_SWITCH, AT(hides_names), .expected = "yes or no"},
    {"policy", "look", TYPE_DURATION, AT(policy.capture_ns), SECOND, 5 * MINUTE, "from 1s to 5m"},
    {"policy", "every", TYPE_DURATION, AT(policy.period_ns), 0, 30 * DAY,
     "a time such as 10m, or 0"},
    {"policy", "first_steps", TYPE_COUNT, AT(policy.first_steps), 0, UINT32_MAX,
     "a number of steps, or 0"},
    {"policy", "slow_factor", TYPE_FACTOR, AT(policy.slow_factor),
     .expected = "a number above 1, or 0"},
    {"policy", "hang", TYPE_DURATION, AT(policy.hang_ns), 0, DAY, "a time such as 5s, or 0"},
    {"policy", "cooldown", TYPE_DURATION, AT(policy.cooldown_ns), 0, DAY,
     "a time such as 2m, or 0"},
    {"policy", "budget", TYPE_PERCENT, AT(policy.budget), .expected = "a percentage such as 0.5%"},
    {"policy", "max_look_size", TYPE_SIZE, AT(policy.max_capture_bytes), MEBIBYTE, INT64_MAX,
     "1M or more"},
    {"history", "max_age", TYPE_DURATION, AT(storage.history_ns), 10 * SECOND, DAY,
     "from 10s to 24h"},
    {"history", "max_size", TYPE_SIZE, AT(storage.history_bytes), MEBIBYTE, INT64_MAX,
     "1M or more"},
    {"runs", "max_age", TYPE_DURATION, AT(storage.runs_ns), SECOND, INT64_MAX, "a time such as 7d"},
    {"runs", "max_size", TYPE_SIZE, AT(storage.runs_bytes), 1, INT64_MAX,
     "a size with its unit, such as 2G"},
    {"users", "max_recordings", TYPE_COUNT, AT(control.max_recordings), 0, 256, "from 0 to 256"},
    {"users", "max_recordings_each", TYPE_COUNT, AT(control.max_recordings_per_user), 1, 256,
     "from 1 to 256"},
    {"grpc", "group", TYPE_GROUP, AT(remote.group)},
    {"grpc", "max_duration", TYPE_DURATION, AT(remote.max_duration_ns), MILLISECOND, 60 * MINUTE,
     "from 1ms to 1h"},
    {"grpc", "max_size", TYPE_SIZE, AT(remote.max_bytes), MEBIBYTE, 1024 * MEBIBYTE,
     "from 1M to 1G"},
    {"grpc", "max_captures", TYPE_COUNT, AT(remote.max_captures), 1, 16, "from 1 to 16"},
};

struct daemon_settings settings_default(void)
{
    return (struct daemon_settings){
        .user = "nobody",
        .control = {.socket = DEFAULT_SOCKET_PATH,
                    .group = DEFAULT_GROUP,
                    .max_recordings = 32,
                    .max_recordings_per_user = 8},
        .remote = {.max_duration_ns = MINUTE, .max_bytes = 64 * MEBIBYTE, .max_captures = 1},
        .policy = policy_default_settings(),
        .storage = {.directory = DEFAULT_STATE_DIRECTORY,
                    .history_ns = 5 * MINUTE,
                    .history_bytes = 256 * MEBIBYTE,
                    .runs_ns = 7 * DAY,
                    .runs_bytes = 2048 * MEBIBYTE},
    };
}

static const struct setting *find_setting(const char *section, const char *key)
{
    for (size_t i = 0; i < ARRAY_LENGTH(all_settings); i++)
        if (strcasecmp(all_settings[i].section, section) == 0 &&
            strcasecmp(all_settings[i].key, key) == 0)
            return &all_settings[i];
    return NULL;
}

static struct error *unknown_setting(const char *section, const char *key)
{
    AUTO_FREE char *keys = NULL, *sections = NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(all_settings); i++) {
        if (strcasecmp(all_settings[i].section, section) == 0)
            text_append(&keys, ", ", all_settings[i].key);
        if (!i || strcmp(all_settings[i].section, all_settings[i - 1].section) != 0)
            text_append(&sections, ", ", all_settings[i].section);
    }
    if (keys)
        return error_new("[%s] has no setting \"%s\" (it has %s)", section, key, keys);
    if (!*section)
        return error_new("\"%s\" is in no section (put it under one of %s, written as in [daemon])",
                         key, sections);
    return error_new("there is no section [%s] (there are %s)", section, sections);
}

static bool parse_integer(const struct setting *setting, const char *text, uint64_t *number)
{
    bool is_number;

    if (setting->type == TYPE_COUNT || strcmp(text, "0") == 0)
        is_number = parse_unsigned(text, number);
    else if (setting->type == TYPE_SIZE)
        is_number = parse_size(text, number);
    else
        is_number = parse_duration(text, number);

    /*
     * Refuse a small size with no unit: "2000" may have been meant as megabytes, and as bytes it
     * would delete every run.
     */
    if (setting->type == TYPE_SIZE && !strpbrk(text, "bBkKmMgGtT") && *number < MEBIBYTE)
        return false;
    return is_number && *number >= setting->min && *number <= setting->max;
}

static bool parse_factor_or_percent(const struct setting *setting, const char *text, double *number)
{
    size_t length = strspn(text, "0123456789.");
    char *end;

    *number = strtod(text, &end);
    if (!length || end != text + length)
        return false;
    if (setting->type == TYPE_FACTOR)
        return !*end && (*number == 0 || (*number > 1 && *number <= UINT32_MAX));
    *number /= 100;
    return strcmp(end, "%") == 0 && *number > 0 && *number <= 1;
}

static bool parse_switch(const char *text, bool *is_on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *is_on = i % 2 == 1;
            return true;
        }
    }
    return false;
}

static bool parse_value(const struct setting *setting, const char *text, void *member)
{
    if (setting->type == TYPE_SWITCH)
        return parse_switch(text, member);
    if (setting->type == TYPE_FACTOR || setting->type == TYPE_PERCENT)
        return parse_factor_or_percent(setting, text, member);
    return parse_integer(setting, text, member);
}

static struct error *set_text(const struct setting *setting, const char *text, char *member)
{
    struct error *error = NULL;

    if (strlen(text) >= setting->size_bytes)
        error = error_new("%s is longer than %zu bytes", setting->key, setting->size_bytes - 1);
    else if (*text && setting->type == TYPE_ADDRESS)
        error = tcp_listener_check_address(text);
    else if (!*text && setting->type == TYPE_TEXT)
        error = error_new("%s is empty (leave it out for the default)", setting->key);
    if (!error)
        snprintf(member, setting->size_bytes, "%s", text);
    return error;
}

struct error *settings_set(struct daemon_settings *settings, const char *section, const char *key,
                           const char *value)
{
    const struct setting *setting = find_setting(section, key);

    if (!setting)
        return unknown_setting(section, key);
    void *member = (char *)settings + setting->offset;

    if (setting->type <= TYPE_ADDRESS)
        return set_text(setting, value, member);
    if (parse_value(setting, value, member))
        return NULL;
    return error_new("%s must be %s, not \"%s\"", key, setting->expected, value);
}

struct parser {
    FILE *file;
    int line;
    int set_on_line[ARRAY_LENGTH(all_settings)]; /* 0 if the file has not set it yet */
    struct daemon_settings settings;
    struct error *error;
};

/*
 * False if the character `next` is indentation or a comment's text. `line` holds the `length` bytes
 * that have been kept so far.
 */
static bool should_keep(const char *line, int length, int next)
{
    if (!length)
        return !isspace(next);
    return *line != '#' && *line != ';';
}

/*
 * Reads a line for inih, without its indentation or a comment's text. inih's own reader would split
 * a long line, end a line at a NUL, and treat an indented line as a continuation.
 */
static char *read_line(char *line, int size, void *context)
{
    struct parser *parser = context;
    int length = 0, next;

    if (parser->error)
        return NULL;
    if (++parser->line > MAX_LINES)
        parser->error = error_new("the file is too long to be the daemon's settings");
    while (!parser->error && (next = getc(parser->file)) != '\n') {
        if (next == EOF && ferror(parser->file))
            parser->error = error_system(errno, "cannot read the file");
        else if (next == EOF && !length)
            return NULL;
        else if (next == EOF)
            break;
        else if (!next)
            parser->error = error_new("this is not text (save the file as UTF-8)");
        else if (length == size - 1)
            parser->error = error_new("the line is longer than %d bytes", size - 1);
        else if (should_keep(line, length, next))
            line[length++] = (char)next;
    }
    line[length] = '\0';
    return parser->error ? NULL : line;
}

static bool begins_comment(const char *value, const char *at)
{
    return *at == '#' && (at == value || isblank((unsigned char)at[-1]));
}

/*
 * Returns a new string without the value's quotes or trailing "# comment". inih removes only a
 * comment that begins with " ;".
 */
static char *clean_value(const char *value)
{
    const char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    const char *end = quote ? quote + 1 : value;

    while (*end && !begins_comment(value, end))
        end++;
    while (end > value && isblank((unsigned char)end[-1]))
        end--;
    if (quote && end == quote + 1) {
        value++;
        end--;
    }
    return format_string("%.*s", (int)(end - value), value);
}

static int on_setting(void *context, const char *section, const char *key, const char *value)
{
    struct parser *parser = context;
    const struct setting *setting = find_setting(section, key);
    int *earlier_line = setting ? &parser->set_on_line[setting - all_settings] : &(int){0};
    AUTO_FREE char *clean = clean_value(value ?: "");

    if (*earlier_line)
        parser->error = error_new("%s is set on line %d already", key, *earlier_line);
    else
        parser->error = settings_set(&parser->settings, section, key, clean);
    *earlier_line = parser->line;
    return true;
}

struct error *settings_read(FILE *file, const char *name, struct daemon_settings *settings)
{
    struct parser parser = {.file = file, .settings = *settings};
    int bad_line = ini_parse_stream(read_line, &parser, on_setting, &parser);

    if (bad_line) {
        error_destroy(parser.error);
        return error_new("%s:%d: expected [SECTION] or NAME = VALUE", name, bad_line);
    }
    if (!parser.error)
        *settings = parser.settings;
    return error_context(parser.error, "%s:%d", name, parser.line);
}
