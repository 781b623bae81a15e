// SPDX-License-Identifier: BSD-2-Clause
/* Escapes, measures and wraps text for a terminal. */
#include "export/text/terminal.h"

#include <ctype.h>
#include <langinfo.h>
#include <locale.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "base/text.h"

#define MIN_COLUMNS 60 /* a narrower terminal is treated as WIDEST_COLUMNS wide */

void print_line(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *line = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *safe = text_for_terminal(line);

    fprintf(out, "%s\n", safe);
}

static size_t columns_of(FILE *out)
{
    struct winsize size = {0};

    ioctl(fileno(out), TIOCGWINSZ, &size);
    return size.ws_col >= MIN_COLUMNS && size.ws_col < WIDEST_COLUMNS ? size.ws_col
                                                                      : WIDEST_COLUMNS;
}

/*
 * Counts every character from U+3000 up as two columns. That can overestimate the width, which only
 * makes a line wrap early.
 */
static size_t width_of(const char *text, size_t length)
{
    size_t width = 0;

    for (const uint8_t *at = (const uint8_t *)text; length--; at++) {
        if (*at >= 0xe3)
            width += 2;
        else if ((*at & 0xc0) != 0x80) /* not a UTF-8 continuation byte */
            width++;
    }
    return width;
}

size_t text_columns(const char *text)
{
    return width_of(text, strlen(text));
}

/* A number and its time unit (ns, us, ms or s) count as one word, so that they stay on one line. */
static size_t word_length(const char *text)
{
    size_t length = strcspn(text, " ");

    if (!length || !isdigit((unsigned char)text[length - 1]) || !text[length])
        return length;

    const char *next = text + length + 1;
    bool next_is_time_unit = strspn(next, "nums") == strcspn(next, " ,.;");

    if (next_is_time_unit)
        length += 1 + strcspn(next, " ");
    return length;
}

/* The column for a word that starts a new line: `indent`, or further left if it would not fit. */
static size_t start_column(size_t indent, size_t width, size_t columns)
{
    if (indent + width <= columns)
        return indent;
    return width < columns ? columns - width : 0;
}

static void wrap(FILE *out, const char *lead, const char *text)
{
    AUTO_FREE char *safe = text_for_terminal(text);
    size_t columns = columns_of(out), margin = width_of(lead, strlen(lead)), column = margin;
    size_t indent = margin + strspn(safe, " ");

    /* A stream with no fd is the HTML page's: see print_wrapped. */
    if (fileno(out) < 0) {
        fprintf(out, "%s\t%s\n", lead, safe);
        return;
    }
    /* If no text follows the lead, drop the lead's trailing spaces. */
    size_t lead_length = strlen(lead);

    while (!*safe && lead_length && lead[lead_length - 1] == ' ')
        lead_length--;
    /* If the first word does not fit after a blank lead, move the word left, not to a new line. */
    const char *first_word = safe + strspn(safe, " ");
    bool is_lead_blank = strspn(lead, " ") == lead_length;
    bool is_lead_wide = margin > columns / 4;
    bool skips_lead = is_lead_blank && is_lead_wide &&
                      indent + width_of(first_word, word_length(first_word)) > columns;

    fwrite(lead, 1, skips_lead ? 0 : lead_length, out);
    for (const char *at = safe; *at;) {
        size_t spaces = strspn(at, " "), length = word_length(at + spaces);
        size_t width = width_of(at + spaces, length);

        if ((at > safe || is_lead_wide) && column + spaces + width > columns) {
            column = start_column(indent, width, columns);
            fprintf(out, "%s%*s", skips_lead ? "" : "\n", (int)column, "");
            at += spaces;
            spaces = 0;
        }
        skips_lead = false;
        fwrite(at, 1, spaces + length, out);
        column += spaces + width;
        at += spaces + length;
    }
    fputc('\n', out);
}

void print_wrapped(FILE *out, const char *lead, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    wrap(out, lead, text);
}

void print_sentence(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    if (isatty(fileno(out)))
        wrap(out, "", text);
    else
        print_line(out, "%s", text);
}

static bool is_utf8_terminal(FILE *out)
{
    locale_t locale = isatty(fileno(out)) ? newlocale(LC_CTYPE_MASK, "", (locale_t)0) : (locale_t)0;

    if (!locale)
        return false;
    bool is_utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;

    freelocale(locale);
    return is_utf8;
}

char *draw_bar(FILE *out, double fraction, int cells)
{
    static const char *const blocks[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    char *bar = allocate((size_t)cells + 1, sizeof("█")), *at = bar;
    bool has_blocks = is_utf8_terminal(out);
    int eighths = (int)(fraction * cells * 8);

    for (int cell = 0; cell < cells; cell++, eighths -= 8) {
        if (eighths <= 0)
            at = stpcpy(at, " ");
        else if (has_blocks)
            at = stpcpy(at, blocks[eighths < 8 ? eighths : 8]);
        else
            at = stpcpy(at, eighths >= 4 ? "#" : " ");
    }
    return bar;
}
