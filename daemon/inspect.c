/*
 * opscope-inspect: parses binaries for the daemon, without privileges. It keeps nothing for more
 * than a few seconds, so it is small when idle, holds no mount busy, and can be killed at will.
 */
#include "daemon/inspect.h"

#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <sys/stat.h>

#include "daemon/inspect_rules.h"
#include "daemon/jail.h"
#include "daemon/message.h"
#include "libdb/data.h"
#include "libimage/image.h"
#include "libop/shortage.h"

_Static_assert(OPIMG_MAX_NAME <= OPD_INSPECT_MAX_NAME, "every name must fit in a reply");

#define TIDY_MS 1000

/* Leaves room for the range that crosses the line, and for the debug link. */
#define FULL_REPLY (OPD_MESSAGE_MAX_SIZE - (size_t)2 * OPD_INSPECT_MAX_NAME)

static int hello(const struct opd_message *request, struct op_error *err)
{
	struct op_cursor in = opd_message_read(request);

	if (op_get_uint(&in) != OPD_INSPECT_VERSION)
		return op_fail(err, EPROTO, "it is of another release; restart the profiler");
	return 0;
}

static int open_binary(struct opimg **image, const struct opd_message *request,
		       struct op_error *err)
{
	return request->nr_fds ? opimg_open(image, request->fds[0], err)
			       : opimg_open_vdso(image, err);
}

static int identify(const struct opd_message *request, struct op_buf *out, struct op_error *err)
{
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct opimg_identity identity;

	if (open_binary(&image, request, err) < 0 || opimg_identify(image, &identity, err) < 0)
		return op_failure(err->code);
	op_put_text(out, identity.build_id);
	op_put_text(out, identity.digest);
	op_put_uint(out, identity.size);
	return 0;
}

/* Offsets are of three zones: code, variables, and code again. No range may lie in two. */
struct zone {
	uint64_t first, last;
	struct op_buf names;
};

static struct zone zone_of(uint64_t offset)
{
	if (opdb_is_data(offset))
		return (struct zone){ .first = OPDB_DATA, .last = OPDB_DATA + OPDB_DATA_REACH - 1 };
	if (offset < OPDB_DATA)
		return (struct zone){ .last = OPDB_DATA - 1 };
	return (struct zone){ .first = OPDB_DATA + OPDB_DATA_REACH, .last = UINT64_MAX };
}

static void free_zone(struct zone *zone)
{
	op_buf_free(&zone->names);
}

static int put_name(void *arg, const struct opimg_name *name)
{
	static const enum opdb_name_kind kinds[] = {
		[OPIMG_SYMBOL] = OPDB_NAME_SYMBOL,
		[OPIMG_FUNCTION] = OPDB_NAME_FUNCTION,
		[OPIMG_GAP] = OPDB_NAME_GAP,
	};
	struct zone *zone = arg;
	struct op_buf *out = &zone->names;
	const uint64_t first = OP_MAX(name->start, zone->first);
	const uint64_t last = OP_MIN(name->start + name->size - 1, zone->last);

	op_put_uint(out, kinds[name->kind]);
	op_put_uint(out, first);
	op_put_uint(out, last - first + 1);
	op_put_uint(out, name->address + (first - name->start));
	op_put_text(out, name->text);
	return out->size >= FULL_REPLY;
}

struct question {
	char path[PATH_MAX];
	uint64_t offsets[OPD_INSPECT_MAX_OFFSETS];
	size_t count;
};

static int read_question(struct question *question, const struct opd_message *request,
			 struct op_error *err)
{
	struct op_cursor in = opd_message_read(request);
	uint64_t offset = 0;
	size_t size;
	const char *path = op_get_text(&in, &size);

	snprintf(question->path, sizeof(question->path), "%.*s", (int)size, path ?: "");
	question->count = op_get_below(&in, OPD_INSPECT_MAX_OFFSETS + 1);
	for (size_t i = 0; i < question->count; i++)
		question->offsets[i] = offset += op_get_uint(&in);
	return in.failed ? op_fail(err, EPROTO, "the request is malformed") : 0;
}

static struct opimg_search search_for(const struct opd_message *request, const char *path)
{
	return (struct opimg_search){ .path = path,
				      .roots = getenv("OPSCOPE_DEBUG_PATH"),
				      .fds = request->fds + 1,
				      .nr_fds = request->nr_fds ? request->nr_fds - 1 : 0 };
}

static int find_symtab(const struct opd_message *request, struct op_buf *out, struct op_error *err)
{
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct question question = { 0 };
	struct opimg_search search = search_for(request, question.path);

	if (read_question(&question, request, err) < 0 || open_binary(&image, request, err) < 0)
		return op_failure(err->code);

	const bool found = opimg_has_symtab(image, &search);

	op_put_text(out, search.denied ? opimg_debug_link(image) : "");
	op_put_uint(out, found);
	return 0;
}

