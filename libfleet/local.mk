noinst_LIBRARIES += libfleet/libfleet.a
libfleet_libfleet_a_SOURCES = \
	libfleet/ask.c libfleet/ask.h \
	libfleet/client.h \
	libfleet/credentials.c libfleet/credentials.h \
	libfleet/glob.c libfleet/glob.h \
	libfleet/ids.c libfleet/ids.h \
	libfleet/lookup.c libfleet/lookup.h \
	libfleet/outbox.c libfleet/outbox.h \
	libfleet/plan.c libfleet/plan.h \
	libfleet/push.c libfleet/push.h \
	libfleet/question.c libfleet/question.h \
	libfleet/schema.c libfleet/schema.h \
	libfleet/window.c libfleet/window.h \
	libfleet/wire.c libfleet/wire.h
libfleet_libfleet_a_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(ZLIB_CFLAGS)

if HAVE_CURL
libfleet_libfleet_a_SOURCES += libfleet/client.c
else
libfleet_libfleet_a_SOURCES += libfleet/client_off.c
UNBUILT += libfleet/client.c
endif

FLEET_LIBS = libfleet/libfleet.a $(ZLIB_LIBS)

check_PROGRAMS += tests/unit/test_fleet
tests_unit_test_fleet_LDADD = libfleet/libfleet.a $(LDADD)
