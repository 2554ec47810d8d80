bin_PROGRAMS += utils/oppush
utils_oppush_SOURCES = utils/oppush.c
utils_oppush_LDADD = $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)
