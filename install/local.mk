# Renaming, shell completion, and the Debian package.
renamed = $(COMMAND_PREFIX)$(1)$(COMMAND_SUFFIX)
COMMANDS = $(foreach command,$(sort $(notdir $(bin_PROGRAMS))),$(call renamed,$(command)))

# Automake renames all that it calls a program. What lies in our own folders keeps its name.
PRIVATE_TARGETS = $(foreach folder,pkglibexec featureagentexec, \
	install-$(folder)PROGRAMS uninstall-$(folder)PROGRAMS)
$(PRIVATE_TARGETS): transform = s,x,x,

# Templates are filled in as they are installed, as the folders may be chosen that late.
FILL_IN = sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' -e 's|@commands[@]|$(COMMANDS)|g' \
	-e 's|@command:\([a-z]*\)[@]|$(call renamed,\1)|g'

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
BASH_COMPLETION = $(DESTDIR)$(bashcompletiondir)
ZSH_COMPLETION = $(DESTDIR)$(zshcompletiondir)
# Each shell's file takes in the part that they share.
WITH_OFFERS = $(FILL_IN) -e '/^\# @offers[@]$$/{r $(srcdir)/install/offers.sh' -e 'd;}'
EXTRA_DIST += install/offers.sh install/completion.bash install/completion.zsh

# bash-completion loads the file that is named after a command.
.PHONY: install-completion uninstall-completion
install-data-local: install-completion
install-completion:
	$(MKDIR_P) "$(BASH_COMPLETION)" "$(ZSH_COMPLETION)"
	$(WITH_OFFERS) $(srcdir)/install/completion.bash | $(FILL_IN) >"$(BASH_COMPLETION)/opscope"
	$(WITH_OFFERS) $(srcdir)/install/completion.zsh | $(FILL_IN) >"$(ZSH_COMPLETION)/_opscope"
	chmod 644 "$(BASH_COMPLETION)/opscope" "$(ZSH_COMPLETION)/_opscope"
	for name in $(COMMANDS); do ln -sf opscope "$(BASH_COMPLETION)/$$name" || exit; done

uninstall-local: uninstall-completion
uninstall-completion:
	rm -f "$(ZSH_COMPLETION)/_opscope"
	for name in opscope $(COMMANDS); do rm -f "$(BASH_COMPLETION)/$$name"; done

# Automake's rules enter these, and a second uninstall would not find them.
.PHONY: private-folders
$(filter uninstall-%,$(PRIVATE_TARGETS)): private-folders
private-folders:
	$(MKDIR_P) "$(DESTDIR)$(pkglibexecdir)" "$(DESTDIR)$(featureagentexecdir)"

# Our own folders go too, unless they hold somebody's plug-ins or tables.
uninstall-hook:
	for folder in "$(pkglibdir)" "$(pkglibexecdir)" "$(pkgdatadir)" "$(docdir)" \
		"$(opscopeincludedir)"; do \
		test ! -d "$(DESTDIR)$$folder" || \
			find "$(DESTDIR)$$folder" -depth -type d -empty -delete; done

EXTRA_DIST += $(addprefix debian/,changelog control copyright rules source/format \
	opscope.install opscope.sysusers opscope.triggers opscope.lintian-overrides \
	libopscope-dev.install \
	libopagent1-opscope.install libopagent1-opscope.lintian-overrides)

# make check-installs [W="WAY..."]
EXTRA_DIST += tests/installs.py
.PHONY: check-installs
check-installs: dist
	@CC="$(CC)" $(PYTHON) -B $(srcdir)/tests/installs.py --tarball $(distdir).tar.gz $(W)
