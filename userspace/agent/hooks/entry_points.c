// SPDX-License-Identifier: BSD-2-Clause
/* The table of hooks, by the names that _hooks.py uses. */
#include "agent/hooks/entry_points.h"

#include <string.h>

#include "agent/hooks/tf_hooks.h"
#include "agent/hooks/torch_hooks.h"
#include "formats/array_length.h"

/* Replaces a loader's exec_module. The context is a function to call once the module has run. */
static PyObject *after_import(const struct hooked_call *call)
{
    AUTO_RELEASE PyObject *result = call_original(call);

    return result ? PyObject_CallObject(call->context, NULL) : NULL;
}

static const struct {
    const char *kind;
    hook_handler *handler;
} handlers[] = {
    {"after_import", after_import},
    {"torch_range_start", torch_range_start},
    {"torch_range_end", torch_range_end},
    {"torch_backward", torch_backward},
    {"torch_new_iterator", torch_new_iterator},
    {"tf_new_iterator", tf_new_iterator},
    {"tf_fetch", tf_fetch},
    {"tf_has_value", tf_has_value},
    {"tf_pass_iterator", tf_pass_iterator},
    {"tf_call_function", tf_call_function},
    {"keras_new_iterator", keras_new_iterator},
};

#define AND_IS_LINKED(result, name, parameters) &&(name)

static bool has_python(void)
{
    return &PyBaseObject_Type && &python_none PYTHON_FUNCTIONS(AND_IS_LINKED);
}

bool stallplane_hooks_wanted(bool for_record)
{
    if (for_record)
        channel_set_wants_hooks(CHANNEL_ENCLOSING, true);
    return has_python() && channel_wants_hooks();
}

bool stallplane_hooks_claim(unsigned framework)
{
    static uint32_t claimed;

    return !(__atomic_fetch_or(&claimed, 1U << framework, __ATOMIC_RELAXED) >> framework & 1);
}

PyObject *stallplane_hooks_wrap(const char *kind, PyObject *original, PyObject *context)
{
    PyObject *hook = NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++)
        if (strcmp(handlers[i].kind, kind) == 0)
            hook = hook_create(handlers[i].handler, original, context);
    if (!hook)
        Py_IncRef(&python_none);
    return hook ?: &python_none;
}

void stallplane_hooks_notice(const char *text)
{
    channel_hook_notice(text);
}
