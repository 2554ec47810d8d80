/* The ROCm back end: a tool of ROCprofiler-SDK that writes what it hears to the tracing service. */
#ifndef ROCM_H
#define ROCM_H

#include <opscope/base.h>
#include <opscope/trace_source.h>

#include "abi.h"

/* sdk.c */

extern struct sdk_functions sdk;
extern bool sdk_is_v1;

/* Says why, if it fails. */
bool sdk_bind(uint32_t version);
void rocm_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether a record of @size has the @needed bytes. If not, it is counted as lost. */
bool rocm_fits(uint64_t size, size_t needed);
void rocm_reject(uint64_t size);

void rocm_list_devices(void);
uint32_t rocm_device(uint64_t agent);
uint32_t rocm_device_of_gpu_id(uint32_t gpu_id);

#define ROCM_CLOCK_TOLERANCE_NS UINT64_C(20000)

void rocm_compare_clocks(void);
uint64_t rocm_time(uint64_t sdk_time);
uint64_t rocm_now(void);

/* tool.c */

void rocm_flush(void);

/* records.c */

void rocm_name_calls(void);
sdk_batch_fn rocm_take_batch;

/* Work in flight at a detach stays in the SDK's buffers. These keep it out of the next trace. */
void rocm_begin_kinds(uint32_t kinds);
void rocm_write(const struct optrace_record *record);

/* driver.c */

void rocm_take_driver_v0(const struct sdk_record *record);
void rocm_take_driver_v1(const struct sdk_record *record);

/* launch.c */

sdk_request_fn rocm_request_id;
void rocm_hear_hip_call(const struct sdk_callback *call, uint64_t id);

/* markers.c */

void rocm_hear_marker(const struct sdk_callback *call);
void rocm_forget_markers(void);

/* code.c */

void rocm_hear_code(const struct sdk_callback *call);

/* Turning it on first reports all that is loaded. */
void rocm_report_code(bool on);

/* The name lasts as long as the process. NULL if the kernel was never announced. */
const char *rocm_kernel_name(uint64_t id);

#endif
