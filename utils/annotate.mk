# Source lines, and opannotate. Whatever uses libpp/lines.h also links $(IMAGE_LIBS).

libimage_libimage_a_SOURCES += \
	libimage/lines.c libimage/lines.h libimage/lines_md5.c libimage/lines_scopes.c \
	libimage/lines_spans.c libimage/lines_state.h

libpp_libpp_a_SOURCES += \
	libpp/binaries.c libpp/binaries.h \
	libpp/lines.c libpp/lines.h
