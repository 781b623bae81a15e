// SPDX-License-Identifier: BSD-2-Clause
/* Reads the XSpace, the .xplane.pb, that the profiler of TensorFlow and JAX writes. */
#pragma once

#include "import/input/source.h"
#include "import/profile.h"

/* Whether the source begins with a field that an XSpace has. */
bool xplane_detect(const struct source *source);

MUST_CHECK struct error *xplane_trace_read(struct profile *profile, struct source *source);
