bin_PROGRAMS += utils/opreport
utils_opreport_SOURCES = utils/opreport.c $(REPORT_CLI)
utils_opreport_LDADD = $(PP_LIBS) $(FLEET_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)

bin_PROGRAMS += utils/opgprof
utils_opgprof_SOURCES = utils/opgprof.c $(REPORT_CLI) libpp/gmon.c libpp/gmon.h
utils_opgprof_LDADD = $(PP_LIBS) $(CLI_LIBS) $(DB_LIBS) $(OP_LIBS)
