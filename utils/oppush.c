/* oppush: sends sessions to a ClickHouse server, once or for ever. */
#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include <opscope/text.h>

#include "libfleet/credentials.h"
#include "libfleet/push.h"
#include "libpp/oprofile.h"
#include "libpp/sessions.h"
#include "utils/cli.h"

#define FIRST_PAUSE (500 * OP_MSEC)
#define LONGEST_PAUSE (300 * OP_SEC)
#define MAX_NUMBER 86400

enum {
	OPTION_URL = 256,
	OPTION_HOST,
	OPTION_DATABASE,
	OPTION_CREDENTIALS,
	OPTION_CA_FILE,
	OPTION_SESSION_DIR,
	OPTION_LABEL, /* those before it are texts, of which the last given is kept */
	OPTION_INTERVAL,
	OPTION_RETRIES,
};

static const struct poptOption options[] = {
	LONG("url", OPTION_URL, "URL", "ClickHouse's HTTP interface, as http://HOST:8123"),
	LONG("host", OPTION_HOST, "NAME", "the name to send under (default: this machine's)"),
	LONG("label", OPTION_LABEL, "KEY=VALUE", "a label for reports to filter by; repeatable"),
	FLAG("follow", 'f', "keep sending what is stored, until stopped"),
	LONG("interval", OPTION_INTERVAL, "SECONDS", "between pushes when following (default: 10)"),
	LONG("retries", OPTION_RETRIES, "N",
	     "give up after so many in a row (default: 4, or never when following)"),
	LONG("session-dir", OPTION_SESSION_DIR, "DIR", "where the sessions are"),
	LONG("database", OPTION_DATABASE, "NAME", "the server's database (default: opscope)"),
	LONG("credentials", OPTION_CREDENTIALS, "FILE", "a file with the user and password"),
	LONG("ca-file", OPTION_CA_FILE, "FILE", "the certificates to trust for HTTPS"),
	FLAG("version", 'v', "print the version"),
	POPT_AUTOHELP POPT_TABLEEND
};

struct oppush {
	struct cli cli;
	struct fleet_pusher pusher;
	struct pp_spec spec;
	char *texts[OPTION_LABEL - OPTION_URL];
	char own_name[HOST_NAME_MAX + 1];
	uint64_t interval, retries;
	bool follow, has_retries, wants_version;
};

#define TEXT(oppush, option) ((oppush)->texts[(option)-OPTION_URL])

static int take_number(const char *name, const char *text, uint64_t least, uint64_t *value,
		       struct op_error *err)
{
	if (!op_parse_uint(text, value) || *value < least || *value > MAX_NUMBER)
		return op_fail(err, EINVAL, "give --%s a whole number from %" PRIu64 " to %d", name,
			       least, MAX_NUMBER);
	return 0;
}

static int take_option(struct oppush *oppush, int option, char **argument)
{
	struct op_error *err = &oppush->cli.err;

	switch (option) {
	case 'f':
		oppush->follow = true;
		return 0;
	case 'v':
		oppush->wants_version = true;
		return 0;
	case OPTION_LABEL:
		return fleet_pusher_label(&oppush->pusher, *argument, err);
	case OPTION_INTERVAL:
		return take_number("interval", *argument, 1, &oppush->interval, err);
	case OPTION_RETRIES:
		oppush->has_retries = true;
		return take_number("retries", *argument, 0, &oppush->retries, err);
	default:
		free(TEXT(oppush, option));
		TEXT(oppush, option) = op_take(argument);
		return 0;
	}
}

static int take_arguments(struct oppush *oppush)
{
	struct op_error *err = &oppush->cli.err;

	for (int option = 1; option;) {
		OP_AUTO_FREE char *argument = NULL;

		option = cli_next_option(&oppush->cli, options, &argument);
		if (option < 0 || (option && take_option(oppush, option, &argument) < 0))
			return op_failure(err->code);
	}
	oppush->spec.session_dir = TEXT(oppush, OPTION_SESSION_DIR);
	for (const char *word; (word = poptGetArg(oppush->cli.popt));) {
		if (!op_starts_with(word, "session:") &&
		    !op_starts_with(word, "session-exclude:") && !op_starts_with(word, "archive:"))
			return op_fail(err, EINVAL,
				       "sessions are sent whole, so choose them with session:, "
				       "session-exclude: or archive:, and name the server with "
				       "--url");
		if (pp_spec_add(&oppush->spec, word, err) < 0)
			return op_failure(err->code);
	}
	if (!oppush->has_retries)
		oppush->retries = oppush->follow ? UINT64_MAX : 4;
	return 0;
}

static int connect_to_server(struct oppush *oppush)
{
	const struct fleet_address address = {
		.url = TEXT(oppush, OPTION_URL),
		.database = TEXT(oppush, OPTION_DATABASE),
		.credentials = TEXT(oppush, OPTION_CREDENTIALS),
		.ca_file = TEXT(oppush, OPTION_CA_FILE),
	};

	if (!address.url)
		return op_fail(&oppush->cli.err, EINVAL,
			       "name the server, as in --url=http://HOST:8123");
	gethostname(oppush->own_name, sizeof(oppush->own_name) - 1);
	return fleet_pusher_connect(&oppush->pusher, TEXT(oppush, OPTION_HOST) ?: oppush->own_name,
				    &address, &oppush->cli.err);
}

