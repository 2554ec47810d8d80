/*
 * A plug-in that imports files of the form "tally\n" followed by lines "SYMBOL COUNT". It logs its
 * arguments when it starts, and refuses the argument "refuse". With "log" it adds 20,000 bytes to
 * tally.log.
 */
#include <stdlib.h>
#include <string.h>

#include <opscope/ext.h>

#define MAGIC "tally\n"

static const struct opd_ext_event event = { sizeof(event), "tallies", "events", "Lines imported" };

static int tally_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	if (strcmp(args, "refuse") == 0)
		return op_fail(err, EINVAL, "refusing, as asked");
	if (*args)
		host->log(host, "started with <%s>", args);
	for (int i = 0; strcmp(args, "log") == 0 && i < 2000; i++)
		host->append(host, "tally.log", "ten bytes\n", 10);
	*state = host;
	return host->declare_event(host, 0, 1, err);
}

static void tally_help(FILE *out)
{
	fputs("Takes any argument but 'refuse'.\n", out);
}

static const struct opd_ext_event *find_counter_event(void *state, unsigned int counter)
{
	(void)state;
	return counter == 0 ? &event : NULL;
}

static bool recognise(const char *path, const void *head, size_t head_size)
{
	(void)path;
	return head_size >= strlen(MAGIC) && memcmp(head, MAGIC, strlen(MAGIC)) == 0;
}

static int count_line(struct opd_host *host, char *line, struct op_error *err)
{
	char *blank = strchr(line, ' ');
	const char *symbol = line;
	struct opd_named_count count = { .size = sizeof(count),
					 .app = "/app",
					 .image = "/app",
					 .symbols = &symbol,
					 .depth = 1 };

	if (!blank)
		return op_fail(err, EINVAL, "a line has no count");
	*blank = '\0';
	count.samples = count.weight = strtoull(blank + 1, NULL, 10);
	host->count_named(host, &count);
	return 0;
}

static int read_file(void *state, const char *path, struct op_error *err)
{
	FILE *in = fopen(path, "re");
	char line[256];
	int rc = 0;

	if (!in)
		return op_fail(err, errno, "it cannot be opened");
	while (rc == 0 && fgets(line, sizeof(line), in))
		if (strcmp(line, MAGIC) != 0)
			rc = count_line(state, line, err);
	fclose(in);
	return rc;
}

static const struct opd_ext_sfile_handlers sfile = { .size = sizeof(sfile),
						     .find_counter_event = find_counter_event };
static const struct opd_ext_import_handlers import = { sizeof(import), recognise, read_file };
static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = tally_init,
	.ext_help = tally_help,
	.ext_sfile = &sfile,
	.ext_import = &import,
};

const struct opd_ext_options opd_ext_feature = { sizeof(opd_ext_feature), "tally",
						 "Imports lists of counts", &handlers };
