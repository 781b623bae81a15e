// SPDX-License-Identifier: BSD-2-Clause
/*
 * Walks the fields of a protobuf file through a window. protobuf-c unpacks only whole messages,
 * and a profile is one message of up to 2 GiB. A failure is kept in the source, and ends every
 * walk.
 */
#pragma once

#include "formats/capture.h"
#include "import/input/source.h"

#define WIRE_WINDOW_BYTES (64 << 10)

struct wire {
    struct source *source;
    int fd;
    uint64_t size_bytes;
    uint64_t window_offset;
    size_t window_bytes;
    uint8_t window[WIRE_WINDOW_BYTES];
    char text[CAPTURE_MAX_STRING_BYTES + 1];
};

/* What is left of a message, as offsets in the file. */
struct message {
    uint64_t at;
    uint64_t end;
};

struct wire_field {
    uint32_t number;
    bool has_body;
    uint64_t value;      /* of a varint, and otherwise 0 */
    struct message body; /* of a string or a message, and otherwise empty */
};

bool wire_next(struct wire *wire, struct message *message, struct wire_field *field);

/* The first bytes of a string. They last until the next call. */
const char *wire_text(struct wire *wire, struct message body);
