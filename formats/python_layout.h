// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The CPython layouts that the probes need to walk Python frames, and the frames they report. */
#pragma once

#include <linux/types.h>

/* Byte offsets. Each field's prefix names the CPython structure that the offset is in. */
struct python_layout {
    __u16 runtime_interpreter;
    __u16 runtime_gil_holder; /* either this or interpreter_gil_holder is 0 */
    __u16 interpreter_gil_holder;
    __u16 interpreter_threads;
    __u16 interpreter_collecting;
    __u16 interpreter_gc_counts; /* 0 if the garbage collector has no generations */
    __u16 thread_next;
    __u16 thread_id;
    __u16 thread_frame;
    __u16 thread_attachment; /* free-threaded builds only */
    __u16 has_cframe;        /* a flag: thread_frame points to a _PyCFrame, which holds the frame */
    __u16 cframe_frame;
    __u16 frame_previous;
    __u16 frame_code;
    __u16 frame_position;
    __u16 frame_locals;
    __u16 frame_bytecode_index; /* 0 unless each thread has its own copy of the bytecode */
    __u16 frame_bytes;          /* bytes to read to get every frame_ field except the locals */
    __u16 code_name;
    __u16 code_file;
    __u16 code_lines;
    __u16 code_first_line;
    /*
     * code_locals and code_stack_size locate a code object's counts of variables and stack slots.
     */
    __u16 code_locals;
    __u16 code_stack_size;
    __u16 code_bytecode_copies;
    __u16 code_cell_arguments; /* before 3.11 only, to find a method's class from `self` */
    __u16 code_bytes;          /* bytes to read to get the code_ fields above */
    __u16 code_instructions;   /* 0 where a frame's position is an index */
    __u16 string_text;         /* where the characters of an ASCII string begin */
};

/* pthread_self() is the thread pointer on x86-64, and a little below it on arm64. */
#define THREAD_POINTER_SLACK 4096
#define STACK_REF_TAGS 3UL /* low bits of a frame's code pointer that are not address bits */
#define PYTHON_GENERATION_BYTES 24     /* the size of CPython's struct gc_generation */
#define PYTHON_OBJECT_MAX_BYTES 255    /* the limit on frame_bytes and code_bytes */
#define PYTHON_BYTECODE_COPIES_START 8 /* offset of the entries in the array of copies */

/* Values of thread_attachment. */
#define PYTHON_THREAD_ATTACHED 1
#define PYTHON_THREAD_SUSPENDED 2

/* Offsets in builds that have a GIL. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_CELL_CONTENT 16
#define PYTHON_SEARCHED_CELLS 8 /* how many cells to search for `self` */

struct python_process {
    __u64 runtime; /* the address of _PyRuntime */
    __u64 runtime_bytes;
    struct python_layout layout;
};

struct python_frame {
    __u64 code;
    __u64 fingerprint; /* tells apart code objects that reuse one address */
    __u64 position;    /* its current instruction, as if it ran the code object's own bytecode */
    __u64 self_type;   /* before 3.11: the address of its first argument's type */
    __u32 address;     /* the low bits of the frame's address */
    __u32 slots;       /* a hash of the addresses in its variables and on its value stack */
};

static inline __u64 python_fingerprint(__u64 name, __u64 file, __u64 lines, __u32 first_line)
{
    return name + 3 * file + 7 * lines + ((__u64)first_line << 40);
}
