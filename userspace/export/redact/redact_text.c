// SPDX-License-Identifier: BSD-2-Clause
/* Redacts messages, range names and operator names word by word. */
#include "export/redact/redact_text.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define NUMBER_SEPARATORS " _-#:="

/*
 * In a range's name, the number after one of these words is a counter, and is kept. Other numbers
 * could be private ids.
 */
#define COUNTER_WORDS " step train_step iteration profilerstep iter epoch batch layer "
#define TRAINING_WORDS                                                                             \
    " train training eval validation test data dataloader load loading preprocess augment "        \
    "tokenize collate h2d forward fwd backward bwd loss optimizer zero_grad update attention "     \
    "mlp embedding encoder decoder allreduce all_reduce checkpoint save log metadata "

/* The words of stallplane's own messages, sorted and in lower case. */
static const char *const own_words[] = {
#include "own_words.inc"
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '/' || (byte & 0x80);
}

/* A path, an address or a host name is one word. scripts/list-own-words must use the same rule. */
static size_t word_length(const char *text)
{
    size_t length = 0;

    for (size_t i = 0; is_word_byte(text[i]) || (length && text[i] && strchr("-.@:'", text[i]));
         i++)
        if (is_word_byte(text[i]))
            length = i + 1;
    return length;
}

static char *lower_case(const char *text, size_t length)
{
    char *lower = format_string("%.*s", (int)length, text);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

static int compare_words(const void *word, const void *entry)
{
    return strcmp(word, *(const char *const *)entry);
}

static bool is_public_word(const char *lower)
{
    return is_listed(COUNTER_WORDS, lower) || is_listed(TRAINING_WORDS, lower) ||
           bsearch(lower, own_words, ARRAY_LENGTH(own_words), sizeof(*own_words), compare_words);
}

/* True for "12", "12.4" or "10:20", but not for an IP address. */
static bool is_number(const char *word)
{
    const char *rest = word + strspn(word, DIGITS);

    if (rest > word && (*rest == '.' || *rest == ':'))
        rest += 1 + strspn(rest + 1, DIGITS);
    return !*rest;
}

/* The brackets stop the analysis from reading the pseudonym's number as a step number. */
static void put_bracketed(struct pseudonyms *pseudonyms, enum pseudonym_kind kind, const char *name,
                          FILE *out)
{
    fputc('[', out);
    put_pseudonym(pseudonyms, kind, name, out);
    fputc(']', out);
}

/*
 * Redacts the word that starts `text`, or copies one byte if none does. Returns the number of bytes
 * consumed.
 */
static size_t put_word(struct pseudonyms *pseudonyms, const char *text, bool is_message, FILE *out)
{
    size_t length = word_length(text);

    if (!length) {
        fputc(*text, out);
        return 1;
    }
    AUTO_FREE char *word = format_string("%.*s", (int)length, text);
    AUTO_FREE char *lower = lower_case(text, length);

    bool is_kept = is_number(word) ? is_message : is_public_word(lower);

    if (is_kept)
        fputs(word, out);
    else if (is_message && (strchr(word, '/') || strstr(word, ".so")))
        put_path(pseudonyms, PSEUDONYM_FILE, word, out);
    else /* `lower` is used, since the names of step ranges are matched regardless of case */
        put_bracketed(pseudonyms, PSEUDONYM_WORD, lower, out);
    return length;
}

/* The length of the C library's description of an error, if `text` begins with one. */
static size_t system_error_length(const char *text)
{
    for (int errnum = 1; isupper((unsigned char)*text) && errnum <= EHWPOISON; errnum++) {
        const char *description = strerror(errnum);

        if (starts_with(text, description) && !is_word_byte(text[strlen(description)]))
            return strlen(description);
    }
    return 0;
}

void put_message(struct pseudonyms *pseudonyms, const char *message, FILE *out)
{
    while (*message) {
        size_t length = system_error_length(message);

        fwrite(message, 1, length, out);
        message += length ? length : put_word(pseudonyms, message, true, out);
    }
}

/* Text after the first "=" is metadata that could hold anything, so it is replaced as a whole. */
static void put_label(struct pseudonyms *pseudonyms, const char *label, FILE *out)
{
    while (*label && *label != '=')
        label += put_word(pseudonyms, label, false, out);
    if (*label) {
        fputc('=', out);
        put_bracketed(pseudonyms, PSEUDONYM_VALUE, label + 1, out);
    }
}

/*
 * Whether `name` looks like an identifier, with no path or value in it. Slashes are allowed in the
 * style of TensorFlow's operator names, such as model/dense/MatMul.
 */
static bool is_code_name(const char *name)
{
    const char *slash = strchr(name, '/');

    if (slash && (slash == name || !isalnum((unsigned char)slash[-1]) || strchr(name, ' ')))
        return false;
    return !strpbrk(name, "=@'\"");
}

static bool is_framework_range(const char *name)
{
    static const char *const prefixes[] = {"enumerate(DataLoader)#",
                                           "Optimizer.",
                                           "aten::",
                                           "autograd::",
                                           "gloo:",
                                           "nccl:",
                                           "Iterator::"};

    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return is_code_name(name) && !strpbrk(name, " /");
    return false;
}

/* In "step 12, op_id = 3", the stem is "step" and the numbered part is "step 12". */
struct range_name {
    size_t stem_length;
    size_t numbered_length;
};

static struct range_name split_range_name(const char *name)
{
    const char *extras = strstr(name, ", ");
    size_t end = extras ? (size_t)(extras - name) : strlen(name), length = end;

    while (length && isdigit((unsigned char)name[length - 1]))
        length--;
    while (length && strchr(NUMBER_SEPARATORS, name[length - 1]))
        length--;
    return (struct range_name){.stem_length = length, .numbered_length = end};
}

void put_range_name(struct pseudonyms *pseudonyms, const char *name, const char *step_range,
                    FILE *out)
{
    struct range_name split = split_range_name(name);
    AUTO_FREE char *stem = format_string("%.*s", (int)split.stem_length, name);
    AUTO_FREE char *lower = lower_case(name, split.stem_length);
    AUTO_FREE char *numbered = format_string("%.*s", (int)split.numbered_length, name);
    bool is_step = step_range && split_range_name(step_range).stem_length == split.stem_length &&
                   strncasecmp(name, step_range, split.stem_length) == 0;

    if (is_step || (!strchr(lower, ' ') && is_listed(COUNTER_WORDS, lower))) {
        put_label(pseudonyms, stem, out);
        fputs(numbered + split.stem_length, out);
    } else if (is_framework_range(numbered)) {
        fputs(numbered, out);
    } else {
        split.numbered_length = 0;
    }
    put_label(pseudonyms, name + split.numbered_length, out);
}

void put_operator_name(struct pseudonyms *pseudonyms, const char *name, FILE *out)
{
    if (is_code_name(name))
        fputs(name, out);
    else
        put_label(pseudonyms, name, out);
}

void put_imported_frame(struct pseudonyms *pseudonyms, const char *name, FILE *out)
{
    bool is_from_xspace = *name == '$';
    const char *file = name + is_from_xspace, *end = NULL;
    const char *function = is_from_xspace ? strrchr(file, ' ') : strstr(file, "): ");

    if (function)
        end = memrchr(file, is_from_xspace ? ':' : '(', (size_t)(function - file));
    if (end && !strchr(end, '/')) {
        AUTO_FREE char *path = format_string("%.*s", (int)(end - file), file);

        fputs(is_from_xspace ? "$" : "", out);
        put_source_path(pseudonyms, path, out);
        fputs(end, out);
    } else if (starts_with(file, "<built-in ") || starts_with(file, "nn.Module: ")) {
        put_operator_name(pseudonyms, name, out);
    } else {
        put_label(pseudonyms, name, out);
    }
}
