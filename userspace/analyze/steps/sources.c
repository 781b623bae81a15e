// SPDX-License-Identifier: BSD-2-Clause
/* Lists the step sources. Each is defined in its own file in this folder. */
#include "analyze/steps/sources.h"

extern const struct step_source marked_step_source;
extern const struct step_source torch_step_source;
extern const struct step_source tf_step_source;
extern const struct step_source function_step_source;
extern const struct step_source inferred_step_source;

/* clang-format off */
const struct step_source *const step_sources[] = {
    &marked_step_source,
    &torch_step_source,
    &tf_step_source,
    &function_step_source,
    &inferred_step_source,
};
/* clang-format on */

const size_t step_source_count = ARRAY_LENGTH(step_sources);
