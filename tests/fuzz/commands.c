#define FUZZ_NO_TARGET
#include "tests/fuzz/commands.h"

#include <opscope/file.h>

#include "ext/builtin.h"
#include "libpp/report.h"
#include "tests/fuzz/fuzz.h"
#include "utils/recorder.h"

#define MARK "\n--file "

/* A build-id in an input must not be asked for anywhere. */
__attribute__((constructor)) static void stay_offline(void)
{
	unsetenv("DEBUGINFOD_URLS");
}

void fuzz_write_files(const char *subfolder, const uint8_t *data, size_t size,
		      void (*mend)(uint8_t *bytes, size_t size))
{
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	char *const end = text + size, path[PATH_MAX];

	for (char *at = memmem(text, size, MARK, strlen(MARK)); at;) {
		char *name = at + strlen(MARK), *bytes = memchr(name, '\n', (size_t)(end - name));

		if (!bytes)
			return;
		*bytes++ = '\0';
		at = memmem(bytes, (size_t)(end - bytes), MARK, strlen(MARK));
		size = (size_t)((at ?: end) - bytes);
		if (mend)
			mend((uint8_t *)bytes, size);
		if (op_path(path, "%s/%s", subfolder, name) == 0)
			fuzz_write(path, bytes, size);
	}
}

static int import(struct recorder *recorder, const char *path, struct op_error *err)
{
	recorder->config.offline = true;
	return recorder_open_collector(recorder)
		       ?: opd_collector_import(recorder->collector, path, err)
		       ?: opd_collector_end_import(recorder->collector, err)
		       ?: opd_collector_finish(recorder->collector, err);
}

void fuzz_import(const char *folder, const char *name, size_t variant)
{
	struct cli cli = { .log.program = "fuzz", .features.builtins = ext_opt_table };
	struct op_settings settings = { 0 };
	struct recorder recorder;
	char path[PATH_MAX];

	op_path(path, "%s/%s", folder, name);
	fuzz_assert(op_settings_prepare(&settings, &cli.features, &cli.log, &cli.err) == 0);
	fuzz_assert(recorder_open(&recorder, &cli, &settings, folder) == 0);

	const int rc = import(&recorder, path, &cli.err);

	fuzz_assert(rc == 0 || cli.err.text[0]);
	recorder_close(&recorder);
	op_settings_free(&settings);
	op_features_free(&cli.features);
	if (rc == 0)
		fuzz_report(folder, variant);
}

void fuzz_report(const char *folder, size_t variant)
{
	static const char *const command[] = { "opreport", NULL };
	static const char *const formats[] = { "text",	"xml",	 "json", "folded",
					       "pprof", "trace", "html", "spproto" };
	const size_t kind = variant % OP_COUNT_OF(formats);
	struct pp_options options = {
		.format = formats[kind],
		.by_symbol = kind < 2,
		.details = kind == 0,
		.callgraph = kind == 1,
		.view = kind == 2 ? "tree" : NULL,
		.no_source = strcmp(formats[kind], "html") == 0,
	};
	struct op_features features = { .builtins = ext_opt_table };
	FILE *out = fopen("/dev/null", "we");
	const struct op_log log = { .program = "fuzz", .terminal = out };
	struct op_error err = { 0 };

	options.command = command;
	options.spec.session_dir = folder;
	fuzz_assert(out);
	fuzz_assert(pp_report(&options, &features, out, &log, &err) >= 0 || err.text[0]);
	fclose(out);
	pp_options_free(&options);
	op_features_free(&features);
}
