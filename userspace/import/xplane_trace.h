// SPDX-License-Identifier: BSD-2-Clause
/* Reads the XSpace (.xplane.pb) that the profiler of TensorFlow and JAX writes. */
#pragma once

#include "import/input/input_file.h"
#include "import/profile.h"

/* Whether the file begins with the tag of one of an XSpace's fields. */
bool xplane_detect(const struct input_file *input);

MUST_CHECK struct error *xplane_trace_read(struct profile *profile, struct input_file *input);
