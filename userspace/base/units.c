// SPDX-License-Identifier: BSD-2-Clause
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"

#define LONG_DURATION_NS (600 * SECOND)

static const struct {
    const char *name;
    uint64_t length_ns;
} units[] = {
    {"ns", 1},          {"us", MICROSECOND},  {"ms", MILLISECOND},   {"s", SECOND},
    {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
};

/* Returns the position after the digits, or NULL. */
static const char *parse_digits(const char *text, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return errno ? NULL : end;
}

bool parse_unsigned(const char *text, uint64_t *number)
{
    const char *end = parse_digits(text, number);

    return end && !*end;
}

bool parse_signed(const char *text, int64_t *number)
{
    bool is_negative = *text == '-';
    uint64_t magnitude;

    if (!parse_unsigned(text + is_negative, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + is_negative)
        return false;
    *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return true;
}

bool parse_duration(const char *text, uint64_t *duration_ns)
{
    uint64_t whole;
    const char *fraction = parse_digits(text, &whole);

    if (!fraction)
        return false;
    fraction += *fraction == '.';
    const char *unit = fraction + strspn(fraction, "0123456789");

    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        uint64_t place_ns = units[i].length_ns;

        if (strcmp(unit, units[i].name) != 0 || whole >= INT64_MAX / place_ns)
            continue;
        *duration_ns = whole * place_ns;
        for (; fraction < unit; fraction++) {
            place_ns /= 10;
            *duration_ns += (uint64_t)(*fraction - '0') * place_ns;
        }
        return true;
    }
    return false;
}

bool parse_size(const char *text, uint64_t *size_bytes)
{
    static const char prefixes[] = "KMGT";
    const char *rest = parse_digits(text, size_bytes);

    if (!rest)
        return false;
    double fraction = *rest == '.' ? strtod(rest, NULL) : 0;

    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    int shift = prefix ? 10 * (int)(prefix - prefixes + 1) : 0;

    rest += prefix != NULL;
    if ((*rest && strcasecmp(rest, "B") != 0 && (!prefix || strcasecmp(rest, "iB") != 0)) ||
        *size_bytes >= (uint64_t)INT64_MAX >> shift)
        return false;
    *size_bytes = (*size_bytes << shift) + (uint64_t)(fraction * (double)(UINT64_C(1) << shift));
    return true;
}

bool parse_step_numbers(const char *text, struct step_numbers *numbers)
{
    AUTO_FREE char *first = copy_string(text);
    char *last = strchr(first, ':');

    if (!last)
        return false;
    *last++ = '\0';
    *numbers = ALL_STEPS;
    return (*first || *last) && (!*first || parse_signed(first, &numbers->first)) &&
           (!*last || parse_signed(last, &numbers->last)) && numbers->first <= numbers->last;
}

struct short_text format_duration(uint64_t duration_ns)
{
    struct short_text out;
    size_t unit = 0;

    if (duration_ns >= LONG_DURATION_NS) {
        bool is_hours = duration_ns >= 12 * LONG_DURATION_NS;

        snprintf(out.text, sizeof(out.text), "%.*f %s", is_hours,
                 (double)duration_ns / SECOND / (is_hours ? 3600 : 60), is_hours ? "h" : "min");
        return out;
    }
    while (units[unit].length_ns < SECOND && duration_ns >= units[unit + 1].length_ns)
        unit++;
    double value = (double)duration_ns / (double)units[unit].length_ns;
    snprintf(out.text, sizeof(out.text), "%.*f %s", unit && value < 9.95, value, units[unit].name);
    return out;
}

struct short_text format_count(uint64_t count)
{
    struct short_text out = {""};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

struct short_text format_share(uint64_t part, uint64_t whole)
{
    struct short_text out;
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;

    if (part && percent < 0.05)
        return (struct short_text){"<0.1%"};
    snprintf(out.text, sizeof(out.text), "%.*f%%", part && percent < 0.95, percent);
    return out;
}

struct short_text format_size(uint64_t size_bytes)
{
    static const char *const names[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    struct short_text out;
    double size = (double)size_bytes;
    size_t unit = 0;

    for (; size >= 1000 && unit < ARRAY_LENGTH(names) - 1; unit++)
        size /= 1024;
    snprintf(out.text, sizeof(out.text), "%.*f %s", unit && size < 9.95, size, names[unit]);
    return out;
}

struct short_text format_rate(double size_bytes, uint64_t duration_ns)
{
    double gb_per_s = size_bytes / (double)(duration_ns ?: 1);
    double rate = gb_per_s < 1 ? 1000 * gb_per_s : gb_per_s;
    struct short_text out;

    snprintf(out.text, sizeof(out.text), rate < 10 ? "%.1f %cB/s" : "%.0f %cB/s", rate,
             gb_per_s < 1 ? 'M' : 'G');
    return out;
}
