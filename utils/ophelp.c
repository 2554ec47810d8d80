/* ophelp: lists events, and answers scripts' questions about them. */
#include <inttypes.h>

#include <opscope/text.h>

#include "libop/event_list.h"
#include "libop/event_trial.h"
#include "utils/cli.h"

#define CALLGRAPH_FACTOR 15
#define NR_COUNTERS 32

enum option {
	LIST,
	/* Actions, of which one may be given. */
	XML,
	NAMES,
	CPU_TYPE,
	DEFAULT_EVENT,
	CHECK_EVENTS,
	UNIT_MASK,
	EXTRA_MASK,
	SHOW_VERSION,
	/* Settings. */
	IGNORE_COUNT,
	OTHER_CPU,
	EXT_PATH,
	CALLGRAPH,
	NO_EFFECT,
};

static const struct poptOption options[] = {
	{ "xml", 'X', POPT_ARG_NONE, NULL, XML, "list the events as XML", NULL },
	{ "list-names", 0, POPT_ARG_NONE, NULL, NAMES,
	  "list only the events' names, without trying them", NULL },
	{ "get-cpu-type", 'r', POPT_ARG_NONE, NULL, CPU_TYPE, "print the CPU's name", NULL },
	{ "get-default-event", 'd', POPT_ARG_NONE, NULL, DEFAULT_EVENT,
	  "print the event that the daemon takes when given none", NULL },
	{ "check-events", 'e', POPT_ARG_NONE, NULL, CHECK_EVENTS,
	  "check that the specs which follow can be used here", NULL },
	{ "unit-mask", 'u', POPT_ARG_STRING, NULL, UNIT_MASK, "print the unit mask in effect",
	  "SPEC" },
	{ "extra-mask", 'E', POPT_ARG_STRING, NULL, EXTRA_MASK,
	  "print the extra bits of a named unit mask", "SPEC" },
	{ "cpu-type", 'c', POPT_ARG_STRING, NULL, OTHER_CPU,
	  "answer for another CPU, such as i386/skylake; 'list' names them", "TYPE" },
	{ "ignore-count", 'i', POPT_ARG_NONE, NULL, IGNORE_COUNT, "specs have no COUNT field",
	  NULL },
	{ "ext-path", 0, POPT_ARG_STRING, NULL, EXT_PATH, "look for plug-ins here first", "PATH" },
	{ "callgraph", 0, POPT_ARG_STRING, NULL, CALLGRAPH,
	  "unless 0, ask for 15 times each minimum count", "DEPTH" },
	{ "session-dir", 0, POPT_ARG_STRING, NULL, NO_EFFECT, "accepted; has no effect", "DIR" },
	{ "version", 'v', POPT_ARG_NONE, NULL, SHOW_VERSION, "print the version", NULL },
	POPT_AUTOHELP POPT_TABLEEND
};

struct request {
	enum option action;
	char *spec; /* the action's own argument */
	char *ext_path;
	char *cpu_type;
	const struct op_cpu_type *cpu; /* NULL for this machine */
	bool ignore_count, with_stacks;
};

static int add_ext_path(struct cli *cli, struct request *request, const char *path)
{
	char *joined;

	if (asprintf(&joined, "%s:%s", request->ext_path ?: "", path) < 0)
		return op_nomem(&cli->err);
	free(request->ext_path);
	cli->features.path = request->ext_path = joined;
	return 0;
}

static int take_depth(struct cli *cli, struct request *request, const char *text)
{
	uint64_t depth;

	if (!op_parse_uint(text, &depth))
		return op_fail(&cli->err, EINVAL, "--callgraph: '%s' is not a whole number", text);
	request->with_stacks = depth;
	return 0;
}

