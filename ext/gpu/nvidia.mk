# The NVTX back end, which needs nothing of NVIDIA's, and the CUDA one, which needs CUPTI's headers.
NVIDIA_COMPILE_FLAGS = $(AGENT_CFLAGS) -fvisibility=hidden
NVIDIA_LINK_FLAGS = $(AGENT_LINK_FLAGS) -Wl,-rpath,'$$ORIGIN/../..'

featureagentexec_PROGRAMS += ext/gpu/agents/libopscope-nvtx.so
ext_gpu_agents_libopscope_nvtx_so_SOURCES = ext/gpu/agents/nvtx.c ext/gpu/agents/nvtx_abi.h \
	ext/gpu/agents/nvtx_ranges.c ext/gpu/agents/nvtx_ranges.h
ext_gpu_agents_libopscope_nvtx_so_CFLAGS = $(NVIDIA_COMPILE_FLAGS)
ext_gpu_agents_libopscope_nvtx_so_LDFLAGS = $(NVIDIA_LINK_FLAGS)
ext_gpu_agents_libopscope_nvtx_so_LDADD = libopagent/libopagent.so.1

CUDA_AGENT_FLAGS = $(CUDA_CPPFLAGS) -DOP_CUPTI_DIR='"$(CUPTI_DIR)"'

if HAVE_CUDA
featureagentexec_PROGRAMS += ext/gpu/agents/libopscope-cuda.so
ext_gpu_agents_libopscope_cuda_so_SOURCES = ext/gpu/agents/cuda.c ext/gpu/agents/cuda_agent.h \
	ext/gpu/agents/cuda_decode.c ext/gpu/agents/cuda_launch.c ext/gpu/agents/cuda_library.c
ext_gpu_agents_libopscope_cuda_so_CFLAGS = $(NVIDIA_COMPILE_FLAGS) $(CUDA_AGENT_FLAGS)
ext_gpu_agents_libopscope_cuda_so_LDFLAGS = $(NVIDIA_LINK_FLAGS)
ext_gpu_agents_libopscope_cuda_so_LDADD = libopagent/libopscope-agent.a libopagent/libopagent.so.1
else
UNBUILT += ext/gpu/agents/cuda% tests/programs/cupti_standin.c
endif

if !HAVE_NVTX
UNBUILT += tests/programs/nvtx_%
endif

ext/gpu/agents/cuda%.tidy: TIDY_MORE = $(CUDA_AGENT_FLAGS)
tests/programs/nvtx_%.tidy: TIDY_MORE = $(CUDA_CPPFLAGS)
tests/programs/cupti_%.tidy: TIDY_MORE = $(CUDA_CPPFLAGS) -D_GNU_SOURCE

# The tests build their programs with the same toolkit.
export CUDA_DIR CUDA_CPPFLAGS CUPTI_DIR
