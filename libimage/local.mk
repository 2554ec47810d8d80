noinst_LIBRARIES += libimage/libimage.a
libimage_libimage_a_SOURCES = \
	libimage/debug.c libimage/debug.h \
	libimage/dynamic.c \
	libimage/elf.c libimage/elf.h \
	libimage/frames.c \
	libimage/identity.c \
	libimage/image.h \
	libimage/lookup.c \
	libimage/plt.c \
	libimage/survey.c libimage/survey.h \
	libimage/symbols.c \
	libimage/window.c

IMAGE_LIBS = libimage/libimage.a $(ELF_LIBS) $(LZMA_LIBS) $(XXHASH_LIBS)

BINARY_TOOLS = tests/unit/binaries.c tests/unit/binaries.h

check_PROGRAMS += tests/unit/test_image tests/unit/test_image_identity
tests_unit_test_image_SOURCES = tests/unit/test_image.c $(BINARY_TOOLS)
tests_unit_test_image_LDADD = $(IMAGE_LIBS) $(LDADD)
tests_unit_test_image_identity_SOURCES = tests/unit/test_image_identity.c $(BINARY_TOOLS)
tests_unit_test_image_identity_LDADD = $(IMAGE_LIBS) $(LDADD)
