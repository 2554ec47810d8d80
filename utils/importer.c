#include "utils/importer.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/signals.h"
#include "utils/progress.h"
#include "utils/recorder.h"
#include "utils/status.h"

#define BAR_WIDTH 24
#define DRAW_EVERY (100 * OP_MSEC)

struct import {
	struct recorder recorder;
	uint64_t drawn; /* when the bar last was */
};

int importer_take_option(struct importer *importer, struct cli *cli, int val, const char *argument)
{
	char **place = val == IMPORT_ROOT ? &importer->root : &importer->image_path;
	const char *before = val == IMPORT_IMAGE_PATH ? *place : NULL;
	char *joined;
	struct stat st;

	if (val != IMPORT_ROOT && val != IMPORT_IMAGE_PATH)
		return 0;
	if (val == IMPORT_ROOT && (stat(argument, &st) < 0 || !S_ISDIR(st.st_mode)))
		return op_fail(
			&cli->err, ENOTDIR,
			"--root=%s is no folder; name one that holds the recorded machine's files",
			argument);
	if (asprintf(&joined, "%s%s%s", before ?: "", before ? "," : "", argument) < 0)
		return op_nomem(&cli->err);
	free(*place);
	*place = joined;
	return 0;
}

void importer_free(struct importer *importer)
{
	free(importer->root);
	free(importer->image_path);
}

/* The other folders may still serve, so a wrong one is no error. */
static void check_image_path(const char *list, const struct op_log *log)
{
	char path[PATH_MAX];
	struct stat st;

	for (int size; list && *list; list += size + (list[size] != '\0')) {
		size = (int)strcspn(list, ",:");
		if (size && op_path(path, "%.*s", size, list) == 0 &&
		    (stat(path, &st) < 0 || !S_ISDIR(st.st_mode)))
			op_notice(log, "%s in --image-path is no folder, and is passed over", path);
	}
}

static int draw_progress(void *arg, uint64_t done, uint64_t total, struct op_error *err)
{
	struct import *import = arg;
	char size[OP_SIZE_TEXT], bar[BAR_WIDTH + 1], text[80];
	const uint64_t now = op_now();

	(void)err;
	if (now - import->drawn < DRAW_EVERY)
		return 0;
	import->drawn = now;
	op_format_size(size, done);
	if (total) {
		const uint64_t percent = OP_MIN(done, total) * 100 / total;

		for (size_t i = 0; i < BAR_WIDTH; i++)
			bar[i] = i * 100 < percent * BAR_WIDTH ? '#' : '.';
		bar[BAR_WIDTH] = '\0';
		snprintf(text, sizeof(text), "[%s] %3" PRIu64 "%% %9s", bar, percent, size);
	} else {
		snprintf(text, sizeof(text), "%9s read", size);
	}
	import->recorder.cli->log.clear_line |= progress_show(text);
	return 0;
}

static void on_interrupt(int number)
{
	(void)number;
}

/* Ctrl-C is how "perf record -o - | opimport -" is ended, and must not cost the recording. */
static void outlive_producer(const char *const *files)
{
	const struct sigaction once = { .sa_handler = on_interrupt,
					.sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
	struct stat st;

	for (; *files; files++)
		if (strcmp(*files, "-") == 0 && fstat(STDIN_FILENO, &st) == 0 &&
		    S_ISFIFO(st.st_mode))
			sigaction(SIGINT, &once, NULL);
}

static int collect_files(struct recorder *recorder, const char *const *files)
{
	struct op_error *err = &recorder->cli->err;
	int rc = recorder_open_collector(recorder);

	for (; rc == 0 && *files; files++)
		rc = opd_collector_import(recorder->collector, *files, err);
	rc = rc ?: opd_collector_end_import(recorder->collector, err);
	rc = rc ?: opd_collector_finish(recorder->collector, err);
	if (rc == 0)
		opd_collector_totals(recorder->collector, &recorder->totals);
	opd_collector_free(op_take(&recorder->collector));
	if (recorder->cli->log.clear_line)
		progress_erase();
	recorder->cli->log.clear_line = false;
	return rc;
}

static int read_files(const struct importer *importer, struct recorder *recorder,
		      const char *const *files)
{
	OP_AUTO_FREE OP_VEC(const char *) left = { 0 };
	struct op_error *err = &recorder->cli->err;

	for (; *files; files++) {
		const int rc =
			importer->convert ? importer->convert(importer, recorder, *files) : 0;

		if (rc < 0)
			return rc;
		if (!rc && op_vec_push(&left, *files) < 0)
			return op_nomem(err);
	}
	if (!left.count)
		return 0;

	const struct opd_totals converted = recorder->totals;
	const int rc =
		op_vec_push(&left, NULL) < 0 ? op_nomem(err) : collect_files(recorder, left.at);

	recorder->totals.samples += converted.samples;
	recorder->totals.lost += converted.lost;
	return rc;
}

/* The old session gives way only when the new one is whole and on the disk. */
static int replace_session(const struct importer *importer, struct recorder *recorder,
			   const char *const *files)
{
	const bool append = importer->append;
	const struct opdb_session_dir *dir = &recorder->dir;
	struct op_error *err = &recorder->cli->err;
	struct opdb_session_dir draft;
	int rc = opdb_draft_open(&draft, dir, err);

	recorder->config.dir = &draft;
	rc = rc ?: append ? opdb_draft_copy(&draft, dir, err) : opdb_dir_check_rotate(dir, err);
	rc = rc ?: read_files(importer, recorder, files);
	op_shortage_is_survived();
	rc = rc
		     ?: append ? opdb_draft_exchange(&draft, dir, err)
			       : opdb_draft_publish(&draft, dir, err);
	opdb_draft_close(&draft, dir);
	recorder->config.dir = dir;
	return rc;
}

int importer_run(const struct importer *importer, struct collect_options *options,
		 const char *const *files, const char *dir)
{
	struct import import = { .drawn = op_now() };
	struct recorder *recorder = &import.recorder;
	struct cli *cli = &options->cli;

	opd_ignore_write_signals();
	outlive_producer(files);
	check_image_path(importer->image_path, &cli->log);

	int rc = op_settings_prepare(&options->settings, &cli->features, &cli->log, &cli->err);

	rc = rc ?: recorder_open(recorder, cli, &options->settings, dir ?: OPDB_LOCAL_DIR);
	recorder->config.offline = true;
	recorder->config.root = importer->root;
	recorder->config.image_path = importer->image_path;
	recorder->config.progress = progress_is_wanted() ? draw_progress : NULL;
	recorder->config.progress_arg = &import;
	rc = rc ?: replace_session(importer, recorder, files);
	if (rc == 0)
		status_summarise(&cli->log, dir, &recorder->totals, opdb_dir_size(&recorder->dir));
	recorder_close(recorder);
	return rc;
}
