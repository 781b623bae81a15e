// SPDX-License-Identifier: BSD-2-Clause
/* The names and descriptions of the methods that find steps. */
#include "analyze/core/step.h"

const struct step_method_info step_method_info[STEP_METHODS] = {
    [METHOD_NATIVE_FUNCTION] = {"function", "calls of the step function",
                                "calls of the native function that --step-function names"},
    [METHOD_PYTHON_FUNCTION] = {"function", "calls of the step function",
                                "calls of the function that --step-function names, as stacks show "
                                "them"},
    [METHOD_API] = {"api", "step calls", "calls of stallplane_step_begin"},
    [METHOD_NVTX] = {"nvtx", "NVTX ranges", "NVTX ranges named as steps"},
    [METHOD_TORCH_FETCH] = {"pytorch", "PyTorch DataLoader",
                            "DataLoader fetches followed by a backward", .means_training = true},
    [METHOD_TF_MAIN_THREAD] = {"tensorflow", "tf.data", "fetches from one tf.data dataset",
                               .means_training = true},
    [METHOD_TF_OTHER_THREAD] = {"tensorflow", "tf.data",
                                "fetches from one tf.data dataset, off the main thread",
                                .means_training = true},
    [METHOD_TF_FUNCTION] = {"tensorflow", "tf.function",
                            "calls of a tf.function that fetches from a tf.data dataset itself",
                            .means_training = true},
    [METHOD_KERAS_FETCH] = {"keras", "Keras", "batches that Keras fetched for JAX",
                            .means_training = true},
    [METHOD_TORCH_OPTIMIZER] = {"pytorch", "PyTorch optimiser",
                                "optimiser steps; no DataLoader fetch was seen on the thread",
                                .means_training = true},
    [METHOD_TORCH_BACKWARD] = {"pytorch", "PyTorch backward",
                               "backward passes; no fetch or optimiser step was seen on the thread",
                               .means_training = true},
    [METHOD_IMPORTED] = {"imported", "the profiler's markers", "step markers in the imported file"},
    [METHOD_IMPORTED_FETCH] = {"imported", "recovered from fetches",
                               "iterator events in the imported file, which marks no steps"},
    [METHOD_TORCH_EVALUATION] = {"pytorch", "PyTorch evaluation",
                                 "DataLoader fetches that no backward follows"},
    [METHOD_JITTED_LOOP] = {"inferred", "inferred from JAX",
                            "iterations of the Python loop that calls JAX's compiled functions"},
    [METHOD_PYTHON_LOOP] = {"inferred", "inferred from stacks",
                            "iterations of a Python loop, as its stacks show them"},
    [METHOD_REGULAR_READS] = {"inferred", "inferred from reads",
                              "reads from a pipe or socket, with regular work between them"},
};

void step_detail_deinit(struct step_detail *detail)
{
    period_set_deinit(&detail->inputs);
    vector_deinit(&detail->waits);
    vector_deinit(&detail->segments);
    vector_deinit(&detail->host_segments);
    vector_deinit(&detail->device_times);
}
