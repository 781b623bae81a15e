// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rows of the page's timeline. An event is a start, a length and a kind. A kind is all that it
 * shares with others like it: [label, part, facts...], where a fact is [name, lines...], and each
 * text is an index in a list.
 */
#pragma once

#include "export/html/html_data.h"
#include "export/timeline/scene.h"

struct type_words {
    const char *name;
    const char *label;
};

struct html_events {
    const struct summary *summary;
    struct string_pool texts;
    struct string_pool kind_keys;
    json_t *kinds;
    const struct plane *plane;       /* of the latest row */
    VECTOR(struct type_words) types; /* that plane's, by id - 1 */
};

void html_events_deinit(struct html_events *events);

/* `group` is its thread or its device. In a "path", the events' names are keys of parts. */
json_t *html_describe_row(struct html_events *events, const struct row *row, const char *group,
                          const char *kind);

/* Once all the rows have been described. */
json_t *html_describe_texts(const struct html_events *events);
