# The systemd unit and its configuration file.
systemdunitdir = $(prefix)/lib/systemd/system
dist_pkgdata_DATA = service/opscope.conf
EXTRA_DIST += service/opscope.service.in

# The unit is made here, as the folders may be chosen as late as "make install".
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(systemdunitdir)" "$(DESTDIR)$(sysconfdir)"
	sed -e 's|@bindir[@]|$(bindir)|' -e 's|@sysconfdir[@]|$(sysconfdir)|' \
		-e 's|@docdir[@]|$(docdir)|' $(srcdir)/service/opscope.service.in \
		>"$(DESTDIR)$(systemdunitdir)/opscope.service"
	chmod 644 "$(DESTDIR)$(systemdunitdir)/opscope.service"
	test -e "$(DESTDIR)$(sysconfdir)/opscope.conf" || \
		$(INSTALL_DATA) $(srcdir)/service/opscope.conf "$(DESTDIR)$(sysconfdir)"

# An edited configuration stays.
uninstall-local:
	rm -f "$(DESTDIR)$(systemdunitdir)/opscope.service"
	if cmp -s $(srcdir)/service/opscope.conf "$(DESTDIR)$(sysconfdir)/opscope.conf"; then \
		rm "$(DESTDIR)$(sysconfdir)/opscope.conf"; fi
