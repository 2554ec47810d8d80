# Pages are found by their names: adding one needs no change here.
dist_doc_DATA = README.md $(wildcard $(srcdir)/doc/*.md $(srcdir)/doc/*.png)
MAN_PAGES = $(wildcard $(srcdir)/doc/man/*.1)
man1_MANS = $(filter $(addprefix %/,$(addsuffix .1,$(notdir $(bin_PROGRAMS)))),$(MAN_PAGES))
EXTRA_DIST += $(MAN_PAGES)

exampledir = $(docdir)/examples
dist_example_DATA = $(wildcard $(srcdir)/doc/examples/*.c)
