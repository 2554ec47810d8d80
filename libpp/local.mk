noinst_LIBRARIES += libpp/libpp.a
libpp_libpp_a_SOURCES = \
	libpp/demangle.c libpp/demangle.h \
	libpp/explain.c \
	libpp/list.c libpp/list.h \
	libpp/losses.c libpp/losses.h \
	libpp/options.c libpp/options.h \
	libpp/order.c \
	libpp/output.c libpp/output.h \
	libpp/preamble.c libpp/preamble.h \
	libpp/profile.c libpp/profile.h \
	libpp/report.c libpp/report.h \
	libpp/selection.c libpp/selection.h \
	libpp/sessions.c libpp/sessions.h \
	libpp/spec.c libpp/spec.h \
	libpp/stacks.c libpp/stacks.h \
	libpp/symbols.c libpp/symbols.h \
	libpp/tables.c libpp/tables.h \
	libpp/view.c libpp/view.h \
	libpp/write_columns.c \
	libpp/write_csv.c \
	libpp/write_folded.c \
	libpp/write_json.c \
	libpp/write_text.c \
	libpp/writers.h

PP_LIBS = libpp/libpp.a $(IBERTY_LIBS)
