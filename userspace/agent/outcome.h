// SPDX-License-Identifier: BSD-2-Clause
/* What each thread's last start or stop had to say. */
#pragma once

enum outcome_text {
    OUTCOME_ERROR,
    OUTCOME_MESSAGE,
    OUTCOME_CAPTURE,
    OUTCOME_TEXTS,
};

void outcome_set(enum outcome_text which, const char *text);
__attribute__((format(printf, 1, 2))) void outcome_add_message(const char *format, ...);

/* Sets the error, and returns -errnum. */
__attribute__((format(printf, 2, 3))) int outcome_fail(int errnum, const char *format, ...);
