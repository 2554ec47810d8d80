# Collection.
ext_libext_a_SOURCES += ext/gpu/gpu.c ext/gpu/gpu.h ext/gpu/environment.c ext/gpu/record.h \
	ext/gpu/store.c ext/gpu/store.h ext/gpu/tables.c ext/gpu/tables.h \
	ext/gpu/launches.c ext/gpu/launches.h \
	ext/gpu/live.c ext/gpu/live.h ext/gpu/options.c ext/gpu/options.h ext/gpu/wire.h

featureagentexec_PROGRAMS += ext/gpu/agents/libopscope-gpu.so
ext_gpu_agents_libopscope_gpu_so_SOURCES = ext/gpu/agents/forward.c
ext_gpu_agents_libopscope_gpu_so_CFLAGS = $(AGENT_CFLAGS) -fvisibility=hidden
ext_gpu_agents_libopscope_gpu_so_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-rpath,'$$ORIGIN/../..'
ext_gpu_agents_libopscope_gpu_so_LDADD = libopagent/libopscope-agent.a libopagent/libopagent.so.1

# The other parts.
include ext/gpu/view.mk
include ext/gpu/import.mk
include ext/gpu/opencl.mk
include ext/gpu/nvidia.mk
include ext/gpu/rocm.mk
