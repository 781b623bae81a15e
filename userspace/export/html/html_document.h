// SPDX-License-Identifier: BSD-2-Clause
/* Writes the HTML file: the page's sources, with the text report and the data inserted. */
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

/* Closes the stream and returns its text, which is valid until memory_file_deinit. */
const char *memory_file_text(struct memory_file *file);
void memory_file_deinit(struct memory_file *file);
#define AUTO_MEMORY_FILE CLEANUP(memory_file_deinit)

/*
 * Returns a new string: a <script> element that holds `value`, deflated and in base64. The encoding
 * keeps the job's text away from the browser's HTML parser. The page finds the element by its
 * attribute data-KIND. Takes ownership of `value`.
 */
char *html_block(const char *kind, json_t *value);

/* `transcript` is the text report, and `blocks` the concatenated results of html_block. */
void html_write_document(const char *transcript, const char *blocks, FILE *out);
