# These are loaded into other people's programs, so they need only libc, even with sanitizers on.
AGENT_CFLAGS = $(filter-out $(SANITIZER_CFLAGS),$(AM_CFLAGS)) -fPIC
AGENT_LINK_FLAGS = $(AM_LDFLAGS) -shared -Wl,-z,defs,-z,nodelete

# What a feature's agent links, and where such agents go.
lib_LIBRARIES += libopagent/libopscope-agent.a
libopagent_libopscope_agent_a_SOURCES = libopagent/link.c libopagent/link.h libopagent/produce.c \
	libopagent/walk.c libopagent/walk.h libopagent/walk_cfi.c libopagent/walk_object.c \
	libopagent/walk_stack.c
libopagent_libopscope_agent_a_CFLAGS = $(AGENT_CFLAGS) -fvisibility=hidden -fno-plt
featureagentexecdir = $(pkglibdir)/agents
featureagentexec_PROGRAMS =

# Where the commands are renamed, so are OProfile's libraries, sonames included: a program may load
# both. The header moves out of the way.
OPAGENT = lib$(call renamed,opagent)
JVMTI_AGENT = lib$(call renamed,jvmti_oprofile)
AGENT_TARGETS = install-agentexecPROGRAMS uninstall-agentexecPROGRAMS
$(AGENT_TARGETS): transform = s,^libopagent\.,$(OPAGENT).,;s,^libjvmti_oprofile\.,$(JVMTI_AGENT).,
if RENAMED
opscopeinclude_HEADERS += libopagent/opagent.h
else
include_HEADERS = libopagent/opagent.h
endif

pkgconfig_DATA += opagent.pc opscope-trace.pc opscope-agent.pc

# Automake builds a shared library without libtool only if it is called a program.
agentexecdir = $(libdir)
agentexec_PROGRAMS = libopagent/libopagent.so.1
libopagent_libopagent_so_1_SOURCES = libopagent/jit.c $(TRACE_FILES)
TRACE_FILES = libopagent/trace_buffer.c libopagent/trace_context.c libopagent/trace_control.c \
	libopagent/trace_find.c libopagent/trace_names.c libopagent/trace_private.h \
	libopagent/trace_process.c libopagent/trace_tools.c libopagent/trace_write.c
libopagent_libopagent_so_1_CFLAGS = $(AGENT_CFLAGS) -fno-semantic-interposition -fno-plt
libopagent_libopagent_so_1_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-soname,$(OPAGENT).so.1 \
	-Wl,--version-script=$(srcdir)/libopagent/opagent.map
libopagent_libopagent_so_1_LDADD =
EXTRA_libopagent_libopagent_so_1_DEPENDENCIES = libopagent/opagent.map
EXTRA_DIST += libopagent/opagent.map

# The service is compiled into its test, so that the sanitizers see it.
check_PROGRAMS += tests/unit/test_trace
tests_unit_test_trace_SOURCES = tests/unit/test_trace.c $(TRACE_FILES)
tests_unit_test_trace_LDADD = $(UNIT_LIBS) libop/libopscope.a

.PHONY: install-agent-link uninstall-agent-link
install-exec-hook: install-agent-link
install-agent-link:
	ln -sf $(OPAGENT).so.1 "$(DESTDIR)$(libdir)/$(OPAGENT).so"
uninstall-hook: uninstall-agent-link
uninstall-agent-link:
	rm -f "$(DESTDIR)$(libdir)/$(OPAGENT).so"

if HAVE_JVMTI
agentexec_PROGRAMS += libopagent/libjvmti_oprofile.so
libopagent_libjvmti_oprofile_so_SOURCES = libopagent/jvmti.c
libopagent_libjvmti_oprofile_so_CFLAGS = $(AGENT_CFLAGS)
libopagent_libjvmti_oprofile_so_LDFLAGS = $(AGENT_LINK_FLAGS) -Wl,-rpath,'$$ORIGIN' \
	-Wl,-soname,$(JVMTI_AGENT).so
libopagent_libjvmti_oprofile_so_LDADD = libopagent/libopagent.so.1
AM_CPPFLAGS += $(JVMTI_CPPFLAGS)
else
UNBUILT += libopagent/jvmti.c
endif

.PHONY: bench-tracing
bench-tracing: check-stage
	@$(PYTHON) -B $(srcdir)/tests/bench/tracing.py "$(STAGE)$(prefix)"
