// SPDX-License-Identifier: BSD-2-Clause
/* Checks that Python's stacks can be read, and that a viewer is installed. */
#include "doctor/python/python.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>

#include "base/text.h"
#include "symbols/python_build.h"

#define LOST_PYTHON "Python stacks, and so the line of code behind each cause"
#define NEW_VENV "stallplane-venv"
/* If Python's path is longer than this, the rest of the command goes on a new line. */
#define LONG_WORD_BYTES 20

/* Like the collector, uses the first mapped executable file that contains an interpreter. */
static struct error *find_runtime(const struct interpreter *python, const char **runtime)
{
    for (size_t i = 0; i <= python->code_files.count; i++) {
        const char *path = i ? python->code_files.items[i - 1] : python->executable;
        AUTO_ELF struct elf_file *file = NULL;
        AUTO_ERROR struct error *error = elf_file_open(open(path, O_RDONLY | O_CLOEXEC), &file);

        if (error || !is_python(file))
            continue;
        *runtime = path;
        return python_build_describe(file, &(struct python_build){0});
    }
    return error_new("none of its files exports CPython's runtime");
}

static void explain_no_answer(struct check *check, const struct interpreter *python)
{
    const char *output = python->output->bytes;
    AUTO_FREE char *line = format_string("%.*s", (int)strcspn(output, "\n"), output);
    AUTO_FREE char *brief = text_abbreviate(line, 200), *word = command_word(python->command);

    check_set_result(check, CHECK_WARNING, "%s %s%s%s", python->command, python->error->message,
                     *brief ? ": " : "", brief);
    check_set_impact(check, "any job that runs on it");
    check_set_remedy(check, "activate the job's environment%s. This must work",
                     python->error->errnum == ETIMEDOUT ? ", or allow more time with --timeout"
                                                        : "");
    check_add_command(check, "%s -c pass", word);
}

static void check_runtime(struct check *check, const struct interpreter *python)
{
    const char *runtime = NULL;
    AUTO_ERROR struct error *refusal =
        strcmp(python->implementation, "cpython") == 0
            ? find_runtime(python, &runtime)
            : error_new("%s is not supported", python->implementation);

    if (refusal) {
        check_set_result(check, CHECK_WARNING, "%s at %s: %s", python->version, python->executable,
                         refusal->message);
        check_set_impact(check, LOST_PYTHON);
        check_set_remedy(check, "use a standard build of " READABLE_PYTHONS);
    } else {
        check_set_result(check, CHECK_OK, "%s at %s, with a %s libpython: its stacks can be read",
                         python->version, python->executable,
                         strstr(runtime, "/libpython") ? "shared" : "static");
    }
}

void check_python(struct check *check, const struct interpreter *python)
{
    if (!python->command) {
        check_set_result(check, CHECK_SKIPPED, "there is no python or python3 on PATH");
        check_set_remedy(check, "if the job uses one, activate its environment");
    } else if (python->error) {
        explain_no_answer(check, python);
    } else {
        check_runtime(check, python);
    }
    if (getenv("SUDO_UID") && !getenv("VIRTUAL_ENV"))
        text_append(&check->found, ". ",
                    "sudo may have reset PATH: run doctor without it to check your own Python");
}

static bool has_match(const struct interpreter *python, const char *pattern)
{
    AUTO_PATHS struct paths paths = {0};

    interpreter_glob(python, pattern, &paths);
    return paths.all.count > 0;
}

void check_add_pip_command(struct check *check, const struct interpreter *python,
                           const char *package)
{
    AUTO_FREE char *on_path = program_on_path("python");
    bool is_python_on_path = !python->command || (on_path && strcmp(on_path, python->command) == 0);
    AUTO_FREE char *word = command_word(is_python_on_path ? "python" : python->command);
    const char *gap = strlen(word) > LONG_WORD_BYTES ? " \\\n  " : " ";

    /* pip refuses to add to a distribution's own Python. */
    if (!python->is_in_venv && has_match(python, "EXTERNALLY-MANAGED"))
        check_add_command(check,
                          "%s%s-m venv " NEW_VENV "\n. " NEW_VENV "/bin/activate\npip install %s",
                          word, gap, package);
    else
        check_add_command(check, "%s%s-m pip install %s", word, gap, package);
}

static char *find_script(const struct interpreter *python, const char *name)
{
    AUTO_FREE char *executable = copy_string(python->executable);
    char *path = executable ? program_in(dirname(executable), name) : NULL;

    return path ?: program_on_path(name);
}

void check_viewer(struct check *check, const struct interpreter *python)
{
    AUTO_FREE char *xprof = find_script(python, "xprof");
    AUTO_FREE char *tensorboard = find_script(python, "tensorboard");

    if (xprof) {
        check_set_result(check, CHECK_OK, "%s%s", xprof, tensorboard ? ", and TensorBoard" : "");
    } else if (tensorboard &&
               (has_match(python, "xprof") || has_match(python, "tensorboard_plugin_profile"))) {
        check_set_result(check, CHECK_OK, "%s, with its profile plugin", tensorboard);
    } else {
        check_set_result(check, CHECK_WARNING, "%s",
                         tensorboard ? "TensorBoard has no profile plugin, and there is no xprof"
                                     : "neither xprof nor tensorboard was found");
        check_set_impact(check, "the timeline, on this machine; reports need no viewer");
        check_set_remedy(check, "install XProf");
        check_add_pip_command(check, python, "xprof");
    }
}
