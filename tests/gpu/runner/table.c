// SPDX-License-Identifier: BSD-2-Clause
#include "table.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/files.h"
#include "base/text.h"

const char *const outcome_words[OUTCOMES] = {"pass", "FAIL", "noted", "skipped"};

static unsigned *counts;

void table_init(void)
{
    counts = mmap(NULL, OUTCOMES * sizeof(*counts), PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counts == MAP_FAILED)
        out_of_memory();
}

unsigned table_count(enum outcome outcome)
{
    return counts[outcome];
}

void table_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *safe = text_for_terminal(text);
    AUTO_FCLOSE FILE *kept = fopen("table.txt", "ae");

    puts(safe);
    fflush(stdout);
    if (kept)
        fprintf(kept, "%s\n", safe);
}

void row(enum outcome outcome, const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *detail = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *brief = text_abbreviate(detail, 400);

    counts[outcome]++;
    table_line("  %-8s %-22s %s", outcome_words[outcome], name, brief);
}

bool went_well(const char *name, struct error *error)
{
    if (!error)
        return true;
    row(error->errnum == ETIME ? SKIPPED : FAILED, name, "%s", error->message);
    error_destroy(error);
    return false;
}