/* Fails with ENODATA if there is no session, as is so until a collector's first sync. */
static int push_sessions(struct oppush *oppush)
{
	struct op_error *err = &oppush->cli.err;
	OP_AUTO(pp_list_free) struct pp_list paths = { 0 };
	struct opdb_reader *reader;

	if (opdb_reader_new(&reader, err) < 0)
		return op_failure(err->code);
	/* Only their paths are wanted. */
	reader->choice.since = UINT64_MAX;

	const int rc = pp_sessions_open(reader, &oppush->spec, &paths, err);

	opdb_reader_free(reader);
	if (rc < 0)
		return op_failure(err->code = err->code == ENOENT ? ENODATA : err->code);
	op_vec_each(path, &paths)
		if (pp_is_oprofile_session(*path))
			return op_fail(err, ENOTSUP,
				       "%s holds OProfile's sample files; convert them with "
				       "opimport, and push that session",
				       *path);
	op_vec_each(path, &paths)
		if (fleet_push(&oppush->pusher, *path, err) < 0)
			return op_failure(err->code);
	return 0;
}

static void pause_for(uint64_t time)
{
	struct timespec left = { (time_t)(time / OP_SEC), (long)(time % OP_SEC) };

	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		;
}

/* Pauses double, and vary by half, so that a fleet does not come back all at once. */
static int push_patiently(struct oppush *oppush)
{
	const struct cli *cli = &oppush->cli;
	uint64_t longest = FIRST_PAUSE;

	for (uint64_t failures = 0;; failures++, longest = OP_MIN(2 * longest, LONGEST_PAUSE)) {
		const int rc = push_sessions(oppush);

		if (rc == 0 && failures)
			op_notice(&cli->log, "the server is back, and up to date");
		if ((rc != -EAGAIN && rc != -ESTALE) || failures == oppush->retries)
			return rc;

		const uint64_t pause = longest - op_now() * 2654435761U % (longest / 2);

		op_notice(&cli->log, "%s (trying again in %.1f s)", cli->err.text,
			  (double)pause / (double)OP_SEC);
		pause_for(pause);
	}
}

/* A push may end at any moment, so there is nothing to finish. */
static void leave(int signal)
{
	(void)signal;
	_exit(EXIT_SUCCESS);
}

static int follow(struct oppush *oppush)
{
	signal(SIGTERM, leave);
	signal(SIGINT, leave);
	for (int last = 0;; pause_for(oppush->interval * OP_SEC)) {
		const int rc = push_patiently(oppush);

		if (rc < 0 && rc != -ENODATA)
			return rc;
		if (rc < 0 && last == 0)
			op_notice(&oppush->cli.log, "waiting: %s", oppush->cli.err.text);
		last = rc;
	}
}

static int push_once(struct oppush *oppush)
{
	const struct fleet_pusher *pusher = &oppush->pusher;
	char size[OP_SIZE_TEXT];

	pp_sessions_note_hidden(&oppush->spec, pusher->log);
	if (push_patiently(oppush) < 0)
		return op_failure(oppush->cli.err.code);
	if (!pusher->nr_windows)
		op_notice(pusher->log, "nothing new to send as %s", pusher->sender.host);
	else
		op_notice(pusher->log,
			  "sent %" PRIu64 " samples in %" PRIu64 " window%s as %s (%s)",
			  pusher->nr_samples, pusher->nr_windows,
			  pusher->nr_windows == 1 ? "" : "s", pusher->sender.host,
			  op_format_size(size, fleet_bytes_sent(pusher->outbox.client)));
	return 0;
}

static int run(struct oppush *oppush, const char **argv)
{
	if (fleet_refuse_secrets(argv, &oppush->cli.err) < 0 || take_arguments(oppush) < 0)
		return op_failure(oppush->cli.err.code);
	if (oppush->wants_version) {
		cli_print_version(&oppush->cli);
		return 0;
	}
	if (connect_to_server(oppush) < 0)
		return op_failure(oppush->cli.err.code);
	return oppush->follow ? follow(oppush) : push_once(oppush);
}

int main(int argc, const char **argv)
{
	struct oppush oppush = { .interval = 10 };

	cli_open(&oppush.cli, "oppush", argc, argv, options,
		 "--url=URL [OPTION...] [session:NAME...]", 0);
	fleet_pusher_init(&oppush.pusher, &oppush.cli.log);

	const int rc = run(&oppush, argv);

	fleet_pusher_free(&oppush.pusher);
	pp_spec_free(&oppush.spec);
	for (size_t i = 0; i < OP_COUNT_OF(oppush.texts); i++)
		free(oppush.texts[i]);
	return cli_close(&oppush.cli, rc);
}
