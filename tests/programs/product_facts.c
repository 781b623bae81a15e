// SPDX-License-Identifier: BSD-2-Clause
/*
 * Prints facts that the tests need, from the product's compiled code.
 *
 * product-facts fields         for each field of each record: KIND FIELD string|number
 * product-facts request-bytes  the size of the request that starts a collector
 */
#include <stdio.h>
#include <string.h>

#include "capture/schema.h"
#include "formats/collector_protocol.h"

static void print_fields(void)
{
    for (uint64_t kind = 0; kind < RECORD_KIND_LIMIT; kind++) {
        const struct record_schema *schema = record_schema(kind);

        for (size_t i = 0; schema && i < schema->field_count; i++) {
            const struct field *field = &schema->fields[i];

            printf("%s %s %s\n", schema->name, field->name,
                   field->type == FIELD_STRING ? "string" : "number");
        }
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "fields") == 0) {
        print_fields();
        return 0;
    }
    if (argc == 2 && strcmp(argv[1], "request-bytes") == 0) {
        printf("%zu\n", sizeof(struct collector_request));
        return 0;
    }
    fputs("usage: product-facts fields|request-bytes\n", stderr);
    return 2;
}
