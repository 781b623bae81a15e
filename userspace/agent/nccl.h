// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads the payloads of NCCL's NVTX ranges: which collective, how large, and in which communicator.
 * Calls are counted even outside a recording, so that a call has the same number on every rank.
 */
#pragma once

#include "agent/nvtx_abi.h"

/* Any thread may call it. It does not block or allocate. */
void nccl_read_payload(const struct nvtx_payload *payload);
