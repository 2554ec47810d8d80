# One non-recursive build. Each folder lists its own files in its local.mk.

AM_CPPFLAGS = -include config.h -I$(srcdir) -I$(srcdir)/libop/include \
	-DOP_BINDIR='"$(bindir)"' -DOP_LIBDIR='"$(pkglibdir)"' \
	-DOP_LIBEXECDIR='"$(pkglibexecdir)"' -DOP_DATADIR='"$(pkgdatadir)"' \
	$(POPT_CFLAGS) $(ELF_CFLAGS) $(DW_CFLAGS) $(ZSTD_CFLAGS) $(ZLIB_CFLAGS) $(XXHASH_CFLAGS) \
	$(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral \
	$(PROBE_CFLAGS) $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
AM_MAKEFLAGS = --no-print-directory

bin_PROGRAMS =
# Sources that lack their headers here, and so cannot be linted.
UNBUILT =
pkglibexec_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
pkgconfig_DATA = opscope.pc
EXTRA_DIST = quickstart .clang-format .clang-tidy

include libop/local.mk
include libop/events.mk
include libdb/local.mk
include libfleet/local.mk
include libimage/local.mk
include libimage/unwind.mk
include daemon/local.mk
include libopagent/local.mk
include libpp/local.mk
include libpp/page.mk
include ext/local.mk
include utils/local.mk
include service/local.mk
include doc/local.mk
include install/local.mk
include tests/local.mk
include tests/fuzz/local.mk
