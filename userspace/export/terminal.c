// SPDX-License-Identifier: BSD-2-Clause
#include "export/terminal.h"

#include <langinfo.h>
#include <locale.h>

#include "base/text.h"

void print_line(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *line = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *safe = text_for_terminal(line);

    fprintf(out, "%s\n", safe);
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
        int filled = eighths < 0 ? 0 : eighths > 8 ? 8 : eighths;

        at = stpcpy(at, has_blocks ? blocks[filled] : filled >= 4 ? "#" : " ");
    }
    return bar;
}
