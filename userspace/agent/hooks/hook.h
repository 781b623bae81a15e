// SPDX-License-Identifier: BSD-2-Clause
/*
 * A hook stands in for one function of a Python framework, and sends the marks that a uprobe would.
 * _hooks.py, in the Python package, puts each hook in its place.
 *
 * Hooks are written in C so that they have no Python frame. They therefore appear in no traceback
 * or stack, shift no warning's stacklevel, and give torch.compile nothing to trace. They run no
 * bytecode either, so they cannot swallow an exception from a signal handler.
 */
#pragma once

#include <stdint.h>

#include "agent/hooks/python_abi.h"
#include "agent/ring/channel.h"

struct hooked_call {
    PyObject *original;
    PyObject *context; /* given when the hook was made; each handler says what it expects */
    PyObject *arguments;
    PyObject *keywords; /* may be NULL */
};

/* Calls the original function once, and returns its result or its exception. */
typedef PyObject *hook_handler(const struct hooked_call *call);

static inline PyObject *call_original(const struct hooked_call *call)
{
    return PyObject_Call(call->original, call->arguments, call->keywords);
}

/* Identifies a live object in a mark. */
static inline int64_t identity_of(const PyObject *object)
{
    return (int64_t)((uintptr_t)object >> 3);
}

/* Returns a new reference, or NULL. While no recording wants marks, `handler` is bypassed. */
PyObject *hook_create(hook_handler *handler, PyObject *original, PyObject *context);
