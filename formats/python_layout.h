// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the probes must know to walk an interpreter's frames, and what they bring back. */
#pragma once

#include <linux/types.h>

/* Byte offsets, each in the structure that its name begins with. */
struct python_layout {
    __u16 runtime_interpreter;
    __u16 runtime_gil_holder; /* one of these two is 0 */
    __u16 interpreter_gil_holder;
    __u16 interpreter_threads;
    __u16 interpreter_collecting;
    __u16 interpreter_gc_counts; /* 0 if the collector has no generations */
    __u16 thread_next;
    __u16 thread_id;
    __u16 thread_frame;
    __u16 thread_attachment; /* free-threaded builds only */
    __u16 has_cframe;        /* thread_frame leads to a structure that holds the frame */
    __u16 cframe_frame;
    __u16 frame_previous;
    __u16 frame_code;
    __u16 frame_position;
    __u16 frame_locals;
    __u16 frame_bytecode_index; /* 0 unless each thread has its own copy of the bytecode */
    __u16 frame_bytes;          /* enough to hold all of those but the locals */
    __u16 code_name;
    __u16 code_file;
    __u16 code_lines;
    __u16 code_first_line;
    __u16 code_locals; /* how many slots its frames have for each */
    __u16 code_stack_size;
    __u16 code_bytecode_copies;
    __u16 code_cell_arguments; /* only before 3.11, where a method's class is found from `self` */
    __u16 code_bytes;          /* enough to hold all of those */
    __u16 code_instructions;   /* 0 where a frame's position is an index */
    __u16 string_text;         /* of an ASCII string */
};

/* pthread_self() is the thread pointer on x86-64, and a little below it on arm64. */
#define THREAD_POINTER_SLACK 4096
#define STACK_REF_TAGS 3UL
#define PYTHON_GENERATION_BYTES 24
#define PYTHON_OBJECT_MAX_BYTES 255 /* of frame_bytes and code_bytes */
#define PYTHON_BYTECODE_COPIES_START 8

/* Values of thread_attachment. */
#define PYTHON_THREAD_ATTACHED 1
#define PYTHON_THREAD_SUSPENDED 2

/* Offsets in builds that have a GIL. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_CELL_CONTENT 16
#define PYTHON_SEARCHED_CELLS 8 /* for the one that holds `self` */

struct python_process {
    __u64 runtime; /* the address of _PyRuntime */
    __u64 runtime_bytes;
    struct python_layout layout;
};

struct python_frame {
    __u64 code;
    __u64 fingerprint; /* the address of a code object is reused once it has been freed */
    __u64 position;    /* as if the thread ran the code object's own copy of the bytecode */
    __u64 self_type;   /* before 3.11: the address of its first argument's type */
    __u32 address;     /* the low bits */
    __u32 slots;       /* a hash of the addresses in its variables and on its value stack */
};

static inline __u64 python_fingerprint(__u64 name, __u64 file, __u64 lines, __u32 first_line)
{
    return name + 3 * file + 7 * lines + ((__u64)first_line << 40);
}
