/* The spproto feature: its arguments, and the way to its importer and its format. */
#include "spproto.h"

#include <opscope/text.h>

#include "export.h"
#include "import.h"

#define ARGUMENTS "image=FILE[@[+]ADDRESS], width=4|8 and frequency=HZ"

static const struct opd_ext_event stack_event = {
	.size = sizeof(stack_event),
	.name = "stack-samples",
	.flags = OPD_EVENT_SAMPLED,
	.unit = "events",
	.description = "Stack samples of a Minoca OS profiler stream",
};

int sp_parse_width(const char *text, size_t *width, struct op_error *err)
{
	if (strcmp(text, "4") != 0 && strcmp(text, "8") != 0)
		return op_fail(err, EINVAL, "width is a pointer's bytes, 4 or 8, not '%s'", text);
	*width = (size_t)(*text - '0');
	return 0;
}

/* An '@' is part of the name unless a number follows it. */
static int place_image(struct opd_host *host, char *path, struct op_error *err)
{
	char *mark = strrchr(path, '@');
	uint64_t address;

	if (!mark || !op_parse_uint(mark + 1 + (mark[1] == '+'), &address))
		return host->place_file(host, path, 0, true, err);
	*mark = '\0';
	return host->place_file(host, path, address, mark[1] == '+', err);
}

static int take_argument(struct sp_import *import, char *word, struct op_error *err)
{
	const char *key = strsep(&word, "=");

	if (word && strcmp(key, "image") == 0)
		return place_image(import->host, word, err);
	if (word && strcmp(key, "width") == 0)
		return sp_parse_width(word, &import->width, err);
	if (!word || strcmp(key, "frequency") != 0)
		return op_fail(err, EINVAL,
			       "'%s' is no argument with a value; there are " ARGUMENTS, key);
	if (!op_parse_uint(word, &import->frequency) || !import->frequency)
		return op_fail(err, EINVAL, "frequency is a number of ticks a second, not '%s'",
			       word);
	return 0;
}

static int spproto_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct sp_import *import = *state = calloc(1, sizeof(*import));
	OP_AUTO_FREE char *copy = strdup(args);
	char *rest = copy;

	if (!import || !copy)
		return op_nomem(err);
	if (host->is_live(host))
		return op_fail(err, EINVAL, "it only reads captured streams; use it with opimport");
	import->host = host;
	for (char *word; (word = strsep(&rest, ","));)
		if (*word && take_argument(import, word, err) < 0)
			return op_failure(err->code);
	return 0;
}

static void spproto_help(FILE *out)
{
	fputs("opimport [-x spproto:ARGUMENT,...] CAPTURE\n"
	      "  image=FILE           name addresses from this ELF file; may be repeated\n"
	      "  image=FILE@ADDRESS   the same, with its lowest page loaded at ADDRESS\n"
	      "  image=FILE@+SHIFT    the same, loaded SHIFT above where it was linked\n"
	      "  width=4|8            the bytes of a pointer (default: found from the data)\n"
	      "  frequency=HZ         ticks a second (default: from the calibration record)\n"
	      "opreport --format=spproto[:width=4|8] -o FILE writes a stream.\n",
	      out);
}

/* The event cannot be recorded here, so it is not listed. */
static const struct opd_ext_event *find_event(void *state, unsigned int counter)
{
	return state && counter == SP_STACK_COUNTER ? &stack_event : NULL;
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.find_counter_event = find_event,
};

static const struct opd_ext_import_handlers import_handlers = {
	.size = sizeof(import_handlers),
	.recognise = sp_recognise,
	.read = sp_import_file,
};

static const struct opd_ext_format format = {
	.size = sizeof(format),
	.name = "spproto",
	.description = "Stacks, swaps and memory as a Minoca OS profiler stream",
	.write = sp_export,
	.arguments = "width=4|8",
	.flags = OPD_FORMAT_BINARY,
};

static const struct opd_ext_format *const formats[] = { &format, NULL };

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = spproto_init,
	.ext_deinit = free,
	.ext_help = spproto_help,
	.ext_sfile = &sfile_handlers,
	.ext_import = &import_handlers,
	.ext_formats = formats,
};

const struct opd_ext_options spproto_feature = {
	.size = sizeof(spproto_feature),
	.name = "spproto",
	.description = "Reads and writes the streams of Minoca OS's system profiler",
	.handlers = &handlers,
	.joint = ",",
};
