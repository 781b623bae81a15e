// SPDX-License-Identifier: BSD-2-Clause
/*
 * The hooks for TensorFlow and Keras. Each comment names the function that the hook replaces. The
 * context of a tf_ hook is the module tensorflow.python.eager.context.
 */
#pragma once

#include "agent/hooks/hook.h"

hook_handler tf_new_iterator;    /* make_iterator(dataset, iterator) */
hook_handler tf_fetch;           /* iterator_get_next(iterator), and its _as_optional */
hook_handler tf_has_value;       /* optional_has_value(optional) */
hook_handler tf_pass_iterator;   /* IteratorSpec._to_components(self, value) -> (iterator,) */
hook_handler tf_call_function;   /* Context.call_function(self, name, inputs, count) */
hook_handler keras_new_iterator; /* JAXEpochIterator._get_iterator(self) */