static int read_options(struct cli *cli, struct request *request)
{
	for (;;) {
		OP_AUTO_FREE char *argument = NULL;
		int option = cli_next_option(cli, options, &argument);

		if (option <= 0)
			return option;
		if (option == EXT_PATH && add_ext_path(cli, request, argument) < 0)
			return -ENOMEM;
		if (option == CALLGRAPH && take_depth(cli, request, argument) < 0)
			return -EINVAL;
		if (option == OTHER_CPU) {
			free(request->cpu_type);
			request->cpu_type = op_take(&argument);
		}
		request->ignore_count |= option == IGNORE_COUNT;
		if (option >= IGNORE_COUNT)
			continue;
		if (request->action != LIST)
			return op_fail(
				&cli->err, EINVAL,
				"give only one of -X, -r, -d, -e, -u, -E, -v and --list-names");
		request->action = (enum option)option;
		request->spec = op_take(&argument);
	}
}

static void print_names(const struct op_event_list *list)
{
	op_vec_each(group, &list->groups)
		op_vec_each(event, &group->events)
			puts(event->entry.name);
}

static int list_events(struct cli *cli, const struct op_cpu_type *cpu, enum option action)
{
	OP_AUTO(op_event_list_free) struct op_event_list list = { .untried = action == NAMES };
	int rc = cpu ? op_event_list_make_for(&list, cpu, &cli->err)
		     : op_event_list_make(&list, &cli->features, &cli->log, &cli->err);

	if (rc == 0 && action == NAMES)
		print_names(&list);
	else if (rc == 0)
		(action == XML ? op_event_list_print_xml : op_event_list_print)(&list, stdout);
	return rc;
}

static int resolve(struct cli *cli, const struct request *request, const char *text,
		   struct op_event *event)
{
	struct op_event_spec spec;
	int rc = (request->ignore_count ? op_event_parse_uncounted : op_event_parse)(&spec, text,
										     &cli->err);

	rc = rc ?: op_event_resolve_on(event, &spec, request->cpu, &cli->features, &cli->err);
	if (rc == 0 && request->with_stacks && spec.count && !spec.is_rate &&
	    spec.count / CALLGRAPH_FACTOR < event->minimum)
		return op_fail(&cli->err, EINVAL,
			       "with --callgraph, the count of %s must be at least %d times its "
			       "minimum of %" PRIu64,
			       event->spec.name, CALLGRAPH_FACTOR, event->minimum);
	return rc;
}

/* Which event has which counter, as scripts expect. The kernel makes its own choice. */
struct seating {
	uint32_t allowed[OP_MAX_EVENTS];
	int counter_of[OP_MAX_EVENTS];
	size_t event_on[NR_COUNTERS];
	uint32_t taken, tried;
};

/* Takes the first free counter, or else one whose event can move to another. */
static bool seat(struct seating *seating, size_t event)
{
	const uint32_t allowed = seating->allowed[event];
	const uint32_t choices = (allowed & ~seating->taken) ?: allowed;

	for (int counter = 0; counter < NR_COUNTERS; counter++) {
		const uint32_t bit = UINT32_C(1) << counter;

		if (!(choices & bit & ~seating->tried))
			continue;
		seating->tried |= bit;
		if ((seating->taken & bit) && !seat(seating, seating->event_on[counter]))
			continue;
		seating->taken |= bit;
		seating->event_on[counter] = event;
		seating->counter_of[event] = counter;
		return true;
	}
	return false;
}

static void add_to_seating(struct seating *seating, size_t index, const struct op_event *event,
			   const struct op_log *log)
{
	seating->allowed[index] = event->counters ?: UINT32_MAX;
	seating->tried = 0;
	if (seat(seating, index))
		return;
	seating->counter_of[index] = __builtin_ctz(seating->allowed[index]);
	op_notice(log, "no counter is left for %s; it will take turns with another event",
		  event->spec.name);
}

