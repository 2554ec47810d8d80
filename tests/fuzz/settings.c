/* A daemonrc, a configuration file and a fleet's credentials. Settings must survive writing. */
#include <limits.h>

#include <opscope/file.h>

#include "libfleet/credentials.h"
#include "libop/settings.h"
#include "tests/fuzz/fuzz.h"

#define AUTO_SETTINGS OP_AUTO(op_settings_free) struct op_settings

static const struct op_log quiet;

static void check_written(const struct op_settings *settings)
{
	AUTO_SETTINGS again = { 0 };
	AUTO_SETTINGS copy = { 0 };
	OP_AUTO_FREE char *text = NULL;
	struct op_error err;

	fuzz_assert(op_settings_format(settings, &text, &err) == 0);
	fuzz_assert(op_settings_parse(&again, text, "written", &quiet, &err) == 0);
	fuzz_assert(!op_settings_differ(settings, &again));
	fuzz_assert(op_settings_overlay(&copy, settings, &err) == 0);
	fuzz_assert(!op_settings_differ(settings, &copy));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();
	AUTO_SETTINGS config = { 0 };
	AUTO_SETTINGS saved = { 0 };
	AUTO_SETTINGS again = { 0 };
	char path[PATH_MAX], dir[PATH_MAX];
	struct fleet_credentials credentials;
	struct op_error err;

	fuzz_assert(fuzz_write(OP_SETTINGS_FILE, data, size));
	op_path(path, "%s/%s", folder, OP_SETTINGS_FILE);
	fleet_credentials_read(&credentials, path, &err);
	op_settings_read_session_dir(path, dir, &err);
	if (op_settings_read_config(&config, path, &quiet, &err) == 0)
		check_written(&config);
	if (op_settings_load(&saved, folder, &quiet, &err) < 0)
		return 0;
	check_written(&saved);
	fuzz_assert(op_settings_save(&saved, folder, &err) == 0);
	fuzz_assert(op_settings_load(&again, folder, &quiet, &err) == 0);
	fuzz_assert(!op_settings_differ(&saved, &again));
	return 0;
}
