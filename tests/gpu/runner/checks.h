// SPDX-License-Identifier: BSD-2-Clause
/* Each adds its rows to the table. docs/internals/gpu-checks.md says what they settle. */
#pragma once

/* tracing.c */
void check_start(void);
void check_exit(void);
void check_dormant(void);
void check_join(void);

/* questions.c */
void check_cost(void);
void check_graphs(void);
void check_cupti(void);

/* verdicts.c */
void check_causes(void);

/* frameworks.c */
void check_framework(const char *check);
