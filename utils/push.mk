bin_PROGRAMS += utils/oppush
utils_oppush_SOURCES = utils/oppush.c
utils_oppush_LDADD = $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)

PUSH_UNIT = $(DESTDIR)$(prefix)/lib/systemd/system/oppush.service
EXTRA_DIST += service/oppush.service.in

install-data-hook:
	$(MKDIR_P) "$$(dirname "$(PUSH_UNIT)")"
	sed -e 's|@bindir[@]|$(bindir)|' -e 's|@sysconfdir[@]|$(sysconfdir)|' \
		$(srcdir)/service/oppush.service.in >"$(PUSH_UNIT)"
	chmod 644 "$(PUSH_UNIT)"

uninstall-hook:
	rm -f "$(PUSH_UNIT)"

.PHONY: bench-push
bench-push: check-stage
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/bench/push.py $(B)
