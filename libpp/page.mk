# The HTML report and the flame graph.

libpp_libpp_a_SOURCES += \
	libpp/page.c libpp/page.h \
	libpp/page_compare.c \
	libpp/page_profile.c \
	libpp/write_html.c libpp/write_html.h \
	libpp/write_html_lanes.c \
	libpp/write_html_sources.c \
	libpp/write_html_stacks.c \
	libpp/write_html_summary.c \
	libpp/write_html_views.c \
	libpp/write_svg.c
nodist_libpp_libpp_a_SOURCES = libpp/page_template.c

# They become one script, in this order.
PAGE_JS = \
	libpp/page/data.js \
	libpp/page/dom.js \
	libpp/page/units.js \
	libpp/page/state.js \
	libpp/page/weights.js \
	libpp/page/table.js \
	libpp/page/flame_tree.js \
	libpp/page/flame.js \
	libpp/page/functions.js \
	libpp/page/timeline_axis.js \
	libpp/page/timeline_strip.js \
	libpp/page/lanes_layout.js \
	libpp/page/lanes_paint.js \
	libpp/page/lanes.js \
	libpp/page/views.js \
	libpp/page/main.js
PAGE_CSS = libpp/page/page.css libpp/page/table.css libpp/page/lanes.css
PAGE_PARTS = libpp/page/page.html $(PAGE_CSS) $(PAGE_JS)

EXTRA_DIST += libpp/page/embed.sh libpp/page/tsconfig.json $(PAGE_PARTS)
MOSTLYCLEANFILES = libpp/page_template.c

libpp/page_template.c: libpp/page/embed.sh libpp/page.mk $(PAGE_PARTS)
	$(AM_V_GEN)$(MKDIR_P) libpp && \
		(cd $(srcdir) && $(SHELL) libpp/page/embed.sh $(PAGE_PARTS)) >$@.new && mv $@.new $@

# Rewrites doc/page*.png.
.PHONY: page-pictures
page-pictures: check-stage
	@PATH="$(STAGE)$(bindir):$$PATH" $(PYTHON) -B $(srcdir)/tests/e2e/page_picture.py
