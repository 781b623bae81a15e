// SPDX-License-Identifier: BSD-2-Clause
/* Walks frames by their attributes, which are the same in every version of Python. */
#include "agent/hooks/python_stack.h"

#include <stdio.h>

#include "formats/python_names.h"
#include "formats/records.h"

#define NEARBY_FRAMES 4

static PyObject *innermost_frame(void)
{
    PyObject *frame = PyEval_GetFrame();

    Py_IncRef(frame);
    return frame;
}

/* Replaces the frame with its caller, or with NULL if it has none. */
static void go_to_caller(PyObject **frame)
{
    AUTO_RELEASE PyObject *callee = *frame;

    *frame = attribute_of(callee, "f_back");
    if (*frame == &python_none) {
        Py_DecRef(*frame);
        *frame = NULL;
    }
}

/* Appends the frame in the form that records.h gives. Returns false if it cannot. */
static bool append_frame(PyObject *frame, char *text, size_t capacity)
{
    AUTO_RELEASE PyObject *code = attribute_of(frame, "f_code");
    AUTO_RELEASE PyObject *name = attribute_of(code, "co_name");
    AUTO_RELEASE PyObject *qualified_name = attribute_of(code, "co_qualname");
    AUTO_RELEASE PyObject *file = attribute_of(code, "co_filename");
    const char *function = text_of(name), *path = text_of(file);
    const char *module = python_library_path(path);
    bool is_generator = number_attribute_of(code, "co_flags") & (CO_GENERATOR | CO_ASYNC_GENERATOR);
    size_t used = strlen(text);

    if (strstr(path, "<frozen importlib._bootstrap") == path)
        return true;
    if (qualified_name && *function != '<')
        function = python_local_name(text_of(qualified_name));
    if (strchr(function, ';') || strchr(path, ';'))
        return false;
    int length =
        snprintf(text + used, capacity - used, "%s%s%s (%s%s:%ld)", used ? ";" : "",
                 is_generator ? GENERATOR_PREFIX : "", function, module ? LIBRARY_PREFIX : "",
                 module ?: path, number_attribute_of(frame, "f_lineno"));

    if ((size_t)length < capacity - used)
        return true;
    text[used] = '\0';
    return false;
}

void python_stack_send(enum stack_trigger trigger)
{
    char text[AGENT_MAX_TEXT_BYTES] = "";
    AUTO_RELEASE PyObject *frame = innermost_frame();

    while (frame && append_frame(frame, text, sizeof(text) - strlen(";" STACK_CUT)))
        go_to_caller(&frame);
    if (!*text)
        return;
    if (frame)
        memcpy(text + strlen(text), ";" STACK_CUT, sizeof(";" STACK_CUT));
    channel_hook_stack(trigger, text);
}

int64_t python_stack_find_self(const char *function)
{
    AUTO_RELEASE PyObject *frame = innermost_frame();

    for (int i = 0; frame && i < NEARBY_FRAMES; i++, go_to_caller(&frame)) {
        AUTO_RELEASE PyObject *code = attribute_of(frame, "f_code");
        AUTO_RELEASE PyObject *name = attribute_of(code, "co_name");

        if (strcmp(text_of(name), function) != 0)
            continue;
        AUTO_RELEASE PyObject *locals = attribute_of(frame, "f_locals");
        AUTO_RELEASE PyObject *self =
            locals ? quietly(PyMapping_GetItemString(locals, "self")) : NULL;

        return identity_of(self);
    }
    return 0;
}
