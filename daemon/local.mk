noinst_LIBRARIES += daemon/libdaemon.a
daemon_libdaemon_a_SOURCES = \
	daemon/agent_keys.c daemon/agent_keys.h \
	daemon/agent_ring.c daemon/agent_ring.h \
	daemon/agent_socket.c daemon/agent_socket.h \
	daemon/impatience.c daemon/impatience.h \
	daemon/agents.c daemon/agents.h \
	daemon/attach.c \
	daemon/budget.c daemon/budget.h \
	daemon/callers.c daemon/callers.h \
	daemon/cgroups.c daemon/cgroups.h \
	daemon/collector.c daemon/collector.h \
	daemon/collector_config.h daemon/collector_state.h \
	daemon/cpus.c daemon/cpus.h \
	daemon/claims.c daemon/claims.h \
	daemon/logs.c daemon/logs.h \
	daemon/features.c daemon/features.h \
	daemon/fetcher.c daemon/fetcher.h \
	daemon/host.c daemon/host.h \
	daemon/host_declare.c daemon/host_declare.h \
	daemon/host_sites.c daemon/host_sites.h \
	daemon/images.c daemon/images.h \
	daemon/live.c daemon/live.h \
	daemon/loop.c daemon/loop.h \
	daemon/mapped_file.c daemon/mapped_file.h \
	daemon/merge.c daemon/merge.h \
	daemon/multiplex.c daemon/multiplex.h \
	daemon/pace.c \
	daemon/parcel.c daemon/parcel.h \
	daemon/pipeline.c daemon/pipeline.h \
	daemon/placed.c daemon/placed.h \
	daemon/proc.c daemon/proc.h \
	daemon/record.c daemon/record.h \
	daemon/request.h \
	daemon/ring.c daemon/ring.h \
	daemon/ring_size.c daemon/ring_size.h \
	daemon/rules.c daemon/rules.h \
	daemon/sampling.c daemon/sampling.h \
	daemon/sfile.c daemon/sfile.h \
	daemon/sites.c daemon/sites.h \
	daemon/space.c daemon/space.h \
	daemon/compactor.c daemon/compactor.h \
	daemon/store.c daemon/store.h \
	daemon/stream.h \
	daemon/syncer.c daemon/syncer.h \
	daemon/tally.c daemon/tally.h \
	daemon/tap.c daemon/tap.h \
	daemon/target.c daemon/target.h \
	daemon/tasks.c daemon/tasks.h \
	daemon/totals.c daemon/totals.h \
	daemon/unwinder.c daemon/unwinder.h \
	daemon/usage.c daemon/usage.h \
	daemon/worker.c daemon/worker.h

# It takes from libimage only the walker and the readers of JIT files, which need no library.
DAEMON_LIBS = daemon/libdaemon.a libimage/libimage.a

check_PROGRAMS += tests/unit/test_pipeline tests/unit/test_sites tests/unit/test_tally
tests_unit_test_tally_LDADD = $(DAEMON_LIBS) $(DB_LIBS) $(LDADD)
tests_unit_test_tally_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=opdb_batch_lose,--wrap=opdb_catalog_import
tests_unit_test_sites_LDADD = $(DAEMON_LIBS) $(DB_LIBS) $(LDADD)
tests_unit_test_pipeline_LDADD = $(DAEMON_LIBS) $(DB_LIBS) $(LDADD)

include daemon/names.mk
include daemon/jit.mk
include daemon/replay.mk
