// SPDX-License-Identifier: BSD-2-Clause
/* The Python type of a hook. Apart from calls, it passes everything to the original function. */
#include "agent/hooks/hook.h"

struct hook {
    hook_handler *handler;
    PyObject *original;
    PyObject *context;
};

static PyObject *hook_type;
static long header_bytes; /* of every object; it is larger in free-threaded builds */

static struct hook *hook_of(PyObject *self)
{
    return (void *)((char *)self + header_bytes);
}

static PyObject *call_hook(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    const struct hook *hook = hook_of(self);
    struct hooked_call call = {
        .original = hook->original,
        .context = hook->context,
        .arguments = arguments,
        .keywords = keywords,
    };

    return channel_wants_hooks() ? hook->handler(&call) : call_original(&call);
}

/* In a class, a hook becomes a method, as a function does. */
static PyObject *bind_hook(PyObject *self, PyObject *instance, PyObject *owner)
{
    if (instance && instance != &python_none)
        return PyMethod_New(self, instance);
    Py_IncRef(self);
    return self;
}

static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    return PyObject_GetAttr(hook_of(self)->original, name);
}

static int set_attribute(PyObject *self, PyObject *name, PyObject *value)
{
    return PyObject_SetAttr(hook_of(self)->original, name, value);
}

/* A PyTorch operator's hash is that of its function, and the operator is already a key in sets. */
static ssize_t hash_hook(PyObject *self)
{
    return PyObject_Hash(hook_of(self)->original);
}

static PyObject *describe_hook(PyObject *self)
{
    return PyObject_Repr(hook_of(self)->original);
}

static int traverse_hook(PyObject *self, int (*visit)(PyObject *, void *), void *argument)
{
    const struct hook *hook = hook_of(self);
    int result = hook->original ? visit(hook->original, argument) : 0;

    return result || !hook->context ? result : visit(hook->context, argument);
}

static void destroy_hook(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DecRef(hook_of(self)->original);
    Py_DecRef(hook_of(self)->context);
    PyObject_GC_Del(self);
    Py_DecRef(hook_type);
}

static PyObject *create_type(void)
{
    static PyType_Slot slots[] = {
        {Py_tp_call, call_hook},
        {Py_tp_descr_get, bind_hook},
        {Py_tp_getattro, get_attribute},
        {Py_tp_setattro, set_attribute},
        {Py_tp_hash, hash_hook},
        {Py_tp_repr, describe_hook},
        {Py_tp_traverse, traverse_hook},
        {Py_tp_dealloc, destroy_hook},
        {0},
    };

    header_bytes = number_attribute_of(&PyBaseObject_Type, "__basicsize__");
    PyType_Spec spec = {
        .name = "stallplane.Hook",
        .basic_size = (int)(header_bytes + (long)sizeof(struct hook)),
        .flags =
            Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VERSION_TAG,
        .slots = slots,
    };

    return header_bytes ? quietly(PyType_FromSpec(&spec)) : NULL;
}

PyObject *hook_create(hook_handler *handler, PyObject *original, PyObject *context)
{
    if (!hook_type)
        hook_type = create_type();
    PyObject *self = hook_type ? quietly(PyType_GenericAlloc(hook_type, 0)) : NULL;

    if (!self)
        return NULL;
    Py_IncRef(original);
    Py_IncRef(context);
    *hook_of(self) = (struct hook){.handler = handler, .original = original, .context = context};
    return self;
}
