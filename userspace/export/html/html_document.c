// SPDX-License-Identifier: BSD-2-Clause
/* Assembles the HTML file from the embedded sources and the encoded data. */
#include "export/html/html_document.h"

#include <stdint.h>
#include <zlib.h>

#include "base/embed.h"
#include "base/memory.h"
#include "base/text.h"

#define SOURCE(file) EMBEDDED_FILE("userspace/export/html/page/" file)

EMBED(page_template, SOURCE("page.html"));
EMBED(page_style, SOURCE("page.css"));
/* The scripts are joined into one module, so each must follow the scripts that it depends on. */
/* clang-format off */
EMBED(page_script,
      SOURCE("units.js") SOURCE("dom.js") SOURCE("paints.js") SOURCE("canvas.js") SOURCE("data.js")
      SOURCE("verdict.js") SOURCE("ranks.js") SOURCE("steps.js") SOURCE("lanes.js")
      SOURCE("timeline.js") SOURCE("flames.js") SOURCE("tables.js") SOURCE("memory.js")
      SOURCE("run.js") SOURCE("workers.js") SOURCE("main.js"));
/* clang-format on */

#define BYTES_PER_LINE 300 /* before base64; some mailers break lines of over 998 characters */

void memory_file_open(struct memory_file *file)
{
    *file = (struct memory_file){0};
    file->out = open_memstream(&file->text, &file->size);
    if (!file->out)
        out_of_memory();
}

const char *memory_file_text(struct memory_file *file)
{
    FILE *out = take(file->out);

    if (out && fclose(out) != 0)
        out_of_memory();
    return file->text;
}

void memory_file_deinit(struct memory_file *file)
{
    memory_file_text(file);
    free(take(file->text));
}

static void put_base64(FILE *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;

        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? bytes[at + i] : 0);
        if (at % BYTES_PER_LINE == 0)
            fputc('\n', out);
        for (size_t i = 0; i < 4; i++)
            fputc(at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

char *html_block(const char *kind, json_t *value)
{
    AUTO_FREE char *json = json_dumps(value, JSON_COMPACT);

    json_decref(value);
    if (!json)
        out_of_memory();
    uLongf size = compressBound(strlen(json));
    AUTO_FREE uint8_t *packed = allocate(size, 1);
    AUTO_MEMORY_FILE struct memory_file block;

    memory_file_open(&block);
    if (compress(packed, &size, (const uint8_t *)json, strlen(json)) != Z_OK)
        out_of_memory();
    fprintf(block.out, "<script type=\"application/octet-stream\" data-%s>", kind);
    put_base64(block.out, packed, size);
    fputs("\n</script>\n", block.out);
    return copy_string(memory_file_text(&block));
}

static void put_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

void html_write_document(const char *transcript, const char *blocks, FILE *out)
{
    const struct {
        const char *placeholder;
        const char *text;
    } slots[] = {{"{{style}}", page_style},
                 {"{{transcript}}", transcript},
                 {"{{data}}", blocks},
                 {"{{script}}", page_script}};
    const char *rest = page_template;

    for (size_t i = 0; i < ARRAY_LENGTH(slots); i++) {
        const char *placeholder = strstr(rest, slots[i].placeholder);

        fwrite(rest, 1, (size_t)(placeholder - rest), out);
        if (slots[i].text == transcript)
            put_escaped(out, transcript);
        else
            fputs(slots[i].text, out);
        rest = placeholder + strlen(slots[i].placeholder);
    }
    fputs(rest, out);
}
