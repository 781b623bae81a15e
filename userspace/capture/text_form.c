// SPDX-License-Identifier: BSD-2-Clause
/* Prints records as text, and parses that text back into a capture. */
#include "capture/text_form.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "capture/schema.h"
#include "capture/writer.h"
#include "formats/capture.h"

#define BLANKS " \t\r\n"
#define MAX_LINE_BYTES (1 << 20) /* four times the longest line that we print */

void text_form_print_header(FILE *out)
{
    fprintf(out, CAPTURE_TEXT_MAGIC " %d\n", CAPTURE_VERSION);
}

static void print_quoted(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            fprintf(out, "\\x%02x", *at);
        else
            fputc(*at, out);
    }
    fputc('"', out);
}

static const char *word_for(const struct field *field, uint64_t number)
{
    for (size_t i = 0; field->words && field->words[i]; i++)
        if (i == number)
            return field->words[i];
    return NULL;
}

static void print_field(FILE *out, const struct record *record, const struct field *field)
{
    if (field->type == FIELD_STRING) {
        if (field_string(record, field)) {
            fprintf(out, " %s=", field->name);
            print_quoted(out, field_string(record, field));
        }
        return;
    }
    uint64_t number = field_number(record, field);
    const char *word = word_for(field, number);
    /*
     * A zero is not printed, unless it is an enumeration's value with a name other than "unknown"
     * or "command". Omitting "command" keeps the text the same for captures that predate the
     * `scope` field.
     */
    if (word && (number || !is_listed(" unknown command ", word)))
        fprintf(out, " %s=%s", field->name, word);
    else if (number && field->type == FIELD_I64)
        fprintf(out, " %s=%" PRId64, field->name, (int64_t)number);
    else if (number)
        fprintf(out, " %s=%" PRIu64, field->name, number);
}

void text_form_print(FILE *out, const struct record *record)
{
    const struct record_schema *schema = record_schema(record->kind);

    fprintf(out, "%" PRIu64 " %s", record->time_ns, schema->name);
    for (size_t i = 0; i < schema->field_count; i++)
        print_field(out, record, &schema->fields[i]);
    fputc('\n', out);
}

/* Splits off the next word in place, undoing quotes and escapes. `*word` is NULL at the end. */
static struct error *next_word(char **line, char **word)
{
    char *at = *line + strspn(*line, BLANKS), *out = at;
    bool is_quoted = false;

    *word = *at && *at != '#' ? at : NULL;
    if (!*word)
        return NULL;
    for (; *at && (is_quoted || !strchr(BLANKS, *at)); at++) {
        if (*at == '"') {
            is_quoted = !is_quoted;
        } else if (*at != '\\') {
            *out++ = *at;
        } else if (at[1] == 'x' && isxdigit((unsigned char)at[2]) &&
                   isxdigit((unsigned char)at[3])) {
            *out++ = (char)strtoul((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += 3;
        } else {
            return error_new("a backslash must be followed by x and two hexadecimal digits");
        }
    }
    if (is_quoted)
        return error_new("a quote is not closed");
    *line = *at ? at + 1 : at;
    *out = '\0';
    return NULL;
}

static bool parse_number(const struct field *field, const char *text, uint64_t *number)
{
    for (*number = 0; field->words && field->words[*number]; ++*number)
        if (strcmp(text, field->words[*number]) == 0)
            return true;
    if (field->type == FIELD_I64)
        return parse_signed(text, (int64_t *)number);
    bool is_number =
        parse_unsigned(text, number) || (field->type == FIELD_TIME && parse_duration(text, number));

    return is_number && *number <= field_limit(field);
}

static struct error *parse_field(char *word, struct record *record)
{
    const struct record_schema *schema = record_schema(record->kind);
    char *value = strchr(word, '=');
    uint64_t number;

    if (!value)
        return error_new("expected field=value, not '%s'", word);
    *value++ = '\0';
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        if (strcmp(field->name, word) != 0)
            continue;
        if (field->type == FIELD_STRING)
            field_set_string(record, field, value);
        else if (parse_number(field, value, &number))
            field_set_number(record, field, number);
        else
            return error_new("'%s' is not a value of %s", value, word);
        return NULL;
    }
    return error_new("a %s record has no field '%s'", schema->name, word);
}

static struct error *parse_fields(char *line, struct record *record)
{
    for (;;) {
        char *word;
        struct error *error = next_word(&line, &word);

        if (error || !word)
            return error;
        error = parse_field(word, record);
        if (error)
            return error;
    }
}

static struct error *parse_kind(const char *word, struct record *record)
{
    for (unsigned kind = 0; word && kind < RECORD_KIND_LIMIT; kind++) {
        if (record_schema(kind) && strcmp(record_schema(kind)->name, word) == 0) {
            record->kind = kind;
            return NULL;
        }
    }
    return error_new("'%s' is not a kind of record", word ?: "");
}

static struct error *compile_line(char *line, struct capture_writer *writer)
{
    static const struct field time_field = {.type = FIELD_TIME};
    struct record record;
    char *word;
    struct error *error = next_word(&line, &word);

    if (error || !word)
        return error;
    memset(&record, 0, sizeof(record));
    if (!parse_number(&time_field, word, &record.time_ns))
        return error_new("'%s' is not a time", word);
    error = next_word(&line, &word);
    if (error)
        return error;
    error = parse_kind(word, &record);
    if (error)
        return error;
    error = parse_fields(line, &record);
    if (error)
        return error;
    capture_add(writer, &record);
    return NULL;
}

static struct error *check_first_line(char *line)
{
    char *rest = strstr(line, CAPTURE_TEXT_MAGIC), *word = NULL;
    uint64_t version;

    if (rest)
        word = strtok_r(rest + strlen(CAPTURE_TEXT_MAGIC), BLANKS, &rest);
    if (!word || !parse_unsigned(word, &version) || !version)
        return error_new("expected '" CAPTURE_TEXT_MAGIC " %d'", CAPTURE_VERSION);
    if (version > CAPTURE_VERSION)
        return error_new("the capture has format %" PRIu64 ", but stallplane " STALLPLANE_VERSION
                         " reads format %d (use a newer stallplane)",
                         version, CAPTURE_VERSION);
    return NULL;
}

/*
 * Returns false at the end of the file. A line may contain NULs, so strlen cannot show that the
 * buffer filled. Instead, check whether fgets overwrote a sentinel in the last byte.
 */
static bool read_line(FILE *text, char line[MAX_LINE_BYTES + 1], bool *fits)
{
    line[MAX_LINE_BYTES] = '\n';
    bool has_line = fgets(line, MAX_LINE_BYTES + 1, text);

    *fits = line[MAX_LINE_BYTES] || line[MAX_LINE_BYTES - 1] == '\n';
    return has_line;
}

struct error *text_form_compile(FILE *text, int fd)
{
    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);
    AUTO_FREE char *line = reallocate(NULL, MAX_LINE_BYTES + 1, 1);
    bool fits;

    for (size_t number = 1; read_line(text, line, &fits); number++) {
        struct error *error;

        if (!fits)
            error = error_new("it is longer than 1 MiB, which is too long for a record");
        else if (number == 1)
            error = check_first_line(line);
        else
            error = compile_line(line, writer);

        if (error)
            return error_context(error, "line %zu", number);
    }
    int errnum = ferror(text) ? errno : capture_flush(writer);
    return errnum ? error_system(errnum, "cannot convert it") : NULL;
}
