if HAVE_CURSES
bin_PROGRAMS += utils/optop
else
UNBUILT += utils/top/screen.c
endif
utils_optop_SOURCES = utils/optop.c \
	utils/top/canvas.c utils/top/canvas.h \
	utils/top/keeper.c utils/top/keeper.h \
	utils/top/layout.c utils/top/layout.h \
	utils/top/model.c utils/top/model.h \
	utils/top/options.c utils/top/options.h \
	utils/top/screen.c utils/top/screen.h \
	utils/top/snapshot.c utils/top/snapshot.h \
	utils/top/source.c utils/top/source.h \
	utils/top/table.c utils/top/table.h
AM_CPPFLAGS += $(filter -I%,$(CURSES_CFLAGS))
utils_optop_LDADD = $(DAEMON_LIBS) $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS) \
	$(CURSES_LIBS)
