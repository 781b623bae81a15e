// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the real NCCL does only with a GPU: it makes communicators, and launches kernels. The
 * payloads are laid out as in NCCL 2.25 and later, and go through NVIDIA's NVTX headers.
 */
#include <nvtx3/nvToolsExtPayload.h>

#include "double.h"

#define INIT_RANK_SCHEMA 0
#define STREAM 20

static nvtxDomainHandle_t domain(void)
{
    static nvtxDomainHandle_t handle;

    return handle = handle ?: nvtxDomainCreateA("NCCL");
}

static nvtxEventAttributes_t named(const char *name)
{
    return (nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
}

/* Returns the nesting depth of its NVTX range. */
int double_nccl_join(uint64_t communicator, int ranks, int rank)
{
    struct {
        uint64_t communicator;
        int ranks, rank, device;
    } fields = {communicator, ranks, rank};
    nvtxPayloadData_t payload = {NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + INIT_RANK_SCHEMA,
                                 sizeof(fields), &fields};
    nvtxEventAttributes_t attributes = named("ncclCommInitRank");
    int depth = nvtxDomainRangePushEx(domain(), &attributes);

    nvtxRangePopPayload(domain(), &payload, 1);
    return depth;
}

/* For a reduction, a send or a receive. With a duration, it launches the kernel too. */
void double_nccl_call(int schema, uint64_t communicator, uint64_t bytes, int peer,
                      uint64_t duration_ns)
{
    struct {
        uint64_t communicator, bytes;
        int peer;
    } fields = {communicator, bytes, peer};
    nvtxPayloadData_t payloads[] = {
        {NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + schema, sizeof(fields), &fields}};
    nvtxEventAttributes_t attributes = named("ncclCall");
    struct double_op op = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .stream = STREAM,
                           .duration_ns = duration_ns, .name = "ncclDevKernel_Generic"};

    attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    attributes.reserved0 = 1;
    attributes.payload.ullValue = (uintptr_t)payloads;
    nvtxDomainRangePushEx(domain(), &attributes);
    if (duration_ns)
        double_submit(&(struct double_call){
            .driver_id = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, .ops = &op, .op_count = 1});
    nvtxDomainRangePop(domain());
}

/* XLA makes this query before it decides where to send its annotations. */
bool double_has_nvtx_domain(const char *name)
{
    return nvtxDomainCreateA(name) != NULL;
}
