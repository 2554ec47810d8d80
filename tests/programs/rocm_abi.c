/*
 * Compiles only if the ROCm back end's declarations agree with AMD's headers. The test defines
 * SINGLE_EVENTS, LATE_SCRATCH and SCRATCH_BYTES for the layouts that a version number does not fix.
 */
#if __has_include(<rocprofiler-sdk/version.h>)
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/version.h>
#if __has_include(<rocprofiler-sdk/experimental/registration.h>)
#include <rocprofiler-sdk/experimental/registration.h>
#define ATTACH
#endif

#include <opscope/trace_records.h>

#include <rocm/abi.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs)
#define VALUE(ours, theirs) SAME(ours, ROCPROFILER_##theirs)
#define MEMBER(type, member) (((type *)0)->member)
#define AT(ours, our_member, type, member)                               \
	SAME(offsetof(struct ours, our_member), offsetof(type, member)); \
	SAME(sizeof(MEMBER(struct ours, our_member)), sizeof(MEMBER(type, member)))
#define RECORD(name) rocprofiler_buffer_tracing_##name##_record_t
#define DATA(name) rocprofiler_callback_tracing_##name##_data_t
#define HEAD(ours, type)                             \
	AT(ours, record.size, type, size);           \
	AT(ours, record.kind, type, kind);           \
	AT(ours, record.operation, type, operation); \
	SAME(sizeof(struct ours) <= sizeof(type), 1)
#define TIMES(ours, type)                       \
	HEAD(ours, type);                       \
	AT(ours, start, type, start_timestamp); \
	AT(ours, end, type, end_timestamp)
#define CALL(ours, type)                   \
	TIMES(ours, type);                 \
	AT(ours, thread, type, thread_id); \
	AT(ours, id.external, type, correlation_id.external)
#define CALLS(ours)                                         \
	CALL(ours, RECORD(hip_api));                        \
	CALL(ours, RECORD(hsa_api));                        \
	SAME(sizeof(struct ours), sizeof(RECORD(hip_api))); \
	SAME(sizeof(struct ours), sizeof(RECORD(hsa_api)))
#define SCRATCH(ours)                                                           \
	AT(ours, use.agent, RECORD(scratch_memory), agent_id);                  \
	AT(ours, use.queue, RECORD(scratch_memory), queue_id);                  \
	AT(ours, use.thread, RECORD(scratch_memory), thread_id);                \
	AT(ours, use.start, RECORD(scratch_memory), start_timestamp);           \
	AT(ours, use.end, RECORD(scratch_memory), end_timestamp);               \
	AT(ours, id.external, RECORD(scratch_memory), correlation_id.external); \
	AT(ours, flags, RECORD(scratch_memory), flags)
#define CALLBACK(ours)                                                                         \
	AT(ours, id.external, rocprofiler_callback_tracing_record_t, correlation_id.external); \
	AT(ours, what.kind, rocprofiler_callback_tracing_record_t, kind);                      \
	AT(ours, what.operation, rocprofiler_callback_tracing_record_t, operation);            \
	AT(ours, what.phase, rocprofiler_callback_tracing_record_t, phase);                    \
	AT(ours, what.payload, rocprofiler_callback_tracing_record_t, payload);                \
	SAME(sizeof(struct ours), sizeof(rocprofiler_callback_tracing_record_t))
