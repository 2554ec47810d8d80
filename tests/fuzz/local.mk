# Each target is tests/fuzz/NAME.c, with its inputs in tests/fuzz/seeds/NAME/.

# Files.
FUZZ_TARGETS = tests/fuzz/oprofile.c tests/fuzz/recording.c tests/fuzz/rocprof.c \
	tests/fuzz/session.c tests/fuzz/tar.c

# Specs, and what other processes send.
FUZZ_TARGETS += tests/fuzz/agent_cfi.c tests/fuzz/agents.c tests/fuzz/binary.c \
	tests/fuzz/control.c tests/fuzz/event_table.c tests/fuzz/jit.c tests/fuzz/settings.c \
	tests/fuzz/specs.c tests/fuzz/unwind.c

# Agents are built without sanitizers, so their reader of .eh_frame is built again.
check_LIBRARIES += tests/fuzz/libwalk.a
tests_fuzz_libwalk_a_SOURCES = libopagent/walk_cfi.c

FUZZ_LIBS = tests/fuzz/libwalk.a $(PP_LIBS) $(FLEET_LIBS) $(COLLECT_LIBS) $(IMAGE_LIBS) $(OP_LIBS)

check_PROGRAMS += tests/unit/test_fuzz
tests_unit_test_fuzz_SOURCES = tests/unit/test_fuzz.c tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/commands.c tests/fuzz/commands.h $(FUZZ_TARGETS)
tests_unit_test_fuzz_LDADD = $(UNIT_LIBS) $(FUZZ_LIBS)
FUZZ_CPPFLAGS = -DFUZZ_SEEDS='"$(abs_srcdir)/tests/fuzz/seeds"' \
	-DFUZZ_BUILT_SEEDS='"$(abs_builddir)/$(BUILT_SEEDS)"'
tests/unit/test_fuzz.$(OBJEXT) tests/unit/test_fuzz.c.tidy: AM_CPPFLAGS += $(FUZZ_CPPFLAGS)

EXTRA_DIST += tests/fuzz/seeds

# A source tree holds no compiled code, so these seeds are built.
BUILT_SEEDS = fuzzers/seeds
check_DATA = $(BUILT_SEEDS)/binary/named $(BUILT_SEEDS)/binary/stripped
MOSTLYCLEANFILES += $(check_DATA)
$(BUILT_SEEDS)/binary/%: tests/workloads/split.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(CC) -Os -fPIC -shared $(if $(filter stripped,$*),-s) -o $@ $<

# make fuzz [T="NAME..."] [SECONDS=N] [FUZZ_FLAGS="libFuzzer's options"]
SECONDS = 600
FUZZ_NAMES = $(or $(T),$(basename $(notdir $(FUZZ_TARGETS))))
.PHONY: fuzz
if FUZZERS
fuzz: $(FUZZ_NAMES:%=fuzz-%)

FUZZ_SHARED = tests/fuzz/fuzz.$(OBJEXT) tests/fuzz/commands.$(OBJEXT)
.PRECIOUS: fuzzers/%/fuzzer
fuzzers/%/fuzzer: tests/fuzz/%.c $(FUZZ_SHARED) $(filter %.a,$(FUZZ_LIBS))
	@$(MKDIR_P) $(@D)/corpus
	$(AM_V_CCLD)$(COMPILE) -DFUZZ_ALONE -fsanitize=fuzzer $(AM_LDFLAGS) $(LDFLAGS) -o $@ $< \
		$(FUZZ_SHARED) $(FUZZ_LIBS) $(LIBS)

fuzz-%: fuzzers/%/fuzzer $(check_DATA)
	@UBSAN_OPTIONS=$${UBSAN_OPTIONS-print_stacktrace=1} $< -max_total_time=$(SECONDS) -timeout=10 \
		-artifact_prefix=$(<D)/ $(FUZZ_FLAGS) $(<D)/corpus \
		$$(ls -d $(srcdir)/tests/fuzz/seeds/$* $(BUILT_SEEDS)/$* 2>/dev/null) \
		>$(<D)/log 2>&1 || { tail -n 80 $(<D)/log; exit 1; }
	@echo "$*: $$(grep -a DONE $(<D)/log | tail -n 1)"
else
fuzz:
	@echo "Fuzzing needs a build configured with --enable-fuzzers CC=clang." >&2; exit 1
endif
