#include "tables.h"

#include <opscope/base.h>

static const struct opd_field call_fields[] = { { "name", OPD_TEXT, NULL } };

static const struct opd_field marker_fields[] = {
	{ "name", OPD_TEXT, NULL },
	{ "domain", OPD_TEXT, NULL },
};

static const struct opd_field copy_fields[] = {
	{ "operation", OPD_TEXT, NULL }, { "device", OPD_UINT, NULL },
	{ "source", OPD_UINT, NULL },	 { "queue", OPD_UINT, NULL },
	{ "bytes", OPD_UINT, "bytes" },	 { "delay", OPD_UINT, "ns" },
	{ "site", OPD_SITE, NULL },
};

static const struct opd_field kernel_fields[] = {
	{ "name", OPD_TEXT, "symbol" },	      { "device", OPD_UINT, NULL },
	{ "queue", OPD_UINT, NULL },	      { "delay", OPD_UINT, "ns" },
	{ "site", OPD_SITE, NULL },	      { "grid_x", OPD_UINT, NULL },
	{ "grid_y", OPD_UINT, NULL },	      { "grid_z", OPD_UINT, NULL },
	{ "workgroup_x", OPD_UINT, NULL },    { "workgroup_y", OPD_UINT, NULL },
	{ "workgroup_z", OPD_UINT, NULL },    { "private_bytes", OPD_UINT, "bytes" },
	{ "group_bytes", OPD_UINT, "bytes" },
};

static const struct opd_field migration_fields[] = {
	{ "operation", OPD_TEXT, NULL }, { "device", OPD_UINT, NULL },
	{ "source", OPD_UINT, NULL },	 { "address", OPD_UINT, "address" },
	{ "bytes", OPD_UINT, "bytes" },	 { "cause", OPD_TEXT, NULL },
};

static const struct opd_field scratch_fields[] = {
	{ "operation", OPD_TEXT, NULL },
	{ "device", OPD_UINT, NULL },
	{ "queue", OPD_UINT, NULL },
	{ "bytes", OPD_UINT, "bytes" },
};

static const struct opd_field scheduling_fields[] = {
	{ "operation", OPD_TEXT, NULL },
	{ "device", OPD_UINT, NULL },
	{ "queue", OPD_UINT, NULL },
	{ "cause", OPD_TEXT, NULL },
};

static const struct opd_field code_fields[] = {
	{ "operation", OPD_TEXT, NULL },    { "name", OPD_TEXT, "symbol" },
	{ "device", OPD_UINT, NULL },	    { "object", OPD_UINT, NULL },
	{ "address", OPD_UINT, "address" }, { "bytes", OPD_UINT, "bytes" },
};

static const struct opd_field correlation_fields[] = { { "external", OPD_UINT, NULL } };

static const struct opd_role call_roles[] = {
	{ OPD_ROLE_LANE, "GPU calls" },
	{ OPD_ROLE_CAUSE, NULL },
	{ 0 },
};

static const struct opd_role marker_roles[] = { { OPD_ROLE_LANE, "markers" }, { 0 } };

static const struct opd_role kernel_roles[] = {
	{ OPD_ROLE_QUEUE, "GPU {device} queue {queue}|GPU {device}|GPU queue {queue}|GPU" },
	{ OPD_ROLE_EFFECT, NULL },
	{ 0 },
};

/* What goes to the host has only a source. */
static const struct opd_role copy_roles[] = {
	{ OPD_ROLE_QUEUE, "GPU {device} queue {queue}|GPU {source} queue {queue}|GPU {device}|"
			  "GPU {source}|GPU queue {queue}|GPU" },
	{ OPD_ROLE_EFFECT, NULL },
	{ 0 },
};

static const struct opd_role migration_roles[] = {
	{ OPD_ROLE_QUEUE, "GPU {device} driver|GPU {source} driver|GPU driver" },
	{ 0 },
};

static const struct opd_role upkeep_roles[] = {
	{ OPD_ROLE_QUEUE, "GPU {device} driver|GPU driver" },
	{ 0 },
};

const struct opd_role gpu_hidden_roles[] = { { OPD_ROLE_HIDDEN, NULL }, { 0 } };

#define SPANS(table, its_fields, its_roles, text)                                     \
	{                                                                             \
		.size = sizeof(struct opd_table), .kind = OPD_SPANS, .name = (table), \
		.description = (text), .fields = (its_fields),                        \
		.nr_fields = OP_COUNT_OF(its_fields), .roles = (its_roles)            \
	}

const struct opd_table gpu_tables[GPU_NR_KINDS] = {
	[GPU_DRIVER_API] = SPANS(GPU_DRIVER_TABLE, call_fields, call_roles,
				 "Each call of HSA or the CUDA driver"),
	[GPU_RUNTIME_API] = SPANS(GPU_RUNTIME_TABLE, call_fields, call_roles,
				  "Each call of HIP, CUDA or OpenCL"),
	[GPU_MARKER] = SPANS(GPU_MARKER_TABLE, marker_fields, marker_roles,
			     "Each range and mark of NVTX or ROCTx"),
	[GPU_COPY] = SPANS(GPU_COPY_TABLE, copy_fields, copy_roles,
			   "Each copy to, from or within a GPU"),
	[GPU_KERNEL] =
		SPANS(GPU_KERNEL_TABLE, kernel_fields, kernel_roles, "Each run of a GPU kernel"),
	[GPU_MIGRATION] = SPANS(GPU_MIGRATION_TABLE, migration_fields, migration_roles,
				"Each migration or fault of GPU pages"),
	[GPU_SCRATCH] = SPANS(GPU_SCRATCH_TABLE, scratch_fields, upkeep_roles,
			      "Each change of a GPU's scratch memory"),
	[GPU_SCHEDULING] = SPANS(GPU_SCHEDULING_TABLE, scheduling_fields, upkeep_roles,
				 "Each eviction or restoring of a GPU queue"),
	[GPU_CODE] = SPANS(GPU_CODE_TABLE, code_fields, gpu_hidden_roles,
			   "Each GPU code object and kernel symbol"),
	[GPU_CORRELATION] = SPANS(GPU_CORRELATION_TABLE, correlation_fields, gpu_hidden_roles,
				  "Each id that a program gave to a GPU call"),
};

const struct opd_ext_event gpu_event = {
	.size = sizeof(gpu_event),
	.name = GPU_EVENT,
	.unit = "ns",
	.description = "Time in GPU kernels, at the call stack that launched them",
};

const char *const gpu_kind_names[GPU_NR_KINDS] = {
	[GPU_DRIVER_API] = "driver", [GPU_RUNTIME_API] = "runtime",
	[GPU_MARKER] = "marker",     [GPU_COPY] = "copy",
	[GPU_KERNEL] = "kernel",     [GPU_MIGRATION] = "migration",
	[GPU_SCRATCH] = "scratch",   [GPU_SCHEDULING] = "scheduling",
	[GPU_CODE] = "code",	     [GPU_CORRELATION] = "correlation",
};
