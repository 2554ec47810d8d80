#include "libfleet/credentials.h"

#include <fcntl.h>
#include <strings.h>

#include <opscope/text.h>

#define MAX_FILE_SIZE 65536

static bool read_setting(struct fleet_credentials *credentials, char *line)
{
	char *value = strchr(line, '=');

	if (!value)
		return false;
	*value = '\0';
	value = op_trim(value + 1);
	line = op_trim(line);
	if (strcasecmp(line, "user") == 0)
		return op_copy_text(credentials->user, sizeof(credentials->user), value);
	return strcasecmp(line, "password") == 0 &&
	       op_copy_text(credentials->password, sizeof(credentials->password), value);
}

static int read_file(struct fleet_credentials *credentials, const char *path, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;

	if (op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, &text, err) < 0)
		return op_fail_within(err, "no credentials");

	struct op_lines lines = { .rest = text };

	for (char *line; (line = op_next_line(&lines));) {
		line = op_trim(line);
		if (line[0] && line[0] != '#' && !read_setting(credentials, line))
			return op_fail(err, EINVAL,
				       "%s:%u: expected 'user = NAME' or 'password = SECRET', of "
				       "at most %zu and %zu bytes",
				       path, lines.number, sizeof(credentials->user) - 1,
				       sizeof(credentials->password) - 1);
	}
	return 0;
}

static int read_variable(char *value, size_t size, const char *name, struct op_error *err)
{
	if (!op_copy_text(value, size, getenv(name) ?: ""))
		return op_fail(err, EINVAL, "%s is longer than %zu bytes", name, size - 1);
	return 0;
}

int fleet_credentials_read(struct fleet_credentials *credentials, const char *path,
			   struct op_error *err)
{
	*credentials = (struct fleet_credentials){ 0 };
	if (path)
		return read_file(credentials, path, err);
	if (read_variable(credentials->user, sizeof(credentials->user), "OPSCOPE_FLEET_USER", err))
		return op_failure(err->code);
	return read_variable(credentials->password, sizeof(credentials->password),
			     "OPSCOPE_FLEET_PASSWORD", err);
}

/* A password may hold a slash, and then looks like a port that is no number. */
static bool has_user(const char *host)
{
	const char *end = host + strcspn(host, ":/@");

	if (*end == ':')
		end += 1 + strspn(end + 1, "0123456789");
	return *end != '/' && strchr(end, '@');
}

/* Other URLs must pass: scripts' functions are named by them, as in https://cdn/lib@2/a.js?v=1. */
static bool holds_secret(const char *word)
{
	const char *url = strcasestr(word, "http://") ?: strcasestr(word, "https://");

	return op_starts_with(word, "--pass") ||
	       (url && (has_user(strchr(url, '/') + 2) || strcasestr(url, "password=")));
}

int fleet_refuse_secrets(const char *const *argv, struct op_error *err)
{
	for (; *argv; argv++)
		if (holds_secret(*argv))
			return op_fail(err, EINVAL,
				       "every user can read a command line, so it may hold no "
				       "password, and a URL on it no user; " FLEET_HOW_TO_LOG_IN);
	return 0;
}
