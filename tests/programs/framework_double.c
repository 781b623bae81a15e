// SPDX-License-Identifier: BSD-2-Clause
/*
 * The functions that we probe in PyTorch, TensorFlow and JAX, with their names and calling
 * conventions. A copy of this under a framework's file name gets that framework's uprobes, where
 * the real one is too large to run.
 */
#include <stdbool.h>
#include <stddef.h>

/* Each does something of its own, so that no two are merged into one. */
static volatile int last_call;

#define PROBED(declaration, symbol)                                                                \
    declaration __asm__(symbol);                                                                   \
    __attribute__((noinline)) declaration

/* Large enough to be returned through a hidden pointer, as C++ objects are. */
struct object {
    long words[4];
};

struct cxx_string {
    const char *text;
    size_t length;
};

PROBED(struct object enter_range(const struct cxx_string *name, const void *arguments),
       "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_string")
{
    return (struct object){{last_call = 1}};
}

PROBED(void exit_range(void), "_ZN2at14RecordFunctionD2Ev")
{
    last_call = 2;
}

PROBED(void backward(void), "_ZN5torch8autograd6Engine7executeEv")
{
    last_call = 3;
}

PROBED(void draw_seed(void), "_ZN2at4_ops7random_4callEv")
{
    last_call = 4;
}

PROBED(struct object set_iterator(long iterator, long context, long dataset),
       "_ZN10tensorflow4data16IteratorResource22SetIteratorFromDatasetEv")
{
    return (struct object){{last_call = 5}};
}

/* `context` says here whether the iterator has run dry. */
PROBED(struct object get_next(long iterator, long context, long tensors, bool *is_dry),
       "_ZN10tensorflow4data16IteratorResource7GetNextEv")
{
    *is_dry = context;
    return (struct object){{last_call = 6}};
}

PROBED(void call_jitted(long function), "PjitFunction_tp_vectorcall")
{
    last_call = 7;
}
