# Each target is tests/fuzz/NAME.c. Its seeds are in tests/fuzz/seeds/NAME/ if they are text, and
# else are made by seeds.py or compiled.
FUZZ_TARGETS = tests/fuzz/abi.c tests/fuzz/agent_cfi.c tests/fuzz/agents.c tests/fuzz/binary.c \
	tests/fuzz/compaction.c tests/fuzz/control.c tests/fuzz/event_table.c \
	tests/fuzz/fleet.c tests/fuzz/inspect.c tests/fuzz/jit.c tests/fuzz/kernel.c \
	tests/fuzz/lines.c tests/fuzz/oprofile.c tests/fuzz/options.c tests/fuzz/perf.c \
	tests/fuzz/proc.c tests/fuzz/records.c tests/fuzz/rocprof.c tests/fuzz/session.c \
	tests/fuzz/settings.c tests/fuzz/specs.c tests/fuzz/spproto.c tests/fuzz/tar.c \
	tests/fuzz/unwind.c tests/fuzz/verbs.c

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
tests/unit/test_fuzz.$(OBJEXT) tests/unit/test_fuzz.c.tidy tests/fuzz/options.$(OBJEXT) \
	tests/fuzz/options.c.tidy: AM_CPPFLAGS += $(FUZZ_CPPFLAGS)

EXTRA_DIST += tests/fuzz/seeds tests/fuzz/seeds.py tests/fuzz/extremes.dict

BUILT_SEEDS = fuzzers/seeds
check_DATA = $(BUILT_SEEDS)/made $(BUILT_SEEDS)/binary/named $(BUILT_SEEDS)/binary/stripped \
	$(BUILT_SEEDS)/lines/dwarf-4 $(BUILT_SEEDS)/lines/dwarf-5
SEED_CC = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) -w -fPIC -shared -nostartfiles -o $@ $<

$(BUILT_SEEDS)/made: tests/fuzz/seeds.py utils/opimport$(EXEEXT)
	$(AM_V_GEN)$(PYTHON) -B $< utils/opimport$(EXEEXT) $(@D) && touch $@
$(BUILT_SEEDS)/binary/%: tests/workloads/split.c
	$(SEED_CC) -Os $(if $(filter stripped,$*),-s)
$(BUILT_SEEDS)/lines/%: tests/programs/nested_inlines.c
	$(SEED_CC) -O2 -g$*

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
	$(AM_V_CCLD)$(COMPILE) $(FUZZ_CPPFLAGS) -DFUZZ_ALONE -fsanitize=fuzzer $(AM_LDFLAGS) $(LDFLAGS) \
		-o $@ $< $(FUZZ_SHARED) $(FUZZ_LIBS) $(LIBS)

fuzz-%: fuzzers/%/fuzzer $(check_DATA)
	@UBSAN_OPTIONS=$${UBSAN_OPTIONS-print_stacktrace=1} $< -max_total_time=$(SECONDS) -timeout=10 \
		-entropic=0 -dict=$(srcdir)/tests/fuzz/extremes.dict -artifact_prefix=$(<D)/ \
		$(FUZZ_FLAGS) $(<D)/corpus \
		$$(ls -d $(srcdir)/tests/fuzz/seeds/$* $(BUILT_SEEDS)/$* 2>/dev/null) \
		>$(<D)/log 2>&1 || { tail -n 80 $(<D)/log; exit 1; }
	@echo "$*: $$(grep -a DONE $(<D)/log | tail -n 1)"
else
fuzz:
	@echo "Fuzzing needs a build configured with --enable-fuzzers CC=clang." >&2; exit 1
endif
