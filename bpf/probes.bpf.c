// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* All probes are in one translation unit, so that clang builds them with no BPF linker. */
#include "iterator.bpf.h"
#include "lifecycle.bpf.h"
#include "marks.bpf.h"
#include "sample.bpf.h"
#include "sched.bpf.h"
#include "syscall.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
