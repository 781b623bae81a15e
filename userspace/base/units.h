// SPDX-License-Identifier: BSD-2-Clause
/* Parses and formats numbers, sizes and durations in the forms that people use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each parser returns false unless the whole text is valid. */
bool parse_unsigned(const char *text, uint64_t *number);
bool parse_signed(const char *text, int64_t *number);
bool parse_duration(const char *text, uint64_t *duration_ns); /* 500ms, 1.5s, 1h30m, 01:30:00 */
bool parse_duration_or_seconds(const char *text, uint64_t *duration_ns); /* or 90, in seconds */
bool parse_size(const char *text, uint64_t *size_bytes); /* 500M, 2Gi, in powers of 1,024 */

/* An inclusive range of step numbers. */
struct step_numbers {
    int64_t first;
    int64_t last;
};

#define ALL_STEPS ((struct step_numbers){.first = INT64_MIN, .last = INT64_MAX})

/* Accepts 10:20, 10-20, 10:, :20 and 10. */
bool parse_step_numbers(const char *text, struct step_numbers *numbers);

/* A string that is returned by value, so that `format_count(n).text` can be an argument. */
struct short_text {
    char text[32];
};

struct short_text format_duration(uint64_t duration_ns);                /* 96 ms, 1.2 s */
struct short_text format_count(uint64_t count);                         /* 8,772 */
struct short_text format_share(uint64_t part, uint64_t whole);          /* 73%, 0.4% */
struct short_text format_rate(double size_bytes, uint64_t duration_ns); /* 41 GB/s */
struct short_text format_size(uint64_t size_bytes);                     /* 310 MiB */
