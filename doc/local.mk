# Pages are found by their names: adding one needs no change here.
dist_doc_DATA = README.md $(wildcard $(srcdir)/doc/*.md $(srcdir)/doc/*.png)
dist_man1_MANS = $(wildcard $(srcdir)/doc/man/*.1)

exampledir = $(docdir)/examples
dist_example_DATA = $(wildcard $(srcdir)/doc/examples/*.c)
