# The systemd units and the configuration file.
systemdunitdir = $(prefix)/lib/systemd/system
UNITS = opscope.service oppush.service
dist_pkgdata_DATA = service/opscope.conf
EXTRA_DIST += service/opscope.service.in service/oppush.service.in

.PHONY: install-service uninstall-service
install-data-local: install-service
install-service:
	$(MKDIR_P) "$(DESTDIR)$(systemdunitdir)" "$(DESTDIR)$(sysconfdir)"
	for unit in $(UNITS); do \
		$(FILL_IN) $(srcdir)/service/$$unit.in >"$(DESTDIR)$(systemdunitdir)/$$unit" && \
		chmod 644 "$(DESTDIR)$(systemdunitdir)/$$unit" || exit; done
	test -e "$(DESTDIR)$(sysconfdir)/opscope.conf" || \
		$(INSTALL_DATA) $(srcdir)/service/opscope.conf "$(DESTDIR)$(sysconfdir)"

# An edited configuration stays.
uninstall-local: uninstall-service
uninstall-service:
	for unit in $(UNITS); do rm -f "$(DESTDIR)$(systemdunitdir)/$$unit"; done
	if cmp -s $(srcdir)/service/opscope.conf "$(DESTDIR)$(sysconfdir)/opscope.conf"; then \
		rm "$(DESTDIR)$(sysconfdir)/opscope.conf"; fi
