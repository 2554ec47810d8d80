# Source lines, and opannotate. Whatever uses libpp/lines.h also links $(IMAGE_LIBS).

libimage_libimage_a_SOURCES += \
	libimage/lines.c libimage/lines.h libimage/lines_md5.c libimage/lines_scopes.c \
	libimage/lines_spans.c libimage/lines_state.h

libpp_libpp_a_SOURCES += \
	libpp/annotate_files.c libpp/annotate_files.h \
	libpp/binaries.c libpp/binaries.h \
	libpp/lines.c libpp/lines.h

bin_PROGRAMS += utils/opannotate
utils_opannotate_SOURCES = utils/opannotate.c $(REPORT_CLI) \
	libpp/annotate.c libpp/annotate.h \
	libpp/annotate_assembly.c \
	libpp/annotate_folder.c \
	libpp/annotate_margin.c libpp/annotate_margin.h \
	libpp/annotate_options.c \
	libpp/annotate_source.c \
	libpp/annotate_state.h \
	libpp/disassembler.h
utils_opannotate_LDADD = $(PP_LIBS) $(IMAGE_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS) $(OPCODES_LIBS)

if HAVE_OPCODES
utils_opannotate_SOURCES += libpp/disassembler.c
else
utils_opannotate_SOURCES += libpp/disassembler_off.c
endif

check_PROGRAMS += tests/unit/test_lines
tests_unit_test_lines_SOURCES = tests/unit/test_lines.c $(BINARY_TOOLS)
tests_unit_test_lines_LDADD = $(IMAGE_LIBS) $(LDADD)
