// SPDX-License-Identifier: BSD-2-Clause
/* Sends the marks of SOURCE_TENSORFLOW, as bpf/marks.bpf.h does where there are probes. */
#include "agent/hooks/tf_hooks.h"

#include "agent/hooks/python_stack.h"

#define KNOWN_ITERATORS 8

struct known_iterator {
    PyObject *handle;    /* not owned, because that would keep the iterator's threads running */
    PyObject *reference; /* a weak reference, which shows whether the address has been reused */
};

static _Thread_local struct {
    struct known_iterator iterators[KNOWN_ITERATORS]; /* those that this thread saw last */
    unsigned iterators_seen;
    /* What the last fetch returned. If it is an optional, it may yet prove to be empty. */
    int64_t fetched;
} thread;

/* While a graph is being built, the same functions only add nodes to it. */
static bool is_eager(const struct hooked_call *call)
{
    AUTO_RELEASE PyObject *context = attribute_of(call->context, "_context");
    AUTO_RELEASE PyObject *data = attribute_of(context, "_thread_local_data");
    AUTO_RELEASE PyObject *flag = attribute_of(data, "is_eager");

    return flag && !is_false(flag);
}

static bool is_known_iterator(const PyObject *handle)
{
    for (size_t i = 0; handle && i < KNOWN_ITERATORS; i++) {
        if (thread.iterators[i].handle != handle)
            continue;
        AUTO_RELEASE PyObject *live =
            quietly(PyObject_CallObject(thread.iterators[i].reference, NULL));

        if (live == handle)
            return true;
    }
    return false;
}

static void remember_iterator(PyObject *handle)
{
    if (!handle || is_known_iterator(handle))
        return;
    PyObject *reference = quietly(PyWeakref_NewRef(handle, NULL));

    if (!reference)
        return;
    struct known_iterator *known = &thread.iterators[thread.iterators_seen++ % KNOWN_ITERATORS];

    Py_DecRef(known->reference);
    *known = (struct known_iterator){.handle = handle, .reference = reference};
}

static void mark_new_iterator(const PyObject *iterator, const PyObject *dataset)
{
    channel_hook_mark(SOURCE_TENSORFLOW, MARK_NEW_ITERATOR, (uint64_t)identity_of(iterator),
                      identity_of(dataset), NULL);
    python_stack_send(TRIGGER_ITERATOR);
}

static PyObject *fetch(const struct hooked_call *call, const PyObject *iterator,
                       enum fetch_kind kind)
{
    channel_hook_mark(SOURCE_TENSORFLOW, MARK_FETCH_BEGIN, (uint64_t)identity_of(iterator), kind,
                      NULL);
    PyObject *result = call_original(call);

    channel_hook_mark(SOURCE_TENSORFLOW, MARK_FETCH_END, 0, !result, NULL);
    thread.fetched = identity_of(result);
    return result;
}

PyObject *tf_new_iterator(const struct hooked_call *call)
{
    PyObject *iterator = item_of(call->arguments, 1);

    if (iterator && is_eager(call)) {
        remember_iterator(iterator);
        mark_new_iterator(iterator, item_of(call->arguments, 0));
    }
    return call_original(call);
}

PyObject *tf_fetch(const struct hooked_call *call)
{
    PyObject *iterator = item_of(call->arguments, 0);

    if (!iterator || !is_eager(call))
        return call_original(call);
    return fetch(call, iterator, FETCH_OF_TF_DATA);
}

/* Waits for the job to ask, because running the operation ourselves would slow every step. */
PyObject *tf_has_value(const struct hooked_call *call)
{
    int64_t fetched = thread.fetched;
    bool is_about_fetch = fetched && fetched == identity_of(item_of(call->arguments, 0));
    PyObject *result = call_original(call);

    thread.fetched = 0;
    if (!result || !is_about_fetch)
        return result;
    AUTO_RELEASE PyObject *value = quietly(PyObject_CallMethod(result, "_numpy_internal", NULL));

    if (is_false(value))
        channel_hook_mark(SOURCE_TENSORFLOW, MARK_FETCH_END, 0, true, NULL);
    return result;
}

/* Finds the iterators that were made before the recording began, or on another thread. */
PyObject *tf_pass_iterator(const struct hooked_call *call)
{
    PyObject *components = call_original(call);

    if (components && is_eager(call))
        remember_iterator(item_of(components, 0));
    return components;
}

static PyObject *find_iterator(PyObject *inputs)
{
    ssize_t count = inputs && thread.iterators_seen ? PyList_Size(inputs) : 0;

    if (count < 0)
        PyErr_Clear();
    for (ssize_t i = 0; i < count; i++)
        if (is_known_iterator(PyList_GetItem(inputs, i)))
            return PyList_GetItem(inputs, i);
    return NULL;
}

PyObject *tf_call_function(const struct hooked_call *call)
{
    PyObject *iterator = find_iterator(item_of(call->arguments, 2));

    if (!iterator)
        return call_original(call);
    PyObject *outputs = fetch(call, iterator, FETCH_IN_GRAPH);

    /* Keras's function returns one optional, which is empty once the data has run out. */
    if (outputs)
        thread.fetched = identity_of(quietly(PyList_GetItem(outputs, 0)));
    return outputs;
}

/* The context is the generator of batches. */
static PyObject *keras_fetch(const struct hooked_call *call)
{
    return fetch(call, call->context, FETCH_OF_KERAS);
}

/* The context is (starmap, repeat(())), which turn a function into an iterator with no frame. */
PyObject *keras_new_iterator(const struct hooked_call *call)
{
    PyObject *batches = call_original(call);

    if (!batches)
        return NULL;
    AUTO_RELEASE PyObject *next = attribute_of(batches, "__next__");
    AUTO_RELEASE PyObject *hook = next ? hook_create(keras_fetch, next, batches) : NULL;
    PyObject *starmap = item_of(call->context, 0), *no_arguments = item_of(call->context, 1);
    PyObject *iterator =
        hook ? quietly(PyObject_CallFunctionObjArgs(starmap, hook, no_arguments, NULL)) : NULL;

    if (!iterator)
        return batches;
    mark_new_iterator(batches, item_of(call->arguments, 0));
    Py_DecRef(batches);
    return iterator;
}
