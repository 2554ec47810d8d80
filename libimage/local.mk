noinst_LIBRARIES += libimage/libimage.a
libimage_libimage_a_SOURCES = \
	libimage/cfi.c libimage/cfi.h \
	libimage/debug.c libimage/debug.h \
	libimage/debuginfod.c libimage/debuginfod.h \
	libimage/draft.c libimage/draft.h \
	libimage/dynamic.c \
	libimage/elf.c libimage/elf.h \
	libimage/expression.c \
	libimage/frames.c \
	libimage/golang.c \
	libimage/identity.c \
	libimage/image.h \
	libimage/layout.c libimage/layout.h \
	libimage/lookup.c \
	libimage/machine.c libimage/machine.h \
	libimage/origins.c libimage/origins.h \
	libimage/plt.c \
	libimage/rule.c libimage/rule.h \
	libimage/step.c libimage/step.h \
	libimage/survey.c libimage/survey.h \
	libimage/symbols.c \
	libimage/trampoline.c \
	libimage/walk.c libimage/walk.h \
	libimage/window.c

IMAGE_LIBS = libimage/libimage.a $(DW_LIBS) $(ELF_LIBS) $(LZMA_LIBS) $(XXHASH_LIBS)

BINARY_TOOLS = tests/unit/binaries.c tests/unit/binaries.h

check_PROGRAMS += tests/unit/test_image tests/unit/test_image_identity
tests_unit_test_image_SOURCES = tests/unit/test_image.c $(BINARY_TOOLS)
tests_unit_test_image_LDADD = $(IMAGE_LIBS) $(LDADD)
tests_unit_test_image_identity_SOURCES = tests/unit/test_image_identity.c $(BINARY_TOOLS)
tests_unit_test_image_identity_LDADD = $(IMAGE_LIBS) $(LDADD)
