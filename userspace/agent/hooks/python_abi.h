// SPDX-License-Identifier: BSD-2-Clause
/*
 * The part of CPython's C API that the hooks use. Objects are opaque, so one build of the agent
 * serves every version. The symbols are weak, because the job may not be Python at all.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct python_object PyObject;

typedef struct {
    int slot;
    void *function;
} PyType_Slot;

typedef struct {
    const char *name;
    int basic_size;
    int item_size;
    unsigned flags;
    PyType_Slot *slots;
} PyType_Spec;

enum {
    Py_tp_call = 50,
    Py_tp_dealloc = 52,
    Py_tp_descr_get = 54,
    Py_tp_getattro = 58,
    Py_tp_hash = 59,
    Py_tp_repr = 66,
    Py_tp_setattro = 69,
    Py_tp_traverse = 71,
};

#define Py_TPFLAGS_DISALLOW_INSTANTIATION (1U << 7)
#define Py_TPFLAGS_HAVE_GC (1U << 14)
#define Py_TPFLAGS_HAVE_VERSION_TAG (1U << 18)

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(void, Py_IncRef, (PyObject *))                                                               \
    X(void, Py_DecRef, (PyObject *))                                                               \
    X(PyObject *, PyObject_CallFunctionObjArgs, (PyObject *, ...))                                 \
    X(PyObject *, PyDict_GetItemString, (PyObject *, const char *))                                \
    X(void, PyErr_Clear, (void))                                                                   \
    X(void, PyErr_GetExcInfo, (PyObject **, PyObject **, PyObject **))                             \
    X(PyObject *, PyEval_GetFrame, (void))                                                         \
    X(PyObject *, PyList_GetItem, (PyObject *, ssize_t))                                           \
    X(ssize_t, PyList_Size, (PyObject *))                                                          \
    X(long, PyLong_AsLong, (PyObject *))                                                           \
    X(PyObject *, PyMapping_GetItemString, (PyObject *, const char *))                             \
    X(PyObject *, PyMethod_New, (PyObject *, PyObject *))                                          \
    X(PyObject *, PyObject_Call, (PyObject *, PyObject *, PyObject *))                             \
    X(PyObject *, PyObject_CallMethod, (PyObject *, const char *, const char *, ...))              \
    X(PyObject *, PyObject_CallObject, (PyObject *, PyObject *))                                   \
    X(void, PyObject_GC_Del, (void *))                                                             \
    X(void, PyObject_GC_UnTrack, (void *))                                                         \
    X(PyObject *, PyObject_GetAttr, (PyObject *, PyObject *))                                      \
    X(PyObject *, PyObject_GetAttrString, (PyObject *, const char *))                              \
    X(ssize_t, PyObject_Hash, (PyObject *))                                                        \
    X(int, PyObject_IsTrue, (PyObject *))                                                          \
    X(PyObject *, PyObject_Repr, (PyObject *))                                                     \
    X(int, PyObject_SetAttr, (PyObject *, PyObject *, PyObject *))                                 \
    X(PyObject *, PyTuple_GetItem, (PyObject *, ssize_t))                                          \
    X(PyObject *, PyType_FromSpec, (PyType_Spec *))                                                \
    X(PyObject *, PyType_GenericAlloc, (PyObject *, ssize_t))                                      \
    X(const char *, PyUnicode_AsUTF8, (PyObject *))                                                \
    X(PyObject *, PyWeakref_NewRef, (PyObject *, PyObject *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define DECLARE_WEAK(result, name, parameters) __attribute__((weak)) result name parameters;
PYTHON_FUNCTIONS(DECLARE_WEAK)

extern __attribute__((weak)) PyObject PyBaseObject_Type;
extern __attribute__((weak)) PyObject python_none __asm__("_Py_NoneStruct");

static inline void release_object(PyObject **object)
{
    Py_DecRef(*object);
}

#define AUTO_RELEASE __attribute__((cleanup(release_object)))

/*
 * The helpers below accept NULL, and never leave an exception set. So do not call them while the
 * job's own exception is set.
 */

static inline PyObject *quietly(PyObject *result)
{
    if (!result)
        PyErr_Clear();
    return result;
}

/* Returns a new reference, or NULL. */
static inline PyObject *attribute_of(PyObject *object, const char *name)
{
    return object ? quietly(PyObject_GetAttrString(object, name)) : NULL;
}

/* Returns a borrowed reference, or NULL. */
static inline PyObject *item_of(PyObject *tuple, ssize_t index)
{
    return tuple ? quietly(PyTuple_GetItem(tuple, index)) : NULL;
}

/* The text lives as long as the object. It is empty for anything but a string. */
static inline const char *text_of(PyObject *object)
{
    const char *text = object ? PyUnicode_AsUTF8(object) : NULL;

    if (!text)
        PyErr_Clear();
    return text ?: "";
}

/* Returns 0 for anything but a natural number. */
static inline long number_attribute_of(PyObject *object, const char *name)
{
    AUTO_RELEASE PyObject *attribute = attribute_of(object, name);
    long number = attribute ? PyLong_AsLong(attribute) : 0;

    if (number < 0)
        PyErr_Clear();
    return number < 0 ? 0 : number;
}

static inline bool is_false(PyObject *object)
{
    int truth = object ? PyObject_IsTrue(object) : 1;

    if (truth < 0)
        PyErr_Clear();
    return !truth;
}
