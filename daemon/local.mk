noinst_LIBRARIES += daemon/libdaemon.a
daemon_libdaemon_a_SOURCES = \
	daemon/loop.c daemon/loop.h

DAEMON_LIBS = daemon/libdaemon.a

include daemon/names.mk
