// SPDX-License-Identifier: BSD-2-Clause
/* Prints the checks as text or JSON. */
#include "doctor/doctor.h"

#include <ctype.h>
#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"
#include "doctor/logdir/logdir.h"
#include "export/text/terminal.h"

#define JSON_FORMAT_VERSION 1
#define COLUMNS 80
#define PATHS_SHOWN 5
#define DETAIL_MARGIN "             "

static const struct {
    const char *text;
    const char *json;
} status_words[CHECK_STATUSES] = {
    [CHECK_SKIPPED] = {"not checked", "not_checked"},
    [CHECK_OK] = {"ok", "ok"},
    [CHECK_WARNING] = {"warning", "warning"},
    [CHECK_FAILED] = {"failed", "failed"},
};

enum readiness {
    READINESS_READY,
    READINESS_UNTRIED,
    READINESS_FAILED,
};

static enum readiness readiness_of(const struct checks *checks)
{
    if (checks_count(checks, CHECK_FAILED))
        return READINESS_FAILED;
    vector_for_each (check, &checks->all)
        if (strcmp((*check)->name, "probes") == 0 && (*check)->status != CHECK_SKIPPED)
            return READINESS_READY;
    return READINESS_UNTRIED;
}

static void print_field(FILE *out, const char *lead, const char *text, const char *end)
{
    AUTO_FREE char *shown = isatty(fileno(out)) ? copy_string(text) : text_as_ascii(text);
    size_t first_word = strcspn(shown, " "), lead_length = strlen(lead);

    /*
     * print_wrapped outdents a word that is too long for the line, unless it is the first word.
     * Here the first word is often a long path, so if it does not fit, put `lead` on its own line
     * and reduce the margin.
     */
    if (lead_length + first_word > COLUMNS) {
        while (lead_length && lead[lead_length - 1] == ' ')
            lead_length--;
        if (lead_length)
            print_line(out, "%.*s", (int)lead_length, lead);
        size_t excess_columns = sub_sat(strlen(DETAIL_MARGIN) + first_word, COLUMNS);

        lead = &DETAIL_MARGIN[min_u64(excess_columns, strlen(DETAIL_MARGIN))];
    }
    print_wrapped(out, lead, "%s%s", shown, end);
}

