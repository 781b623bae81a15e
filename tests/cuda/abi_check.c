// SPDX-License-Identifier: BSD-2-Clause
/* Compiles only if the agent's own declarations agree with NVIDIA's headers. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "agent/cupti/cupti_abi.h"
#include "agent/nvtx_abi.h"
#include "release.h"

#define SAME_VALUE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define STARTS_AT(ours, our_field, theirs, their_field)                                            \
    _Static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field), #our_field)
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    STARTS_AT(ours, our_field, theirs, their_field);                                               \
    _Static_assert(sizeof(__typeof__(((struct ours *)0)->our_field)) ==                            \
                       sizeof(__typeof__(((theirs *)0)->their_field)),                             \
                   #our_field)

SAME_VALUE(RESULT_OK, CUPTI_SUCCESS);
SAME_VALUE(RESULT_INVALID_OPERATION, CUPTI_ERROR_INVALID_OPERATION);
SAME_VALUE(RESULT_OUT_OF_MEMORY, CUPTI_ERROR_OUT_OF_MEMORY);
SAME_VALUE(RESULT_NOT_IMPLEMENTED, CUPTI_ERROR_API_NOT_IMPLEMENTED);
SAME_VALUE(RESULT_NOT_COMPATIBLE, CUPTI_ERROR_NOT_COMPATIBLE);
SAME_VALUE(RESULT_END_OF_BUFFER, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME_VALUE(RESULT_NOT_INITIALIZED, CUPTI_ERROR_NOT_INITIALIZED);
SAME_VALUE(RESULT_VIRTUAL_GPU, CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED);
SAME_VALUE(RESULT_NO_PRIVILEGE, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME_VALUE(RESULT_MULTIPLE_SUBSCRIBERS, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_VALUE(RESULT_HYPERVISOR, CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES);
SAME_VALUE(RESULT_CONFIDENTIAL, CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED);
SAME_VALUE(RESULT_MINING_CARD, CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED);
#if SINCE(13_0)
SAME_VALUE(RESULT_MIG, CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED);
SAME_VALUE(RESULT_SLI, CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED);
SAME_VALUE(RESULT_WSL, CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED);
#endif
SAME_VALUE(RESULT_UNKNOWN, CUPTI_ERROR_UNKNOWN);

SAME_VALUE(ACTIVITY_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_VALUE(ACTIVITY_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_VALUE(ACTIVITY_DRIVER_CALL, CUPTI_ACTIVITY_KIND_DRIVER);
SAME_VALUE(ACTIVITY_RUNTIME_CALL, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME_VALUE(ACTIVITY_DEVICE, CUPTI_ACTIVITY_KIND_DEVICE);
SAME_VALUE(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(ACTIVITY_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME_VALUE(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_VALUE(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_VALUE(THREAD_IDS_OF_SYSTEM, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME_VALUE(THREAD_IDS_BY_DEFAULT, CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
SAME_VALUE(ACTIVITY_INTERNAL_LAUNCH, CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API);
SAME_VALUE(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_VALUE(ACTIVITY_OVERHEAD, CUPTI_ACTIVITY_KIND_OVERHEAD);
SAME_VALUE(ACTIVITY_MEMORY, CUPTI_ACTIVITY_KIND_MEMORY2);
SAME_VALUE(ACTIVITY_GRAPH, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
SAME_VALUE(CALLBACK_DEVICE_RESET, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020);
SAME_VALUE(CALLBACK_ON_ENTRY, CUPTI_API_ENTER);
SAME_VALUE(OBJECT_THREAD, CUPTI_ACTIVITY_OBJECT_THREAD);
SAME_VALUE(MEMORY_ALLOCATED, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION);
SAME_VALUE(MEMORY_RELEASED, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE);
SAME_VALUE(OVERHEAD_COMPILER, CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER);
SAME_VALUE(OVERHEAD_FLUSH, CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH);
SAME_VALUE(OVERHEAD_INSTRUMENTATION, CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION);
SAME_VALUE(OVERHEAD_RESOURCE, CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE);
_Static_assert((int)CUPTI_DRIVER_TRACE_CBID_SIZE <= CALLBACK_IDS &&
                   (int)CUPTI_RUNTIME_TRACE_CBID_SIZE <= CALLBACK_IDS,
               "room for every call");
SAME_FIELD(callback_call, site, CUpti_CallbackData, callbackSite);

#if SINCE(12_4)
SAME_VALUE(DOMAIN_STATE, CUPTI_CB_DOMAIN_STATE);
SAME_VALUE(CALLBACK_FATAL_ERROR, CUPTI_CBID_STATE_FATAL_ERROR);
SAME_VALUE(OVERHEAD_MODULE_LOADING, CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING);
SAME_VALUE(OVERHEAD_FUNCTION_LOADING, CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING);
SAME_VALUE(OVERHEAD_COMMAND_BUFFER_FULL, CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL);
SAME_FIELD(callback_state, result, CUpti_StateData, notification.result);
SAME_FIELD(callback_state, message, CUpti_StateData, notification.message);
SAME_FIELD(activity_overhead, correlation, overhead_record, correlationId);
SAME_FIELD(activity_overhead, data, overhead_record, overheadData);
#endif
#if SINCE(12_8)
SAME_VALUE(OVERHEAD_BUFFER_REQUEST, CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST);
#endif
#if SINCE(13_0)
SAME_VALUE(SUBSCRIBER_NAME_BYTES, CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN);
SAME_FIELD(subscription, size, CUpti_SubscriberParams, structSize);
SAME_FIELD(subscription, name, CUpti_SubscriberParams, subscriberName);
SAME_FIELD(subscription, holder, CUpti_SubscriberParams, oldSubscriberName);
SAME_FIELD(subscription, holder_bytes, CUpti_SubscriberParams, oldSubscriberSize);
#endif

SAME_FIELD(activity_overhead, overhead, overhead_record, overheadKind);
SAME_FIELD(activity_overhead, object, overhead_record, objectKind);
SAME_FIELD(activity_overhead, tid, overhead_record, objectId.pt.threadId);
SAME_FIELD(activity_overhead, start, overhead_record, start);
SAME_FIELD(activity_overhead, end, overhead_record, end);

SAME_FIELD(activity_memory, operation, memory_record, memoryOperationType);
SAME_FIELD(activity_memory, memory, memory_record, memoryKind);
SAME_FIELD(activity_memory, address, memory_record, address);
SAME_FIELD(activity_memory, bytes, memory_record, bytes);
SAME_FIELD(activity_memory, time, memory_record, timestamp);
SAME_FIELD(activity_memory, device, memory_record, deviceId);

SAME_FIELD(activity_graph, correlation, graph_record, correlationId);
SAME_FIELD(activity_graph, start, graph_record, start);
SAME_FIELD(activity_graph, end, graph_record, end);
SAME_FIELD(activity_graph, device, graph_record, deviceId);
SAME_FIELD(activity_graph, graph, graph_record, graphId);
SAME_FIELD(activity_graph, stream, graph_record, streamId);
SAME_FIELD(activity_kernel, graph, kernel_record, graphId);
SAME_FIELD(activity_transfer, graph, copy_record, graphId);
SAME_FIELD(activity_transfer, graph, memset_record, graphId);
SAME_FIELD(activity_transfer, peer_copy_graph, peer_copy_record, graphId);

SAME_FIELD(activity_kernel, registers, kernel_record, registersPerThread);
SAME_FIELD(activity_kernel, start, kernel_record, start);
SAME_FIELD(activity_kernel, end, kernel_record, end);
SAME_FIELD(activity_kernel, device, kernel_record, deviceId);
SAME_FIELD(activity_kernel, stream, kernel_record, streamId);
SAME_FIELD(activity_kernel, grid[0], kernel_record, gridX);
SAME_FIELD(activity_kernel, grid[2], kernel_record, gridZ);
SAME_FIELD(activity_kernel, block[0], kernel_record, blockX);
SAME_FIELD(activity_kernel, block[2], kernel_record, blockZ);
SAME_FIELD(activity_kernel, static_shared_bytes, kernel_record, staticSharedMemory);
SAME_FIELD(activity_kernel, dynamic_shared_bytes, kernel_record, dynamicSharedMemory);
SAME_FIELD(activity_kernel, correlation, kernel_record, correlationId);
SAME_FIELD(activity_kernel, name, kernel_record, name);

SAME_FIELD(activity_transfer, bytes, copy_record, bytes);
SAME_FIELD(activity_transfer, start, copy_record, start);
SAME_FIELD(activity_transfer, end, copy_record, end);
SAME_FIELD(activity_transfer, device, copy_record, deviceId);
SAME_FIELD(activity_transfer, stream, copy_record, streamId);
SAME_FIELD(activity_transfer, direction, copy_record, copyKind);
SAME_FIELD(activity_transfer, from_memory, copy_record, srcKind);
SAME_FIELD(activity_transfer, to_memory, copy_record, dstKind);
SAME_FIELD(activity_transfer, correlation, copy_record, correlationId);

SAME_FIELD(activity_transfer, bytes, peer_copy_record, bytes);
SAME_FIELD(activity_transfer, start, peer_copy_record, start);
SAME_FIELD(activity_transfer, end, peer_copy_record, end);
SAME_FIELD(activity_transfer, device, peer_copy_record, deviceId);
SAME_FIELD(activity_transfer, stream, peer_copy_record, streamId);
SAME_FIELD(activity_transfer, direction, peer_copy_record, copyKind);
SAME_FIELD(activity_transfer, from_memory, peer_copy_record, srcKind);
SAME_FIELD(activity_transfer, to_memory, peer_copy_record, dstKind);
SAME_FIELD(activity_transfer, peer_copy_correlation, peer_copy_record, correlationId);

SAME_FIELD(activity_transfer, bytes, memset_record, bytes);
SAME_FIELD(activity_transfer, start, memset_record, start);
SAME_FIELD(activity_transfer, end, memset_record, end);
SAME_FIELD(activity_transfer, device, memset_record, deviceId);
SAME_FIELD(activity_transfer, stream, memset_record, streamId);
SAME_FIELD(activity_transfer, correlation, memset_record, correlationId);

SAME_FIELD(activity_call, callback_id, CUpti_ActivityAPI, cbid);
SAME_FIELD(activity_call, start, CUpti_ActivityAPI, start);
SAME_FIELD(activity_call, end, CUpti_ActivityAPI, end);
SAME_FIELD(activity_call, tid, CUpti_ActivityAPI, threadId);
SAME_FIELD(activity_call, correlation, CUpti_ActivityAPI, correlationId);
SAME_FIELD(activity_call, result, CUpti_ActivityAPI, returnValue);

SAME_FIELD(activity_device, bandwidth_kb_per_s, device_record, globalMemoryBandwidth);
SAME_FIELD(activity_device, memory_bytes, device_record, globalMemorySize);
SAME_FIELD(activity_device, clock_khz, device_record, coreClockRate);
SAME_FIELD(activity_device, multiprocessors, device_record, numMultiprocessors);
SAME_FIELD(activity_device, compute_major, device_record, computeCapabilityMajor);
SAME_FIELD(activity_device, compute_minor, device_record, computeCapabilityMinor);
SAME_FIELD(activity_device, id, device_record, id);
SAME_FIELD(activity_device, uuid, device_record, uuid);
SAME_FIELD(activity_device, name, device_record, name);
SAME_FIELD(activity_device, is_visible, device_record, isCudaVisible);
SAME_FIELD(activity_device, is_mig, device_record, isMigEnabled);
SAME_FIELD(activity_device, mig_uuid, device_record, migUuid);

SAME_VALUE(NVTX_CALLBACKS_TABLE, NVTX_ETID_CALLBACKS);
SAME_VALUE(NVTX_CORE, NVTX_CB_MODULE_CORE);
SAME_VALUE(NVTX_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME_VALUE(NVTX_MARK_EX, NVTX_CBID_CORE_MarkEx);
SAME_VALUE(NVTX_MARK_A, NVTX_CBID_CORE_MarkA);
SAME_VALUE(NVTX_MARK_W, NVTX_CBID_CORE_MarkW);
SAME_VALUE(NVTX_START_EX, NVTX_CBID_CORE_RangeStartEx);
SAME_VALUE(NVTX_START_A, NVTX_CBID_CORE_RangeStartA);
SAME_VALUE(NVTX_START_W, NVTX_CBID_CORE_RangeStartW);
SAME_VALUE(NVTX_END, NVTX_CBID_CORE_RangeEnd);
SAME_VALUE(NVTX_PUSH_EX, NVTX_CBID_CORE_RangePushEx);
SAME_VALUE(NVTX_PUSH_A, NVTX_CBID_CORE_RangePushA);
SAME_VALUE(NVTX_PUSH_W, NVTX_CBID_CORE_RangePushW);
SAME_VALUE(NVTX_POP, NVTX_CBID_CORE_RangePop);
SAME_VALUE(NVTX_DOMAIN_MARK, NVTX_CBID_CORE2_DomainMarkEx);
SAME_VALUE(NVTX_DOMAIN_START, NVTX_CBID_CORE2_DomainRangeStartEx);
SAME_VALUE(NVTX_DOMAIN_END, NVTX_CBID_CORE2_DomainRangeEnd);
SAME_VALUE(NVTX_DOMAIN_PUSH, NVTX_CBID_CORE2_DomainRangePushEx);
SAME_VALUE(NVTX_DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME_VALUE(NVTX_REGISTER_A, NVTX_CBID_CORE2_DomainRegisterStringA);
SAME_VALUE(NVTX_REGISTER_W, NVTX_CBID_CORE2_DomainRegisterStringW);
SAME_VALUE(NVTX_CREATE_DOMAIN_A, NVTX_CBID_CORE2_DomainCreateA);
SAME_VALUE(NVTX_CREATE_DOMAIN_W, NVTX_CBID_CORE2_DomainCreateW);
SAME_VALUE(NVTX_TEXT_NARROW, NVTX_MESSAGE_TYPE_ASCII);
SAME_VALUE(NVTX_TEXT_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME_VALUE(NVTX_TEXT_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);

SAME_FIELD(nvtx_attributes, size, nvtxEventAttributes_t, size);
SAME_FIELD(nvtx_attributes, text_type, nvtxEventAttributes_t, messageType);
SAME_FIELD(nvtx_attributes, text, nvtxEventAttributes_t, message);

STARTS_AT(nvtx_callbacks, get_slots, NvtxExportTableCallbacks, GetModuleFunctionTable);

SAME_VALUE(NVTX_EXTENDED_PAYLOAD, NVTX_PAYLOAD_TYPE_EXT);
SAME_VALUE(NVTX_FIRST_STATIC_SCHEMA, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START);
SAME_VALUE(NVTX_PAYLOAD_MODULE, NVTX_EXT_PAYLOAD_MODULEID);
SAME_VALUE(NVTX_PUSH_WITH_PAYLOAD, NVTX3EXT_CBID_nvtxRangePushPayload);
SAME_VALUE(NVTX_POP_WITH_PAYLOAD, NVTX3EXT_CBID_nvtxRangePopPayload);
SAME_FIELD(nvtx_attributes, payload_type, nvtxEventAttributes_t, payloadType);
SAME_FIELD(nvtx_attributes, payload_count, nvtxEventAttributes_t, reserved0);
STARTS_AT(nvtx_attributes, payloads, nvtxEventAttributes_t, payload);
SAME_FIELD(nvtx_payload, schema, nvtxPayloadData_t, schemaId);
SAME_FIELD(nvtx_payload, size_bytes, nvtxPayloadData_t, size);
STARTS_AT(nvtx_payload, data, nvtxPayloadData_t, payload);
SAME_FIELD(nvtx_extension, module, nvtxExtModuleInfo_t, moduleId);
SAME_FIELD(nvtx_extension, segment_count, nvtxExtModuleInfo_t, segmentsCount);
STARTS_AT(nvtx_extension, segments, nvtxExtModuleInfo_t, segments);
SAME_FIELD(nvtx_segment, slot_count, nvtxExtModuleSegment_t, slotCount);
STARTS_AT(nvtx_segment, slots, nvtxExtModuleSegment_t, functionSlots);
