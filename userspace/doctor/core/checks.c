// SPDX-License-Identifier: BSD-2-Clause
/* The list of checks, and the functions that fill one in. */
#include "doctor/core/checks.h"

#include <stdio.h>

#include "base/text.h"

#define FORMAT_ARGUMENTS(format)                                                                   \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        char *text_ = format_string_v(format, arguments_);                                         \
        va_end(arguments_);                                                                        \
        text_;                                                                                     \
    })

static void check_destroy(struct check *check)
{
    vector_for_each (path, &check->tried_paths)
        free(*path);
    vector_deinit(&check->tried_paths);
    vector_for_each (path, &check->paths)
        free(*path);
    vector_deinit(&check->paths);
    free(check->found);
    free(check->impact);
    free(check->remedy);
    free(check->commands);
    free(check);
}

void checks_deinit(struct checks *checks)
{
    vector_for_each (check, &checks->all)
        check_destroy(*check);
    vector_deinit(&checks->all);
}

size_t checks_count(const struct checks *checks, enum check_status status)
{
    size_t count = 0;

    vector_for_each (check, &checks->all)
        if ((*check)->status == status)
            count++;
    return count;
}

struct check *checks_add(struct checks *checks, const char *name)
{
    struct check *check = allocate(1, sizeof(*check));

    *check = (struct check){.group = checks->group, .name = name};
    vector_push(&checks->all, check);
    return check;
}

void check_set_result(struct check *check, enum check_status status, const char *format, ...)
{
    AUTO_FREE char *found = FORMAT_ARGUMENTS(format);

    check->status = status;
    replace_string(&check->found, found);
}

void check_set_from_message(struct check *check, enum check_status status, const char *message)
{
    const char *remedy = ends_with(message, ")") ? strrchr(message, '(') : NULL;

    if (!remedy || remedy == message || remedy[-1] != ' ') {
        check_set_result(check, status, "%s", message);
        return;
    }
    check_set_result(check, status, "%.*s", (int)(remedy - 1 - message), message);
    check_set_remedy(check, "%.*s", (int)strlen(remedy) - 2, remedy + 1);
}

void check_set_impact(struct check *check, const char *what)
{
    replace_string(&check->impact, what);
}

void check_set_remedy(struct check *check, const char *format, ...)
{
    AUTO_FREE char *remedy = FORMAT_ARGUMENTS(format);

    replace_string(&check->remedy, remedy);
}

void check_add_command(struct check *check, const char *format, ...)
{
    AUTO_FREE char *lines = FORMAT_ARGUMENTS(format);

    text_append(&check->commands, "\n", lines);
}

char *text_as_ascii(const char *text)
{
    AUTO_FREE char *safe = text_for_terminal(text);
    char *ascii = allocate(strlen(safe) + 1, strlen("\\xNN")), *out = ascii;

    for (const uint8_t *at = (const uint8_t *)safe; *at; at++)
        out += snprintf(out, sizeof("\\xNN"), *at < 0x80 ? "%c" : "\\x%02x", *at);
    return ascii;
}

char *command_word(const char *text)
{
    AUTO_FREE char *word = text_for_shell(text);
    AUTO_FREE char *ascii = text_as_ascii(word);

    return format_string("%s%s", *word == '\'' && strcmp(word, ascii) != 0 ? "$" : "", ascii);
}
