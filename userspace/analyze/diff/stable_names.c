// SPDX-License-Identifier: BSD-2-Clause
/* Masks the numbers, ports and random words in the names of resources and functions. */
#include "analyze/diff/stable_names.h"

#include <ctype.h>

#include "analyze/window/waits.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define WORD_CHARACTERS DIGITS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define FIRST_UNPRIVILEGED_PORT 1024
#define LONGEST_EXTENSION 4
#define MKSTEMP_LETTERS 6

/*
 * Whether the word contains a digit, or looks like a random name from mkstemp or Python's tempfile.
 */
static bool varies_between_runs(const char *word, size_t length)
{
    bool has_lower = false, has_inner_upper = false;

    for (size_t i = 0; i < length; i++) {
        if (isdigit((unsigned char)word[i]))
            return true;
        has_lower |= islower((unsigned char)word[i]) != 0;
        has_inner_upper |= i && isupper((unsigned char)word[i]);
    }
    return (length > MKSTEMP_LETTERS && starts_with(word, "tmp")) ||
           (length == MKSTEMP_LETTERS && has_lower && has_inner_upper);
}

static const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && isalpha((unsigned char)dot[1]) && strlen(dot + 1) <= LONGEST_EXTENSION
               ? dot
               : strchr(name, '\0');
}

/*
 * Replaces each word that varies between runs with a star, and a whole UUID with a single star.
 * `suffix` points into `name`, and is copied unchanged.
 */
static char *mask_words(const char *name, const char *suffix)
{
    char *masked = allocate(strlen(name) + 1, 1), *out = masked;

    while (name < suffix) {
        size_t length = strspn(name, WORD_CHARACTERS);
        bool follows_star = out - masked >= 2 && out[-2] == '*' && out[-1] == '-';
        bool is_hex = length && strspn(name, DIGITS "abcdef") >= length;

        if (!varies_between_runs(name, length) && !(follows_star && is_hex))
            out = mempcpy(out, name, length ?: 1);
        else if (follows_star)
            out--;
        else
            *out++ = '*';
        name += length ?: 1;
    }
    stpcpy(out, suffix);
    return masked;
}

static char *stable_file(const char *path)
{
    const char *name = *basename(path) ? basename(path) : path;

    return mask_words(name, extension_of(name));
}

char *stable_resource(const char *resource)
{
    const char *port = is_peer(resource) ? strrchr(resource, ':') : NULL;

    if (resource[0] == '/')
        return stable_file(resource);
    if (!port)
        return mask_words(resource, strchr(resource, '\0'));
    return strtoul(port + 1, NULL, 10) < FIRST_UNPRIVILEGED_PORT
               ? copy_string(resource)
               : format_string("%.*s:*", (int)(port - resource), resource);
}

/*
 * Masks words that start with a digit, such as steps, lines and addresses. Digits inside a word
 * stay, since conv2d and conv3d are different functions.
 */
static char *mask_numbers(const char *name)
{
    char *masked = allocate(strlen(name) + 1, 1), *out = masked;

    for (size_t length; *name; name += length) {
        length = strspn(name, WORD_CHARACTERS) ?: 1;
        out = isdigit((unsigned char)*name) ? stpcpy(out, "*") : mempcpy(out, name, length);
    }
    return masked;
}

char *stable_function(const struct flame_frame *frame)
{
    if (!frame->file)
        return mask_numbers(frame->function);
    /* Notebooks and code generators give their files random names. */
    AUTO_FREE char *file = frame->is_user_defined ? stable_file(frame->file) : NULL;

    return format_string("%s (%s)", frame->function, file ?: frame->file);
}
