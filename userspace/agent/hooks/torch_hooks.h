// SPDX-License-Identifier: BSD-2-Clause
/* The hooks for PyTorch. Each comment names the function that the hook replaces. */
#pragma once

#include "agent/hooks/hook.h"

hook_handler torch_range_start;  /* _record_function_enter_new(name, arguments) -> record */
hook_handler torch_range_end;    /* _record_function_exit(record) */
hook_handler torch_backward;     /* run_backward(..., accumulate_grad=) */
hook_handler torch_new_iterator; /* __init__ and _reset of a DataLoader's iterator */
