bin_PROGRAMS += utils/oppush
utils_oppush_SOURCES = utils/oppush.c
utils_oppush_LDADD = $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)

.PHONY: bench-push
bench-push: check-stage
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/push.py $(B)