/* Prints nothing unless every event passes. */
static int check_events(struct cli *cli, const struct request *request, const char *const *words)
{
	char exts[OP_MAX_EVENTS][OP_FEATURE_NAME_SIZE];
	struct seating seating = { 0 };
	size_t count = 0;

	for (; words && *words; words++) {
		for (const char *list = *words; list; count++) {
			size_t size = op_event_list_span(list);
			OP_AUTO_FREE char *text = strndup(list, size);
			struct op_event event = { 0 };

			if (!text)
				return op_nomem(&cli->err);
			if (count == OP_MAX_EVENTS)
				return op_fail(&cli->err, E2BIG, "give at most %d events",
					       OP_MAX_EVENTS);
			if (resolve(cli, request, text, &event) < 0)
				return -1;
			if (!request->cpu &&
			    op_event_try(&event, &cli->features, NULL, &cli->err) < 0)
				return op_fail_within(&cli->err, "cannot open event %s",
						      event.spec.name);
			memcpy(exts[count], event.ext, sizeof(event.ext));
			if (!event.ext[0])
				add_to_seating(&seating, count, &event, &cli->log);
			list = list[size] ? list + size + 1 : NULL;
		}
	}
	if (!count)
		return op_fail(&cli->err, EINVAL,
			       "--check-events needs events, as in -e cycles:99hz");
	for (size_t i = 0; i < count; i++) {
		if (exts[i][0])
			printf("%s ", exts[i]);
		else
			printf("%d ", seating.counter_of[i]);
	}
	putchar('\n');
	return 0;
}

static int describe(struct cli *cli, const struct request *request, const char *text)
{
	struct op_event event = { 0 };
	int rc = resolve(cli, request, text, &event);

	/* An event has its code even without the mask that it needs. */
	if (rc < 0 && !(rc == -ENODATA && request->action == LIST))
		return rc;
	if (request->action == UNIT_MASK)
		puts(event.mask);
	else
		printf("%" PRIu64 "\n", request->action == LIST ? event.code : event.extra_bits);
	return 0;
}

static int print_default(struct cli *cli, const struct request *request)
{
	struct op_event event;
	int rc = request->cpu ? resolve(cli, request, "default", &event)
			      : op_event_default(&event, &cli->log, &cli->err);

	if (rc == 0)
		printf("%s:%dhz:0:1:1\n", event.spec.name, OP_DAEMON_HZ);
	return rc;
}

static int run(struct cli *cli, const struct request *request)
{
	const char *name = request->action == LIST ? poptGetArg(cli->popt) : NULL;
	char cpu[OP_CPU_NAME_SIZE];

	if (request->action == CHECK_EVENTS)
		return check_events(cli, request, poptGetArgs(cli->popt));
	if (poptPeekArg(cli->popt))
		return op_fail(&cli->err, EINVAL, "'%s' is one word too many; see 'ophelp --help'",
			       poptPeekArg(cli->popt));
	if (name || request->spec)
		return describe(cli, request, name ?: request->spec);
	switch (request->action) {
	case DEFAULT_EVENT:
		return print_default(cli, request);
	case CPU_TYPE:
		puts(request->cpu_type ?: op_cpu_name(cpu));
		return 0;
	case SHOW_VERSION:
		cli_print_version(cli);
		return 0;
	default:
		return list_events(cli, request->cpu, request->action);
	}
}

static int run_for_cpu(struct cli *cli, struct request request)
{
	OP_AUTO(op_cpu_type_free) struct op_cpu_type cpu = { 0 };
	struct op_error ignored;

	if (!request.cpu_type)
		return run(cli, &request);
	if (strcmp(request.cpu_type, "list") == 0)
		return op_cpu_types_print(stdout, &cli->err);

	int rc = op_cpu_type_load(&cpu, request.cpu_type, &cli->err);

	if (rc == -ENOENT) {
		fputs("The CPU types are:\n", stderr);
		op_cpu_types_print(stderr, &ignored);
	}
	request.cpu = &cpu;
	return rc ?: run(cli, &request);
}

int main(int argc, const char **argv)
{
	struct request request = { 0 };
	struct cli cli;

	cli_open(&cli, "ophelp", argc, argv, options, "[OPTION...] [EVENT]", 0);

	int status = cli_close(&cli, read_options(&cli, &request) ?: run_for_cpu(&cli, request));

	free(request.spec);
	free(request.ext_path);
	free(request.cpu_type);
	return status;
}
