bin_PROGRAMS += utils/opreport
utils_opreport_SOURCES = utils/opreport.c
utils_opreport_LDADD = $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)
