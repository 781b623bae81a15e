// SPDX-License-Identifier: BSD-2-Clause
/* The checks of the job's Python, and of whether XProf or TensorBoard is installed. */
#pragma once

#include "doctor/core/checks.h"
#include "doctor/python/interpreter.h"

void check_python(struct check *check, const struct interpreter *python);
void check_viewer(struct check *check, const struct interpreter *python);

/* Adds the command that installs a package for this Python. */
void check_add_pip_command(struct check *check, const struct interpreter *python,
                           const char *package);
