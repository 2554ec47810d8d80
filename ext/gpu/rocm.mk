# The ROCm back end. It declares the SDK's interface itself, so it is always built.
featureagentexec_PROGRAMS += ext/gpu/agents/libopscope-rocm.so
ext_gpu_agents_libopscope_rocm_so_SOURCES = ext/gpu/agents/rocm/abi.h ext/gpu/agents/rocm/code.c \
	ext/gpu/agents/rocm/driver.c ext/gpu/agents/rocm/launch.c ext/gpu/agents/rocm/markers.c \
	ext/gpu/agents/rocm/records.c ext/gpu/agents/rocm/rocm.h ext/gpu/agents/rocm/sdk.c \
	ext/gpu/agents/rocm/tool.c libop/pool.c libop/table.c libop/vec.c
ext_gpu_agents_libopscope_rocm_so_CFLAGS = $(AGENT_CFLAGS) -fvisibility=hidden
ext_gpu_agents_libopscope_rocm_so_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-rpath,'$$ORIGIN/../..'
ext_gpu_agents_libopscope_rocm_so_LDADD = libopagent/libopscope-agent.a libopagent/libopagent.so.1
