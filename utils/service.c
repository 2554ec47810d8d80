#include "utils/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/file.h>

#define LONGEST_PULSE (20 * OP_SEC)
#define LOG_RESERVE (64 << 10)

static void drop_settings(struct op_settings **settings)
{
	if (*settings)
		op_settings_free(*settings);
	free(op_take(settings));
}

static int read_settings(const struct service *service, struct op_settings **settings,
			 struct op_error *err)
{
	*settings = calloc(1, sizeof(**settings));
	if (!*settings)
		return op_nomem(err);
	if (*service->path &&
	    op_settings_read_config(*settings, service->path, &service->cli->log, err) < 0)
		return op_failure(err->code);
	return op_settings_overlay(*settings, service->options, err);
}

/* The path is made absolute but not real: a new file may come as a link that is turned to it. */
int service_configure(struct service *service, const char *file, struct op_error *err)
{
	char here[PATH_MAX] = "";

	if (file && ((*file != '/' && !getcwd(here, sizeof(here))) ||
		     op_path(service->path, "%s%s%s", here, *here ? "/" : "", file) < 0))
		return op_fail_errno(err, "cannot read %s", file);
	return read_settings(service, &service->settings, err);
}

/* Room past the log's end, so that it can tell of a full disk. Not every file system can. */
static void reserve_log(FILE *log)
{
	struct stat st;

	if (fstat(fileno(log), &st) == 0 && st.st_blocks * 512 < st.st_size + LOG_RESERVE / 2)
		fallocate(fileno(log), FALLOC_FL_KEEP_SIZE, st.st_size, LOG_RESERVE);
}

/* It comes from the loop that drains the kernel's buffers, so it stops if that does. */
static void on_pulse(struct opd_timer *timer)
{
	struct service *service = op_container_of(timer, struct service, pulse);
	const char *failure = opd_collector_store_failure(service->recorder->collector);

	if (service->notifier.watchdog)
		opd_notify(&service->notifier, "WATCHDOG=1");
	if (!!failure != service->was_failing)
		opd_notify(&service->notifier, "STATUS=%.*s", (int)strcspn(failure ?: "", "\n"),
			   failure ?: "");
	service->was_failing = failure;
	reserve_log(service->cli->log.file);
}

int service_begin(struct service *service, struct op_error *err)
{
	if (opd_notifier_init(&service->notifier, err) < 0 ||
	    opd_timer_open(&service->pulse, &service->recorder->loop, on_pulse, err) < 0)
		return op_failure(err->code);

	const uint64_t period = OP_MIN(service->notifier.watchdog / 3 ?: UINT64_MAX, LONGEST_PULSE);

	opd_timer_set(&service->pulse, period, period);
	reserve_log(service->cli->log.file);
	opd_notify(&service->notifier, "READY=1\nMAINPID=%d", getpid());
	return 0;
}

static int apply_file(struct service *service, struct op_error *err)
{
	OP_AUTO(drop_settings) struct op_settings *fresh = NULL;
	struct cli *cli = service->cli;

	if (read_settings(service, &fresh, err) < 0 ||
	    op_settings_prepare(fresh, &cli->features, &cli->log, err) < 0)
		return op_failure(err->code);
	if (!op_settings_differ(fresh, service->settings)) {
		op_notice(&cli->log, "reloaded %s: nothing has changed", service->path);
		return 0;
	}
	if (recorder_change(service->recorder, fresh, err) < 0)
		return op_failure(err->code);
	drop_settings(&service->settings);
	service->settings = op_take(&fresh);
	op_notice(&cli->log, "reloaded %s", service->path);
	return 0;
}

int service_reload(struct service *service, struct op_error *err)
{
	opd_notify(&service->notifier, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, op_now() / 1000);

	const int rc = apply_file(service, err);

	service->cli->features.path = service->settings->ext_path;
	if (rc < 0) {
		op_fail_within(err, "keeping the old settings");
		op_log_detail(&service->cli->log, "%s", err->text);
	}
	opd_notify(&service->notifier, "READY=1\nSTATUS=%.*s",
		   rc < 0 ? (int)strcspn(err->text, "\n") : 0, rc < 0 ? err->text : "");
	service->was_failing = false;
	return rc;
}

void service_end(struct service *service)
{
	opd_notify(&service->notifier, "STOPPING=1");
	if (service->pulse.fire)
		opd_timer_close(&service->pulse, &service->recorder->loop);
}

void service_free(struct service *service)
{
	drop_settings(&service->settings);
}
