// SPDX-License-Identifier: BSD-2-Clause
/* The file itself: the page's sources, with the text report and the data set into them. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Text that is being written to memory. */
struct memory_file {
    FILE *out;
    char *text;
    size_t size;
};

void memory_file_open(struct memory_file *file);

/* Closes it. `text` lasts until the deinit. */
const char *memory_file_text(struct memory_file *file);
void memory_file_deinit(struct memory_file *file);
#define AUTO_MEMORY_FILE CLEANUP(memory_file_deinit)

/*
 * Takes the value, and returns a new string: an element that holds it, deflated and in base64. So
 * nothing of the job's text meets the browser's parser of HTML.
 */
char *html_block(const char *kind, json_t *value);

void html_write_document(const char *transcript, const char *blocks, FILE *out);
