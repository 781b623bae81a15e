// SPDX-License-Identifier: BSD-2-Clause
/*
 * Replaces private names as records are read, so that neither the analysis nor any output sees
 * them. docs/reference/report.md says what is replaced and what is kept.
 */
#pragma once

#include "capture/reader.h"

struct redaction;

struct redaction *redaction_create(void);
void redaction_destroy(struct redaction *redaction);
DEFINE_GUARD(struct redaction *, redaction_destroy)

/* Redacts all later reads from `reader`. Readers with the same `redaction` share pseudonyms. */
void redaction_apply(struct redaction *redaction, struct capture_reader *reader);

/* Redacts a stallplane message that did not come from a record. Returns a new string. */
char *redact_message(struct redaction *redaction, const char *message);