#define API(ours, name)                       \
	VALUE(ours, BUFFER_TRACING_##name);   \
	VALUE(ours, CALLBACK_TRACING_##name); \
	VALUE(ours, EXTERNAL_CORRELATION_REQUEST_##name)
#define CAUSES(migration, eviction)           \
	VALUE(0, migration##_PREFETCH);       \
	VALUE(1, migration##_PAGEFAULT_GPU);  \
	VALUE(2, migration##_PAGEFAULT_CPU);  \
	VALUE(3, migration##_TTM_EVICTION);   \
	VALUE(0, eviction##_SVM);             \
	VALUE(1, eviction##_USERPTR);         \
	VALUE(2, eviction##_TTM);             \
	VALUE(3, eviction##_SUSPEND);         \
	VALUE(4, eviction##_CRIU_CHECKPOINT); \
	VALUE(5, eviction##_CRIU_RESTORE)

VALUE(SDK_SUCCESS, STATUS_SUCCESS);
VALUE(SDK_LOSSLESS, BUFFER_POLICY_LOSSLESS);
VALUE(SDK_CATEGORY_TRACING, BUFFER_CATEGORY_TRACING);
VALUE(SDK_AGENT_VERSION, AGENT_INFO_VERSION_0);
VALUE(SDK_AGENT_CPU, AGENT_TYPE_CPU);
API(SDK_HSA_CORE, HSA_CORE_API);
API(SDK_HSA_AMD, HSA_AMD_EXT_API);
API(SDK_HSA_IMAGE, HSA_IMAGE_EXT_API);
API(SDK_HSA_FINALIZE, HSA_FINALIZE_EXT_API);
API(SDK_HIP_RUNTIME, HIP_RUNTIME_API);
API(SDK_HIP_COMPILER, HIP_COMPILER_API);
API(SDK_MARKER, MARKER_CORE_API);
VALUE(SDK_COPY, BUFFER_TRACING_MEMORY_COPY);
VALUE(SDK_DISPATCH, BUFFER_TRACING_KERNEL_DISPATCH);
VALUE(SDK_CALLBACK_CODE, CALLBACK_TRACING_CODE_OBJECT);
VALUE(SDK_REQUEST_COPY, EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
VALUE(SDK_REQUEST_DISPATCH, EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
VALUE(SDK_PHASE_ENTER, CALLBACK_PHASE_ENTER);
VALUE(SDK_PHASE_ENTER, CALLBACK_PHASE_LOAD);
VALUE(SDK_PHASE_EXIT, CALLBACK_PHASE_EXIT);
VALUE(SDK_PHASE_EXIT, CALLBACK_PHASE_UNLOAD);
VALUE(SDK_CODE_OBJECT, CODE_OBJECT_LOAD);
VALUE(SDK_CODE_KERNEL, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
VALUE(SDK_MARK, MARKER_CORE_API_ID_roctxMarkA);
VALUE(SDK_RANGE_PUSH, MARKER_CORE_API_ID_roctxRangePushA);
VALUE(SDK_RANGE_POP, MARKER_CORE_API_ID_roctxRangePop);
VALUE(SDK_RANGE_START, MARKER_CORE_API_ID_roctxRangeStartA);
VALUE(SDK_RANGE_STOP, MARKER_CORE_API_ID_roctxRangeStop);
VALUE(OPTRACE_COPY_HOST_TO_HOST, MEMORY_COPY_HOST_TO_HOST);
VALUE(OPTRACE_COPY_HOST_TO_DEVICE, MEMORY_COPY_HOST_TO_DEVICE);
VALUE(OPTRACE_COPY_DEVICE_TO_HOST, MEMORY_COPY_DEVICE_TO_HOST);
VALUE(OPTRACE_COPY_DEVICE_TO_DEVICE, MEMORY_COPY_DEVICE_TO_DEVICE);
VALUE(OPTRACE_SCRATCH_ALLOCATE, SCRATCH_MEMORY_ALLOC);
VALUE(OPTRACE_SCRATCH_FREE, SCRATCH_MEMORY_FREE);
VALUE(OPTRACE_SCRATCH_RECLAIM, SCRATCH_MEMORY_ASYNC_RECLAIM);

AT(sdk_tool, initialize, rocprofiler_tool_configure_result_t, initialize);
AT(sdk_tool, finalize, rocprofiler_tool_configure_result_t, finalize);
SAME(sizeof(struct sdk_tool), sizeof(rocprofiler_tool_configure_result_t));
#ifdef ATTACH
AT(sdk_attach_tool, attach, rocprofiler_tool_configure_attach_result_t, tool_attach);
AT(sdk_attach_tool, detach, rocprofiler_tool_configure_attach_result_t, tool_detach);
SAME(sizeof(struct sdk_attach_tool), sizeof(rocprofiler_tool_configure_attach_result_t));
#endif

AT(sdk_agent, handle, rocprofiler_agent_v0_t, id);
AT(sdk_agent, type, rocprofiler_agent_v0_t, type);
AT(sdk_agent, gpu_id, rocprofiler_agent_v0_t, gpu_id);
AT(sdk_agent, node, rocprofiler_agent_v0_t, node_id);
SAME(sizeof(struct sdk_agent) <= sizeof(rocprofiler_agent_v0_t), 1);

AT(sdk_header, category, rocprofiler_record_header_t, category);
AT(sdk_header, payload, rocprofiler_record_header_t, payload);

CALL(sdk_copy, RECORD(memory_copy));
AT(sdk_copy, to, RECORD(memory_copy), dst_agent_id);
AT(sdk_copy, from, RECORD(memory_copy), src_agent_id);
AT(sdk_copy, bytes, RECORD(memory_copy), bytes);

CALL(sdk_dispatch, RECORD(kernel_dispatch));
AT(sdk_dispatch, agent, RECORD(kernel_dispatch), dispatch_info.agent_id);
AT(sdk_dispatch, queue, RECORD(kernel_dispatch), dispatch_info.queue_id);
AT(sdk_dispatch, kernel, RECORD(kernel_dispatch), dispatch_info.kernel_id);
AT(sdk_dispatch, private_bytes, RECORD(kernel_dispatch), dispatch_info.private_segment_size);
AT(sdk_dispatch, group_bytes, RECORD(kernel_dispatch), dispatch_info.group_segment_size);
AT(sdk_dispatch, group, RECORD(kernel_dispatch), dispatch_info.workgroup_size);
AT(sdk_dispatch, grid, RECORD(kernel_dispatch), dispatch_info.grid_size);

AT(sdk_marker, text, DATA(marker_api), args.roctxMarkA.message);
AT(sdk_marker, text, DATA(marker_api), args.roctxRangePushA.message);
AT(sdk_marker, text, DATA(marker_api), args.roctxRangeStartA.message);
AT(sdk_marker, id, DATA(marker_api), args.roctxRangeStop.id);
AT(sdk_marker, result, DATA(marker_api), retval.roctx_range_id_t_retval);

AT(sdk_code_object, id, DATA(code_object_load), code_object_id);
AT(sdk_code_object, agent, DATA(code_object_load), rocp_agent);
AT(sdk_code_object, uri, DATA(code_object_load), uri);
AT(sdk_code_object, address, DATA(code_object_load), load_base);
AT(sdk_code_object, bytes, DATA(code_object_load), load_size);
AT(sdk_kernel, id, DATA(code_object_kernel_symbol_register), kernel_id);
AT(sdk_kernel, object, DATA(code_object_kernel_symbol_register), code_object_id);
AT(sdk_kernel, name, DATA(code_object_kernel_symbol_register), kernel_name);
AT(sdk_kernel, descriptor, DATA(code_object_kernel_symbol_register), kernel_object);

#if ROCPROFILER_VERSION_MAJOR == 1
AT(sdk_client_v1, name, rocprofiler_client_id_t, name);
CALLS(sdk_call_v1);
CALLBACK(sdk_callback_v1);
SCRATCH(sdk_scratch_v1);
#ifdef SCRATCH_BYTES
AT(sdk_scratch_v1, bytes, RECORD(scratch_memory), allocation_size);
#else
SAME(offsetof(struct sdk_scratch_v1, bytes), sizeof(RECORD(scratch_memory)));
#endif
VALUE(SDK_SCRATCH_V1, BUFFER_TRACING_SCRATCH_MEMORY);
VALUE(SDK_MIGRATE_EVENT_V1, BUFFER_TRACING_KFD_EVENT_PAGE_MIGRATE);
VALUE(SDK_FAULT_EVENT_V1, BUFFER_TRACING_KFD_EVENT_PAGE_FAULT);
VALUE(SDK_QUEUE_EVENT_V1, BUFFER_TRACING_KFD_EVENT_QUEUE);
VALUE(SDK_DROPPED_V1, BUFFER_TRACING_KFD_EVENT_DROPPED_EVENTS);
VALUE(SDK_MIGRATE_V1, BUFFER_TRACING_KFD_PAGE_MIGRATE);
VALUE(SDK_FAULT_V1, BUFFER_TRACING_KFD_PAGE_FAULT);
VALUE(SDK_EVICTION_V1, BUFFER_TRACING_KFD_QUEUE);
VALUE(SDK_FAULT_FIRST_WRITE, KFD_PAGE_FAULT_WRITE_FAULT_MIGRATED);
CAUSES(KFD_PAGE_MIGRATE, KFD_QUEUE_EVICT);
TIMES(sdk_migrate_v1, RECORD(kfd_page_migrate));
AT(sdk_migrate_v1, first, RECORD(kfd_page_migrate), start_address);
AT(sdk_migrate_v1, limit, RECORD(kfd_page_migrate), end_address);
AT(sdk_migrate_v1, from, RECORD(kfd_page_migrate), src_agent);
AT(sdk_migrate_v1, to, RECORD(kfd_page_migrate), dst_agent);
TIMES(sdk_fault_v1, RECORD(kfd_page_fault));
AT(sdk_fault_v1, agent, RECORD(kfd_page_fault), agent_id);
AT(sdk_fault_v1, address, RECORD(kfd_page_fault), address);
TIMES(sdk_eviction_v1, RECORD(kfd_queue));
AT(sdk_eviction_v1, agent, RECORD(kfd_queue), agent_id);
HEAD(sdk_dropped_v1, RECORD(kfd_event_dropped_events));
AT(sdk_dropped_v1, count, RECORD(kfd_event_dropped_events), count);
#else
AT(sdk_client_v0, name, rocprofiler_client_id_t, name);
CALLS(sdk_call_v0);
CALLBACK(sdk_callback_v0);
#ifdef LATE_SCRATCH
SCRATCH(sdk_scratch_late_v0);
#else
SCRATCH(sdk_scratch_early_v0);
#endif
VALUE(SDK_SCRATCH_V0, BUFFER_TRACING_SCRATCH_MEMORY);
VALUE(SDK_DRIVER_V0, BUFFER_TRACING_PAGE_MIGRATION);
CAUSES(PAGE_MIGRATION_TRIGGER, PAGE_MIGRATION_QUEUE_SUSPEND_TRIGGER);
#ifdef SINGLE_EVENTS
#define EVENT(ours, theirs) AT(sdk_event, ours, RECORD(page_migration), args.theirs)
VALUE(SDK_EVENT_MIGRATE, PAGE_MIGRATION_PAGE_MIGRATE_START);
VALUE(SDK_EVENT_MIGRATED, PAGE_MIGRATION_PAGE_MIGRATE_END);
VALUE(SDK_EVENT_FAULT, PAGE_MIGRATION_PAGE_FAULT_START);
VALUE(SDK_EVENT_FAULTED, PAGE_MIGRATION_PAGE_FAULT_END);
VALUE(SDK_EVENT_EVICT, PAGE_MIGRATION_QUEUE_EVICTION);
VALUE(SDK_EVENT_RESTORE, PAGE_MIGRATION_QUEUE_RESTORE);
VALUE(SDK_EVENT_DROPPED, PAGE_MIGRATION_DROPPED_EVENT);
SAME(sizeof(struct sdk_event), sizeof(RECORD(page_migration)));
AT(sdk_event, time, RECORD(page_migration), timestamp);
EVENT(migrate.first, page_migrate_start.start_addr);
EVENT(migrate.to, page_migrate_start.to_agent);
EVENT(migrate.first, page_migrate_end.start_addr);
EVENT(migrate.last, page_migrate_end.end_addr);
EVENT(migrate.from, page_migrate_end.from_agent);
EVENT(migrate.to, page_migrate_end.to_agent);
EVENT(migrate.cause, page_migrate_end.trigger);
EVENT(fault.agent, page_fault_start.agent_id);
EVENT(fault.address, page_fault_start.address);
EVENT(fault.agent, page_fault_end.agent_id);
EVENT(fault.address, page_fault_end.address);
EVENT(evict.agent, queue_eviction.agent_id);
EVENT(evict.cause, queue_eviction.trigger);
EVENT(restore.agent, queue_restore.agent_id);
EVENT(dropped, dropped_event.dropped_events_count);
#else
#define SPAN(ours, theirs) AT(sdk_span, ours, RECORD(page_migration), theirs)
VALUE(SDK_SPAN_MIGRATE, PAGE_MIGRATION_PAGE_MIGRATE);
VALUE(SDK_SPAN_FAULT, PAGE_MIGRATION_PAGE_FAULT);
VALUE(SDK_SPAN_EVICTION, PAGE_MIGRATION_QUEUE_SUSPEND);
SAME(sizeof(struct sdk_span), sizeof(RECORD(page_migration)));
TIMES(sdk_span, RECORD(page_migration));
SPAN(migrate.first, page_migrate.start_addr);
SPAN(migrate.last, page_migrate.end_addr);
SPAN(migrate.from_gpu_id, page_migrate.from_node);
SPAN(migrate.to_gpu_id, page_migrate.to_node);
SPAN(migrate.cause, page_migrate.trigger);
SPAN(fault.gpu_id, page_fault.node_id);
SPAN(fault.address, page_fault.address);
SPAN(eviction.gpu_id, queue_suspend.node_id);
SPAN(eviction.cause, queue_suspend.trigger);
#endif
#endif
#endif