/* Answers for the offsets that are in the same zone as the first. */
static int look_in_zone(const struct opimg *image, struct opimg_search *search,
			const struct question *question, struct zone *zone, struct op_error *err)
{
	const uint64_t *offsets = question->offsets;
	size_t count = 0;

	*zone = zone_of(offsets[0]);
	while (count < question->count && offsets[count] >= zone->first &&
	       offsets[count] <= zone->last)
		count++;
	if (opdb_is_data(offsets[0]))
		return opimg_lookup_variables(image, search, OPDB_DATA, OPDB_DATA_REACH, offsets,
					      count, put_name, zone, err);
	return opimg_lookup(image, search, offsets, count, put_name, zone, err);
}

static int lookup(const struct opd_message *request, struct op_buf *out, struct op_error *err)
{
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	OP_AUTO(free_zone) struct zone zone = { 0 };
	struct question question = { 0 };
	struct opimg_search search = search_for(request, question.path);

	if (read_question(&question, request, err) < 0 || open_binary(&image, request, err) < 0 ||
	    look_in_zone(image, &search, &question, &zone, err) < 0)
		return op_failure(err->code);
	op_put_text(out, search.denied ? opimg_debug_link(image) : "");
	op_put_bytes(out, zone.names.bytes, zone.names.size);
	return zone.names.failed || out->failed ? op_nomem(err) : 0;
}

static int find_rules(struct opd_rule_desk *desk, const struct opd_message *request,
		      struct op_buf *out, struct op_error *err)
{
	struct question question;
	const struct opimg_search search = { .path = question.path,
					     .roots = getenv("OPSCOPE_DEBUG_PATH") };

	if (read_question(&question, request, err) < 0)
		return op_failure(err->code);
	return opd_rule_desk_answer(desk, request->nr_fds ? request->fds[0] : -1, &search,
				    question.offsets, question.count, out, err);
}

static int answer(struct opd_rule_desk *desk, const struct opd_message *request, struct op_buf *out,
		  struct op_error *err)
{
	switch (request->type) {
	case OPD_INSPECT_HELLO:
		return hello(request, err);
	case OPD_INSPECT_IDENTIFY:
		return identify(request, out, err);
	case OPD_INSPECT_LOOKUP:
		return lookup(request, out, err);
	case OPD_INSPECT_SYMTAB:
		return find_symtab(request, out, err);
	case OPD_INSPECT_RULES:
		return find_rules(desk, request, out, err);
	default:
		return op_fail(err, EPROTO, "the request is of an unknown type");
	}
}

/* False when the daemon has gone. With @unfit, every request fails for that reason. */
static bool serve(struct opd_rule_desk *desk, const struct op_error *unfit)
{
	OP_AUTO(opd_message_free) struct opd_message request = { 0 };
	OP_AUTO(opd_message_free) struct opd_message reply = { 0 };
	struct op_error err;

	if (opd_message_receive(&request, STDIN_FILENO, true) < 0)
		return false;
	reply.type = request.type;
	if (unfit || answer(desk, &request, &reply.body, &err) < 0) {
		reply.type = OPD_INSPECT_FAILURE;
		op_buf_clear(&reply.body);
		op_put_text(&reply.body, unfit ? unfit->text : err.text);
	}
	if (op_shortage_take())
		reply.type |= OPD_INSPECT_SHORT;
	for (size_t i = 0; i < request.nr_fds; i++)
		op_close(&request.fds[i]);
	return opd_message_send(&reply, STDIN_FILENO) == 0;
}

static void await_request(struct opd_rule_desk *desk)
{
	struct pollfd socket = { .fd = STDIN_FILENO, .events = POLLIN };

	while (opd_rule_desk_tidy(desk))
		if (poll(&socket, 1, TIDY_MS) != 0)
			return;
	malloc_trim(0);
}

int main(void)
{
	struct opd_rule_desk desk = { 0 };
	struct op_error err;
	struct stat st;

	if (fstat(STDIN_FILENO, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fputs(OPD_INSPECT_PROGRAM ": only oprofiled and operf run this program\n", stderr);
		return EXIT_FAILURE;
	}

	opd_rule_desk_learn(&desk, __builtin_return_address(0));

	bool jailed = opd_jail_enter(&err) == 0;

	while (serve(&desk, jailed ? NULL : &err))
		await_request(&desk);
	/* LeakSanitizer would run at a normal exit, and it needs a thread that we may not make. */
	_exit(EXIT_SUCCESS);
}
