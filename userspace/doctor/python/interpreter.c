// SPDX-License-Identifier: BSD-2-Clause
/* Runs the job's Python, and asks it for its version and paths. */
#include "doctor/python/interpreter.h"

#include <glob.h>

#define MARKER "stallplane-doctor"

/*
 * Prints NUL-terminated fields, each starting with a letter that gives its kind. The marker
 * separates them from anything that start-up files print. The script imports nothing from the
 * working directory. It also runs on Python 2, so that the doctor can name that version as
 * unsupported.
 */
static const char script[] =
    "import sys\n"
    "sys.path = [p for p in sys.path if p]\n"
    "import os\n"
    "encode = getattr(os, 'fsencode', str)\n"
    "name = sys.implementation.name if hasattr(sys, 'implementation') else 'cpython'\n"
    "fields = ['', '" MARKER "', 'i' + name, 'v' + sys.version.split()[0]]\n"
    "fields += ['x' + (sys.executable or '')] + ['p' + p for p in sys.path]\n"
    "fields += ['e'] * (sys.prefix != getattr(sys, 'base_prefix', sys.prefix))\n"
    "fields = [encode(field) for field in fields]\n"
    "maps = open('/proc/self/maps', 'rb') if os.path.exists('/proc/self/maps') else []\n"
    "maps = [line.rstrip(b'\\n').split(None, 5) for line in maps]\n"
    "fields += [b'c' + m[5] for m in maps if len(m) == 6 and b'x' in m[1]]\n"
    "with os.fdopen(os.dup(1), 'wb') as out:\n"
    "    out.write(b'\\0'.join(fields + [b'']))\n";

static char *find_command(void)
{
    const char *environment = getenv("VIRTUAL_ENV");
    char *command = environment && *environment ? program_in(environment, "bin/python") : NULL;

    if (!command)
        command = program_on_path("python");
    if (!command)
        command = program_on_path("python3");
    return command;
}

static void read_field(struct interpreter *python, char kind, const char *value)
{
    if (kind == 'i')
        python->implementation = value;
    else if (kind == 'v')
        python->version = value;
    else if (kind == 'x')
        python->executable = *value ? value : python->command;
    else if (kind == 'e')
        python->is_in_venv = true;
    else if (kind == 'c')
        vector_push(&python->code_files, value);
    else if (kind == 'p')
        vector_push(&python->import_path, value);
}

static struct error *read_answer(struct interpreter *python)
{
    const char *at = python->output->bytes, *end = at + python->output->size;
    bool is_past_marker = false;

    for (; at + strlen(at) < end; at += strlen(at) + 1) {
        if (is_past_marker && *at)
            read_field(python, *at, at + 1);
        is_past_marker |= strcmp(at, MARKER) == 0;
    }
    if (!python->implementation || !python->version || !python->executable)
        return error_new("did not answer as a Python does");
    return NULL;
}

void interpreter_init(struct interpreter *python, uint64_t timeout_ns)
{
    *python = (struct interpreter){
        .command = find_command(),
        .output = allocate(1, sizeof(*python->output)),
    };
    if (!python->command)
        return;
    const char *arguments[] = {python->command, "-c", script, NULL};

    python->error = subprocess_execute(arguments, timeout_ns, python->output);
    if (!python->error)
        python->error = read_answer(python);
}

void interpreter_deinit(struct interpreter *python)
{
    vector_deinit(&python->code_files);
    vector_deinit(&python->import_path);
    error_destroy(python->error);
    free(python->output);
    free(python->command);
}

static char *escape_for_glob(const char *text)
{
    char *escaped = allocate(strlen(text) + 1, 2), *out = escaped;

    for (; *text; text++) {
        if (strchr("\\*?[", *text))
            *out++ = '\\';
        *out++ = *text;
    }
    return escaped;
}

void interpreter_glob(const struct interpreter *python, const char *pattern, struct paths *paths)
{
    vector_for_each (directory, &python->import_path) {
        AUTO_FREE char *escaped = escape_for_glob(*directory);
        AUTO_FREE char *whole = format_string("%s/%s", escaped, pattern);
        CLEANUP(globfree) glob_t matches = {0};

        glob(whole, 0, NULL, &matches);
        for (size_t i = 0; i < matches.gl_pathc; i++)
            vector_push(&paths->all, copy_string(matches.gl_pathv[i]));
    }
}

void paths_deinit(struct paths *paths)
{
    vector_for_each (path, &paths->all)
        free(*path);
    vector_deinit(&paths->all);
}
