// SPDX-License-Identifier: BSD-2-Clause
/* Parses and formats numbers, sizes and durations. */
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"

#define DIGITS "0123456789"
#define SHOW_MINUTES_FROM_NS (600 * SECOND)
#define SHOW_HOURS_FROM_NS (7200 * SECOND)

static const struct {
    const char *name;
    uint64_t length_ns;
} units[] = {
    {"ns", 1},
    {"us", MICROSECOND},
    {"ms", MILLISECOND},
    {"s", SECOND},
    {"m", 60 * SECOND},
    {"h", 3600 * SECOND},
    {"d", 86400 * SECOND},
    /* The units from here on may be plural. */
    {"sec", SECOND},
    {"second", SECOND},
    {"min", 60 * SECOND},
    {"minute", 60 * SECOND},
    {"hr", 3600 * SECOND},
    {"hour", 3600 * SECOND},
    {"day", 86400 * SECOND},
};
#define FIRST_LONG_UNIT 7 /* the index of "sec" */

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
    uint64_t max_magnitude = is_negative ? (uint64_t)INT64_MAX + 1 : INT64_MAX;
    uint64_t magnitude;

    if (!parse_unsigned(is_negative ? text + 1 : text, &magnitude) || magnitude > max_magnitude)
        return false;
    *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return true;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Returns the value of the digits after a decimal point. */
static double fraction_of(const char *digits)
{
    double fraction = 0;

    for (size_t i = strspn(digits, DIGITS); i--;)
        fraction = (fraction + (digits[i] - '0')) / 10;
    return fraction;
}

/*
 * Parses a leading decimal, such as 1.5 or .5, and multiplies it by `unit`. Fails if the product
 * could exceed INT64_MAX.
 */
static bool scale_decimal(const char *text, uint64_t unit, uint64_t *value)
{
    uint64_t whole = 0;
    const char *fraction = *text == '.' ? text : parse_digits(text, &whole);

    if (!fraction || whole >= INT64_MAX / unit ||
        (*text == '.' && !isdigit((unsigned char)text[1])))
        return false;
    *value = whole * unit;
    if (*fraction == '.')
        *value += (uint64_t)llround(fraction_of(fraction + 1) * (double)unit);
    return true;
}

static const char *skip_decimal(const char *text)
{
    text += strspn(text, DIGITS);
    return *text == '.' ? text + 1 + strspn(text + 1, DIGITS) : text;
}

/* Returns 0 if `word` is not a unit. */
static uint64_t unit_length_ns(const char *word, size_t size)
{
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        size_t name_size = strlen(units[i].name);
        bool is_plural = i >= FIRST_LONG_UNIT && size == name_size + 1 &&
                         tolower((unsigned char)word[name_size]) == 's';

        if ((size == name_size || is_plural) && strncasecmp(word, units[i].name, name_size) == 0)
            return units[i].length_ns;
    }
    return 0;
}

/* Parses H:MM:SS or M:SS, the forms that Slurm uses. */
static bool parse_clock_time(const char *text, uint64_t *duration_ns)
{
    uint64_t seconds, part;
    const char *rest = parse_digits(text, &seconds);

    for (int colons = 0; rest && *rest == ':' && colons < 2 && seconds < UINT32_MAX / 60;
         colons++) {
        const char *end = parse_digits(rest + 1, &part);

        if (end != rest + 3 || part >= 60)
            return false;
        seconds = 60 * seconds + part;
        rest = end;
    }
    *duration_ns = rest ? seconds * SECOND : 0;
    return rest && !*skip_blanks(rest);
}

bool parse_duration(const char *text, uint64_t *duration_ns)
{
    uint64_t sum_ns = 0, last_unit_ns = UINT64_MAX, term_ns;

    text = skip_blanks(text);
    if (strchr(text, ':'))
        return parse_clock_time(text, duration_ns);
    do {
        const char *word = skip_blanks(skip_decimal(text));
        size_t size = 0;

        while (isalpha((unsigned char)word[size]))
            size++;
        uint64_t unit_ns = unit_length_ns(word, size);

        if (!unit_ns || unit_ns >= last_unit_ns || !scale_decimal(text, unit_ns, &term_ns) ||
            term_ns > INT64_MAX - sum_ns)
            return false;
        sum_ns += term_ns;
        last_unit_ns = unit_ns;
        text = skip_blanks(word + size);
    } while (*text);
    *duration_ns = sum_ns;
    return true;
}

bool parse_duration_or_seconds(const char *text, uint64_t *duration_ns)
{
    text = skip_blanks(text);
    return *skip_blanks(skip_decimal(text)) ? parse_duration(text, duration_ns)
                                            : scale_decimal(text, SECOND, duration_ns);
}

bool parse_size(const char *text, uint64_t *size_bytes)
{
    static const char prefixes[] = "KMGT";

    text = skip_blanks(text);
    const char *rest = skip_blanks(skip_decimal(text));
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    int shift = prefix ? 10 * (int)(prefix - prefixes + 1) : 0;

    if (prefix)
        rest++;
    if (prefix && tolower((unsigned char)*rest) == 'i')
        rest++;
    if (tolower((unsigned char)*rest) == 'b')
        rest++;
    return !*skip_blanks(rest) && scale_decimal(text, UINT64_C(1) << shift, size_bytes);
}

/* Parses either end of a range. Empty text is valid, and leaves `number` unchanged. */
static bool parse_range_end(char *text, int64_t *number)
{
    size_t size = strlen(text);

    while (size && isblank((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return !size || parse_signed(skip_blanks(text), number);
}

bool parse_step_numbers(const char *text, struct step_numbers *numbers)
{
    AUTO_FREE char *first = copy_string(skip_blanks(text));
    char *separator = strpbrk(first, ":,");

    if (!separator && *first)
        separator = strchr(first + 1, '-'); /* a leading dash is a minus sign */

    *numbers = ALL_STEPS;
    if (separator)
        *separator = '\0';
    return strpbrk(text, DIGITS) && parse_range_end(first, &numbers->first) &&
           parse_range_end(separator ? separator + 1 : first, &numbers->last) &&
           numbers->first <= numbers->last;
}

struct short_text format_duration(uint64_t duration_ns)
{
    struct short_text out;
    size_t unit = 0;

    if (duration_ns >= SHOW_MINUTES_FROM_NS) {
        double seconds = (double)duration_ns / SECOND;

        if (duration_ns >= SHOW_HOURS_FROM_NS)
            snprintf(out.text, sizeof(out.text), "%.1f h", seconds / 3600);
        else
            snprintf(out.text, sizeof(out.text), "%.0f min", seconds / 60);
        return out;
    }
    while (units[unit].length_ns < SECOND && duration_ns >= units[unit + 1].length_ns)
        unit++;
    double value = (double)duration_ns / (double)units[unit].length_ns;
    int decimals = unit && value < 9.95 ? 1 : 0;

    snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, units[unit].name);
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
    int decimals = part && percent < 0.95 ? 1 : 0;

    snprintf(out.text, sizeof(out.text), "%.*f%%", decimals, percent);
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
    int decimals = unit && size < 9.95 ? 1 : 0;

    snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, size, names[unit]);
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
