// SPDX-License-Identifier: BSD-2-Clause
/* Sends the marks of SOURCE_PYTORCH, as bpf/marks.bpf.h does where there are probes. */
#include "agent/hooks/torch_hooks.h"

#include <string.h>

#include "agent/hooks/python_stack.h"

#define MAX_OPEN_RANGES 16
#define BACKWARD_SPACING_NS SECOND /* between stacks, which only locate the loop */
#define FETCH_PREFIX "enumerate(DataLoader)#"
#define OPTIMIZER_STEP_PREFIX "Optimizer.step#"

struct open_range {
    int64_t record;
    int64_t exception; /* the one that was being handled when the range began */
};

static _Thread_local struct {
    struct open_range ranges[MAX_OPEN_RANGES];
    unsigned depth;
    bool is_in_operator; /* a function mode or a dispatch mode calls the operator again */
    uint64_t next_stack_ns;
} thread;

static int64_t handled_exception(void)
{
    AUTO_RELEASE PyObject *type = NULL;
    AUTO_RELEASE PyObject *value = NULL;
    AUTO_RELEASE PyObject *traceback = NULL;

    PyErr_GetExcInfo(&type, &value, &traceback);
    return identity_of(value);
}

static PyObject *call_operator(const struct hooked_call *call)
{
    thread.is_in_operator = true;
    PyObject *result = call_original(call);

    thread.is_in_operator = false;
    return result;
}

/* Identifies the iterator or the optimiser whose range this is. */
static int64_t owner_of_range(PyObject *name)
{
    /* Each iterator builds its range's name once, and keeps it. */
    if (strncmp(text_of(name), FETCH_PREFIX, strlen(FETCH_PREFIX)) == 0)
        return identity_of(name);
    if (strncmp(text_of(name), OPTIMIZER_STEP_PREFIX, strlen(OPTIMIZER_STEP_PREFIX)) == 0)
        return python_stack_find_self("wrapper");
    return 0;
}

PyObject *torch_range_start(const struct hooked_call *call)
{
    if (thread.is_in_operator)
        return call_original(call);
    PyObject *record = call_operator(call);

    if (!record)
        return NULL;
    PyObject *name = item_of(call->arguments, 0);

    /* Ranges that end elsewhere, as those of futures do, must not fill the stack for good. */
    if (thread.depth == MAX_OPEN_RANGES)
        thread.depth = 0;
    int64_t owner = owner_of_range(name);
    unsigned depth = thread.depth++;

    thread.ranges[depth] =
        (struct open_range){.record = identity_of(record), .exception = handled_exception()};
    channel_hook_mark(SOURCE_PYTORCH, MARK_PUSH, depth, owner, text_of(name));
    return record;
}

/* Also ends any range that is still open inside this one. */
static void end_range(int64_t record)
{
    unsigned found = thread.depth;

    while (found && thread.ranges[found - 1].record != record)
        found--;
    if (!found)
        return;
    int64_t exception = handled_exception();

    while (thread.depth >= found) {
        bool has_raised = thread.ranges[--thread.depth].exception != exception;

        channel_hook_mark(SOURCE_PYTORCH, MARK_POP, thread.depth, has_raised, NULL);
    }
}

PyObject *torch_range_end(const struct hooked_call *call)
{
    if (thread.is_in_operator)
        return call_original(call);
    /* The operator releases the GIL, and the wait to get it back is part of the fetch. */
    PyObject *result = call_operator(call);

    end_range(identity_of(item_of(call->arguments, 0)));
    return result;
}

PyObject *torch_backward(const struct hooked_call *call)
{
    bool only_returns_gradients =
        call->keywords && is_false(PyDict_GetItemString(call->keywords, "accumulate_grad"));
    uint64_t now_ns = monotonic_ns();

    if (now_ns >= thread.next_stack_ns) {
        thread.next_stack_ns = now_ns + BACKWARD_SPACING_NS;
        python_stack_send(TRIGGER_BACKWARD);
    }
    channel_hook_mark(SOURCE_PYTORCH, MARK_BACKWARD, 0, only_returns_gradients, NULL);
    return call_original(call);
}

PyObject *torch_new_iterator(const struct hooked_call *call)
{
    channel_hook_mark(SOURCE_PYTORCH, MARK_NEW_ITERATOR, 0, 0, NULL);
    return call_original(call);
}
