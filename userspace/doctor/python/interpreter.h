// SPDX-License-Identifier: BSD-2-Clause
/*
 * Describes the Python that a job would run. The doctor has to run it: the file on PATH may be a
 * script, such as pyenv's, and only the dynamic loader knows which libpython is used.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"
#include "doctor/core/subprocess.h"

struct interpreter {
    char *command;       /* the path of `python` or `python3`; NULL if none was found */
    struct error *error; /* why Python gave no answer; see subprocess_call */
    struct subprocess_output *output;
    /* The strings below point into `output`, or at `command`. */
    const char *implementation;
    const char *version;
    const char *executable;
    bool is_in_venv;
    VECTOR(const char *) code_files;  /* the executable and its libraries */
    VECTOR(const char *) import_path; /* sys.path */
};

void interpreter_init(struct interpreter *python, uint64_t timeout_ns);
void interpreter_deinit(struct interpreter *python);

struct paths {
    VECTOR(char *) all;
};

/* Adds the paths that match `pattern` in each directory of sys.path, in sys.path's order. */
void interpreter_glob(const struct interpreter *python, const char *pattern, struct paths *paths);
void paths_deinit(struct paths *paths);
#define AUTO_PATHS CLEANUP(paths_deinit)
