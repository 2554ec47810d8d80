OPENCL_FILES = ext/gpu/agents/opencl.h ext/gpu/agents/opencl_calls.def \
	ext/gpu/agents/opencl_code.c ext/gpu/agents/opencl_commands.c \
	ext/gpu/agents/opencl_enqueue.c ext/gpu/agents/opencl_layer.c \
	ext/gpu/agents/opencl_memory.c ext/gpu/agents/opencl_objects.c \
	ext/gpu/agents/opencl_queues.c

if HAVE_OPENCL
featureagentexec_PROGRAMS += ext/gpu/agents/libopscope-opencl.so
ext_gpu_agents_libopscope_opencl_so_SOURCES = $(OPENCL_FILES)
ext_gpu_agents_libopscope_opencl_so_CFLAGS = $(AGENT_CFLAGS) -fvisibility=hidden
ext_gpu_agents_libopscope_opencl_so_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-rpath,'$$ORIGIN/../..'
ext_gpu_agents_libopscope_opencl_so_LDADD = libopagent/libopagent.so.1
else
UNBUILT += $(OPENCL_FILES) $(addprefix tests/programs/,cl_known.c cl_skew.c)
endif
