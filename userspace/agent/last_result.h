// SPDX-License-Identifier: BSD-2-Clause
/* The texts from each thread's last call of stallplane_start or stallplane_stop. */
#pragma once

enum last_result_text {
    RESULT_ERROR,
    RESULT_MESSAGE,
    RESULT_CAPTURE,
    RESULT_TEXTS,
};

void last_result_set(enum last_result_text which, const char *text);
__attribute__((format(printf, 1, 2))) void last_result_add_message(const char *format, ...);

/* Sets the error, and returns -errnum. */
__attribute__((format(printf, 2, 3))) int last_result_fail(int errnum, const char *format, ...);