static bool is_same_text(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

/* One remedy often fixes several checks. Its commands are shown only with the first of them. */
static const struct check *first_with_remedy(const struct checks *checks, const struct check *check)
{
    vector_for_each (other, &checks->all)
        if (check->commands && is_same_text((*other)->remedy, check->remedy) &&
            is_same_text((*other)->commands, check->commands))
            return *other;
    return check;
}

static void print_remedy(FILE *out, const struct checks *checks, const struct check *check)
{
    const struct check *first = first_with_remedy(checks, check);
    const char *lead =
        check->status >= CHECK_WARNING ? DETAIL_MARGIN "Fix:  " : DETAIL_MARGIN "Hint: ";
    AUTO_FREE char *commands = copy_string(check->commands);

    if (first != check) {
        print_line(out, "%sas for %s, above", lead, first->name);
        return;
    }
    print_field(out, lead, check->remedy, commands ? ":" : "");
    for (char *rest = commands; rest;)
        print_line(out, DETAIL_MARGIN "  %s", strsep(&rest, "\n"));
}

static void print_check(FILE *out, const struct checks *checks, const struct check *check)
{
    AUTO_FREE char *lead =
        format_string("%-11s  %-14s  ", status_words[check->status].text, check->name);

    print_field(out, lead, check->found, "");
    /*
     * List the tried paths only if the search failed and tried several. A single path is already in
     * the result.
     */
    if (check->status != CHECK_OK && check->tried_paths.count > 1) {
        print_line(out, DETAIL_MARGIN "Tried:");
        vector_for_each (path, &check->tried_paths)
            print_field(out, DETAIL_MARGIN "  ", *path, "");
    }
    for (size_t i = 0; i < min_u64(check->paths.count, PATHS_SHOWN); i++)
        print_field(out, DETAIL_MARGIN "  ", check->paths.items[i], "");
    if (check->paths.count > PATHS_SHOWN)
        print_line(out, DETAIL_MARGIN "  and %zu more", check->paths.count - PATHS_SHOWN);
    if (check->impact)
        print_field(out, DETAIL_MARGIN "Lost: ", check->impact, "");
    if (check->remedy)
        print_remedy(out, checks, check);
}

void doctor_write_text(const struct checks *checks, const struct logdir *logdir, FILE *out)
{
    static const char *const readiness_texts[] = {
        [READINESS_READY] = "Ready to record with probes",
        [READINESS_UNTRIED] = "The probes were not tried",
        [READINESS_FAILED] = "Cannot record with probes",
    };
    size_t warnings = checks_count(checks, CHECK_WARNING);
    const char *group = NULL;
    const char *readiness = readiness_texts[readiness_of(checks)];

    if (is_same_text(checks->source, SOURCE_NAME_SAMPLED))
        readiness = "Ready to sample; the probes cannot load";
    if (logdir)
        readiness = checks_count(checks, CHECK_FAILED) ? "The viewer will show no profile"
                                                       : "Ready to view";
    print_line(out, "%s: %zu failed, %zu warning%s, %zu not checked.", readiness,
               checks_count(checks, CHECK_FAILED), warnings, warnings == 1 ? "" : "s",
               checks_count(checks, CHECK_SKIPPED));
    vector_for_each (check, &checks->all) {
        if ((*check)->group != group)
            fprintf(out, "\n%s\n", (*check)->group);
        group = (*check)->group;
        print_check(out, checks, *check);
    }
    AUTO_FREE char *viewer = logdir ? logdir_viewer_command(logdir) : NULL;

    if (viewer)
        fprintf(out, "\nOpen: %s\n", viewer);
}

static json_t *json_text(const char *bytes)
{
    AUTO_FREE char *valid = bytes ? text_as_utf8(bytes) : NULL;

    return valid ? json_string(valid) : json_null();
}

/*
 * Turns a check's name into its JSON id: "user namespace" becomes user_namespace, and "/proc"
 * becomes proc.
 */
static json_t *identifier(const char *name)
{
    AUTO_FREE char *id = copy_string(name + (*name == '/'));

    for (char *at = id; *at; at++)
        *at = (char)(*at == ' ' ? '_' : tolower((unsigned char)*at));
    return json_string(id);
}

static json_t *describe_check(const struct check *check)
{
    json_t *tried = json_array(), *paths = json_array();

    vector_for_each (path, &check->tried_paths)
        json_array_append_new(tried, json_text(*path));
    vector_for_each (path, &check->paths)
        json_array_append_new(paths, json_text(*path));
    return json_pack("{so ss so so so so so so}", "id", identifier(check->name), "status",
                     status_words[check->status].json, "found", json_text(check->found), "lost",
                     json_text(check->impact), "remedy", json_text(check->remedy), "commands",
                     json_text(check->commands), "tried", tried, "paths", paths);
}

void doctor_write_json(const struct checks *checks, const struct logdir *logdir, FILE *out)
{
    enum readiness readiness = readiness_of(checks);
    json_t *ready = readiness == READINESS_UNTRIED && !logdir
                        ? json_null()
                        : json_boolean(readiness != READINESS_FAILED);
    json_t *list = json_array();

    vector_for_each (check, &checks->all)
        json_array_append_new(list, describe_check(*check));
    json_t *all =
        json_pack("{si so so}", "format", JSON_FORMAT_VERSION, "ready", ready, "checks", list);
    AUTO_FREE char *viewer = logdir ? logdir_viewer_command(logdir) : NULL;

    if (logdir) {
        json_object_set_new(all, "logdir", json_text(logdir->path));
        json_object_set_new(all, "viewer_command", json_text(viewer));
    } else {
        json_object_set_new(all, "source", json_text(checks->source));
    }
    json_dumpf(all, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(all);
}
