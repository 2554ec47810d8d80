noinst_LIBRARIES += libimage/libimage.a
libimage_libimage_a_SOURCES = \
	libimage/debug.c libimage/debug.h \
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
