// SPDX-License-Identifier: BSD-2-Clause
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

enum setting_type {
    TYPE_TEXT,
    TYPE_GROUP, /* may be empty */
    TYPE_ADDRESS,
    TYPE_SWITCH,
    TYPE_COUNT,
    TYPE_DURATION,
    TYPE_SIZE,
    TYPE_FACTOR,
    TYPE_PERCENT,
};

#define AT(member)                                                                                 \
    offsetof(struct daemon_settings, member), sizeof(((struct daemon_settings *)0)->member)

static const struct setting {
    const char *section;
    const char *key;
    enum setting_type type;
    size_t offset;
    size_t size_bytes;
    uint64_t least;
    uint64_t most;
    const char *wanted; /* in words */
} known[] = {
    {"daemon", "socket", TYPE_TEXT, AT(control.socket)},
    {"daemon", "group", TYPE_GROUP, AT(control.group)},
    {"daemon", "state_dir", TYPE_TEXT, AT(storage.directory)},
    {"daemon", "metrics", TYPE_ADDRESS, AT(metrics_address)},
    {"daemon", "grpc", TYPE_ADDRESS, AT(remote.address)},
    {"daemon", "user", TYPE_TEXT, AT(user)},
    {"daemon", "hide_names", TYPE_SWITCH, AT(hides_names), .wanted = "yes or no"},
    {"policy", "look", TYPE_DURATION, AT(policy.capture_ns), SECOND, 5 * MINUTE, "from 1s to 5m"},
    {"policy", "every", TYPE_DURATION, AT(policy.period_ns), 0, 30 * DAY,
     "a time such as 10m, or 0"},
    {"policy", "first_steps", TYPE_COUNT, AT(policy.first_steps), 0, UINT32_MAX,
     "a number of steps, or 0"},
    {"policy", "slow_factor", TYPE_FACTOR, AT(policy.slow_factor),
     .wanted = "a number above 1, or 0"},
    {"policy", "hang", TYPE_DURATION, AT(policy.hang_ns), 0, DAY, "a time such as 5s, or 0"},
    {"policy", "cooldown", TYPE_DURATION, AT(policy.cooldown_ns), 0, DAY,
     "a time such as 2m, or 0"},
    {"policy", "budget", TYPE_PERCENT, AT(policy.budget), .wanted = "a percentage such as 0.5%"},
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
        .storage = {DEFAULT_STATE_DIRECTORY, .history_ns = 5 * MINUTE,
                    .history_bytes = 256 * MEBIBYTE, .runs_ns = 7 * DAY,
                    .runs_bytes = 2048 * MEBIBYTE},
    };
}

static const struct setting *find_setting(const char *section, const char *key)
{
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
        if (strcasecmp(known[i].section, section) == 0 && strcasecmp(known[i].key, key) == 0)
            return &known[i];
    return NULL;
}

static struct error *unknown_setting(const char *section, const char *key)
{
    AUTO_FREE char *keys = NULL, *sections = NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
        if (strcasecmp(known[i].section, section) == 0)
            text_append(&keys, ", ", known[i].key);
        if (!i || strcmp(known[i].section, known[i - 1].section) != 0)
            text_append(&sections, ", ", known[i].section);
    }
    if (keys)
        return error_new("[%s] has no setting \"%s\" (it has %s)", section, key, keys);
    if (!*section)
        return error_new("\"%s\" is in no section (begin one of %s, as in [daemon])", key,
                         sections);
    return error_new("there is no section [%s] (there are %s)", section, sections);
}

static bool parse_whole(const struct setting *setting, const char *text, uint64_t *number)
{
    bool is_number = setting->type == TYPE_COUNT || strcmp(text, "0") == 0
                         ? parse_unsigned(text, number)
                     : setting->type == TYPE_SIZE ? parse_size(text, number)
                                                  : parse_duration(text, number);

    /* 2000 may have been meant as megabytes, and as bytes it would delete every run. */
    if (setting->type == TYPE_SIZE && !strpbrk(text, "bBkKmMgGtT") && *number < MEBIBYTE)
        return false;
    return is_number && *number >= setting->least && *number <= setting->most;
}

static bool parse_fraction(const struct setting *setting, const char *text, double *number)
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
            *is_on = i % 2;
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
        return parse_fraction(setting, text, member);
    return parse_whole(setting, text, member);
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
    return error_new("%s must be %s, not \"%s\"", key, setting->wanted, value);
}

struct reading {
    FILE *file;
    int line;
    int set_on_line[ARRAY_LENGTH(known)];
    struct daemon_settings settings;
    struct error *error;
};

/* inih would split a long line, end one at a NUL, and take an indented one for a continuation. */
static char *read_line(char *line, int size, void *context)
{
    struct reading *reading = context;
    int length = 0, next;

    if (reading->error)
        return NULL;
    if (++reading->line > MAX_LINES)
        reading->error = error_new("the file is too long to be the daemon's settings");
    while (!reading->error && (next = getc(reading->file)) != '\n') {
        if (next == EOF && ferror(reading->file))
            reading->error = error_system(errno, "cannot read it");
        else if (next == EOF && !length)
            return NULL;
        else if (next == EOF)
            break;
        else if (!next)
            reading->error = error_new("this is not text (save the file as UTF-8)");
        else if (length == size - 1)
            reading->error = error_new("the line is longer than %d bytes", size - 1);
        else if (length ? *line != '#' && *line != ';' : !isspace(next))
            line[length++] = (char)next;
    }
    line[length] = '\0';
    return reading->error ? NULL : line;
}

/* inih ends a value only at " ;", and keeps its quotes. */
static char *clean_value(const char *value)
{
    const char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    const char *end = quote ? quote + 1 : value;

    while (*end && (*end != '#' || (end > value && !isblank((unsigned char)end[-1]))))
        end++;
    while (end > value && isblank((unsigned char)end[-1]))
        end--;
    bool is_quoted = quote && end == quote + 1;

    return format_string("%.*s", (int)(end - value) - 2 * is_quoted, value + is_quoted);
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
    struct reading *reading = context;
    const struct setting *setting = find_setting(section, key);
    int *earlier = setting ? &reading->set_on_line[setting - known] : &(int){0};
    AUTO_FREE char *clean = clean_value(value ?: "");

    reading->error = *earlier ? error_new("%s is set on line %d already", key, *earlier)
                              : settings_set(&reading->settings, section, key, clean);
    *earlier = reading->line;
    return true;
}

struct error *settings_read(FILE *file, const char *name, struct daemon_settings *settings)
{
    struct reading reading = {file, .settings = *settings};
    int garbled_line = ini_parse_stream(read_line, &reading, take_setting, &reading);

    if (garbled_line) {
        error_destroy(reading.error);
        return error_new("%s:%d: expected [SECTION] or NAME = VALUE", name, garbled_line);
    }
    if (!reading.error)
        *settings = reading.settings;
    return error_context(reading.error, "%s:%d", name, reading.line);
}
