/* A binary may have taken the child over, so nothing that it says is used unchecked. */
#include "daemon/namer_file.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "daemon/inspect.h"
#include "libop/install.h"
#include "libop/moment.h"

#define TIMEOUT_MS 10000
#define GREETING_MS 30000
#define MAX_CULPRITS 4096
#define FRESH_TRIES 2
/*
 * Each recent stall halves the timeout, so that many bad files cannot hold the store up for long.
 */
#define MAX_HALVINGS 4
#define STALL_MEMORY (60 * OP_SEC)

/* What ask() gives when there is no answer and never will be. */
#define UNANSWERABLE 1

/* One version of one file. */
struct file_key {
	uint64_t device, inode, size, changed;
};

struct exchange {
	struct opd_file_namer *namer;
	const struct opd_binary *binary;
	struct stat st; /* zeroed for the vdso */
	struct file_key key;
	struct opd_message request, reply;
	size_t nr_borrowed; /* of the request's descriptors; the rest are ours to close */
};

void opd_file_namer_init(struct opd_file_namer *namer, const struct op_log *log)
{
	*namer = (struct opd_file_namer){ .log = log,
					  .product = "names",
					  .culprits = OP_SET(struct file_key),
					  .too_large = OP_SET(struct file_key),
					  .timeout_ms = TIMEOUT_MS };
	op_install_path(namer->program, OP_DIR_LIBEXEC, OPD_INSPECT_PROGRAM);
}

void opd_file_namer_free(struct opd_file_namer *namer)
{
	opd_child_free(&namer->child);
	op_table_free(&namer->culprits);
	op_table_free(&namer->too_large);
}

static int begin_exchange(struct exchange *exchange, enum opd_inspect_type type,
			  struct op_error *err)
{
	const struct opd_binary *binary = exchange->binary;
	struct stat *st = &exchange->st;

	exchange->request.type = type;
	if (binary->kind == OPDB_IMAGE_VDSO)
		return 0;
	if (fstat(binary->fd, st) < 0)
		return op_fail_errno(err, "cannot examine %s", binary->path);
	exchange->key = (struct file_key){ st->st_dev, st->st_ino, (uint64_t)st->st_size,
					   op_ns_of(st->st_mtim) };
	exchange->request.fds[exchange->request.nr_fds++] = binary->fd;
	if (binary->has_lead && type != OPD_INSPECT_IDENTIFY)
		exchange->request.fds[exchange->request.nr_fds++] = binary->lead;
	exchange->nr_borrowed = exchange->request.nr_fds;
	return 0;
}

static void end_exchange(struct exchange *exchange)
{
	for (size_t i = exchange->nr_borrowed; i < exchange->request.nr_fds; i++)
		op_close(&exchange->request.fds[i]);
	opd_message_free(&exchange->request);
	opd_message_free(&exchange->reply);
}

/* False, with @in failed, if the text does not fit. */
static bool get_text(struct op_cursor *in, char *text, size_t room)
{
	size_t size;
	const char *bytes = op_get_text(in, &size);

	if (!bytes || size >= room) {
		op_cursor_fail(in);
		text[0] = '\0';
		return false;
	}
	memcpy(text, bytes, size);
	text[size] = '\0';
	return true;
}

static const char *reason_in(const struct opd_message *reply, char *text, size_t room)
{
	struct op_cursor in = opd_message_read(reply);

	return reply->type == OPD_INSPECT_FAILURE && get_text(&in, text, room)
		       ? text
		       : "the reply makes no sense";
}

/* The greeting tells a program that cannot run at all from one that a file has killed. */
static int start_child(struct opd_file_namer *namer, struct op_error *err)
{
	OP_AUTO(opd_message_free) struct opd_message hello = { .type = OPD_INSPECT_HELLO };
	OP_AUTO(opd_message_free) struct opd_message reply = { 0 };
	char reason[256];
	int rc = opd_child_start(&namer->child, namer->program, err);

	if (rc < 0)
		return rc;
	op_put_uint(&hello.body, OPD_INSPECT_VERSION);
	rc = opd_child_call(&namer->child, &hello, &reply, GREETING_MS);
	if (rc < 0)
		return op_fail(err, -rc, "%s does not answer", namer->program);
	if (reply.type == OPD_INSPECT_HELLO)
		return 0;
	opd_child_stop(&namer->child);
	if (reply.type & OPD_INSPECT_SHORT)
		return op_fail(err, ENOMEM, "%s is out of memory", namer->program);
	return op_fail(err, EPROTO, "cannot use %s: %s", namer->program,
		       reason_in(&reply, reason, sizeof(reason)));
}

static int blame(struct exchange *exchange, const char *reason)
{
	struct opd_file_namer *namer = exchange->namer;

	if (namer->culprits.count >= MAX_CULPRITS)
		op_table_clear(&namer->culprits);
	op_table_get(&namer->culprits, &exchange->key);
	op_notice(namer->log, "%s is left without %s: %s", exchange->binary->path, namer->product,
		  reason);
	return UNANSWERABLE;
}

static int reject_reply(struct exchange *exchange)
{
	opd_child_stop(&exchange->namer->child);
	return blame(exchange, OPD_INSPECT_PROGRAM " gave a malformed reply");
}

static int call_child(struct exchange *exchange)
{
	struct opd_file_namer *namer = exchange->namer;

	if (op_now() - namer->last_stall > STALL_MEMORY)
		namer->stalls = 0;

	int rc = opd_child_call(&namer->child, &exchange->request, &exchange->reply,
				namer->timeout_ms >> OP_MIN(namer->stalls, MAX_HALVINGS));

	if (rc == -ETIMEDOUT) {
		namer->stalls++;
		namer->last_stall = op_now();
	}
	return rc;
}

/* Libraries may crash when memory runs out, and a child remembers what it could not read. */
static bool may_be_bad_luck(const struct exchange *exchange, int rc)
{
	return rc == -EPIPE || rc == -ENOMEM ||
	       (rc == 0 && (exchange->reply.type & OPD_INSPECT_SHORT));
}

static void accept_gaps(struct exchange *exchange)
{
	struct opd_file_namer *namer = exchange->namer;

	exchange->reply.type &= ~OPD_INSPECT_SHORT;
	opd_child_stop(&namer->child);
	if (exchange->reply.type == OPD_INSPECT_FAILURE ||
	    op_table_find(&namer->too_large, &exchange->key))
		return;
	if (namer->too_large.count >= MAX_CULPRITS)
		op_table_clear(&namer->too_large);
	op_table_get(&namer->too_large, &exchange->key);
	op_notice(namer->log, "%s may lack some %s: " OPD_INSPECT_PROGRAM " ran out of memory",
		  exchange->binary->path, namer->product);
}

/* Gives 0 with a reply of the right type, UNANSWERABLE, or a failure that is not the file's. */
static int ask(struct exchange *exchange, struct op_error *err)
{
	struct opd_file_namer *namer = exchange->namer;
	char reason[256];

	if (op_table_find(&namer->culprits, &exchange->key))
		return UNANSWERABLE;

	const int tries = op_table_find(&namer->too_large, &exchange->key) ? 1 : FRESH_TRIES;
	int rc = namer->child.pid ? call_child(exchange) : -EPIPE;

	/* Only the death of a fresh child is surely this file's doing. */
	for (int left = tries; left && may_be_bad_luck(exchange, rc); left--) {
		rc = start_child(namer, err);
		if (rc < 0 && (left == 1 || !may_be_bad_luck(exchange, rc)))
			return rc;
		rc = rc ?: call_child(exchange);
	}
	if (rc == 0 && (exchange->reply.type & OPD_INSPECT_SHORT))
		accept_gaps(exchange);
	if (rc == -EPIPE)
		return blame(exchange, OPD_INSPECT_PROGRAM " crashed while reading it");
	if (rc == -ETIMEDOUT)
		return blame(exchange, "reading it took too long");
	if (rc < 0 && rc != -EMSGSIZE)
		return op_fail(err, -rc, "cannot ask about %s: %s", exchange->binary->path,
			       strerror(-rc));
	if (rc == 0 && exchange->reply.type == OPD_INSPECT_FAILURE)
		return blame(exchange, reason_in(&exchange->reply, reason, sizeof(reason)));
	return rc == 0 && exchange->reply.type == exchange->request.type ? 0
									 : reject_reply(exchange);
}

static bool get_hex(struct op_cursor *in, char *text, size_t room)
{
	return get_text(in, text, room) && !text[strspn(text, "0123456789abcdef")];
}

static int read_identity(struct exchange *exchange, struct opd_identity *identity)
{
	struct op_cursor in = opd_message_read(&exchange->reply);
	bool valid = get_hex(&in, identity->build_id, sizeof(identity->build_id)) &&
		     get_hex(&in, identity->digest, sizeof(identity->digest));

	identity->size = op_get_uint(&in);
	return valid && !in.failed && !in.left ? 0 : reject_reply(exchange);
}

int opd_file_identify(struct opd_file_namer *namer, const struct opd_binary *binary,
		      struct opd_identity *identity, struct op_error *err)
{
	OP_AUTO(end_exchange) struct exchange exchange = { .namer = namer, .binary = binary };
	const struct file_key *key = &exchange.key;
	int rc = begin_exchange(&exchange, OPD_INSPECT_IDENTIFY, err);

	if (rc < 0)
		return rc;
	rc = ask(&exchange, err) ?: read_identity(&exchange, identity);
	if (rc < 0 && !namer->cannot_start)
		op_notice(namer->log, "%s; programs will have no names until that is mended",
			  err->text);
	namer->cannot_start = rc < 0;
	if (rc) {
		*identity = (struct opd_identity){ .size = key->size };
		snprintf(identity->digest, sizeof(identity->digest),
			 "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, key->device, key->inode,
			 key->changed);
	}
	return 0;
}

/* A debug file is a secret of whoever owns it, so only the binary's owner may supply one. */
static void lend_file(struct exchange *exchange, int folder, const char *name)
{
	OP_AUTO_FD int fd = op_open_regular(folder, name, O_NOFOLLOW);
	struct opd_message *request = &exchange->request;
	char magic[SELFMAG];
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && st.st_uid == exchange->st.st_uid &&
	    op_read_at(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0)
		request->fds[request->nr_fds++] = op_take_fd(&fd);
}

/*
 * The child cannot look into a private folder, as root's home is. Opens what may be the debug file
 * for it, if the binary really is in that folder. True if there is something new to try.
 */
static bool lend_debug_files(struct exchange *exchange, const char *link)
{
	const char *binary = exchange->binary->path, *name = op_basename(binary);
	char path[PATH_MAX];
	struct stat st;

	if (!link[0] || strchr(link, '/') || exchange->binary->fd < 0 ||
	    exchange->request.nr_fds != exchange->nr_borrowed || binary[0] != '/' ||
	    op_path(path, "%.*s", (int)(name - binary), binary) < 0)
		return false;

	OP_AUTO_FD int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 || fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    st.st_dev != exchange->st.st_dev || st.st_ino != exchange->st.st_ino)
		return false;

	OP_AUTO_FD int below =
		openat(folder, ".debug", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	lend_file(exchange, folder, link);
	if (below >= 0)
		lend_file(exchange, below, link);
	return exchange->request.nr_fds > exchange->nr_borrowed;
}

static void put_question(struct exchange *exchange, const struct opd_question *question)
{
	size_t count = OP_MIN(question->count, OPD_INSPECT_MAX_OFFSETS);
	struct op_buf *out = &exchange->request.body;

	op_buf_clear(out);
	op_put_text(out, exchange->binary->path);
	op_put_uint(out, count);
	for (size_t i = 0; i < count; i++)
		op_put_uint(out, question->offsets[i] - (i ? question->offsets[i - 1] : 0));
}

/* False unless the next range is well formed and is the one that the question waits for. */
static bool get_range(struct op_cursor *in, const struct opd_question *question,
		      struct opdb_name *name, char text[OPD_INSPECT_MAX_NAME + 1])
{
	*name = (struct opdb_name){ .kind = op_get_below(in, OPDB_NAME_GAP + 1), .text = text };
	name->start = op_get_uint(in);
	name->size = op_get_uint(in);
	name->address = op_get_uint(in);
	return get_text(in, text, OPD_INSPECT_MAX_NAME + 1) && question->count &&
	       (name->kind == OPDB_NAME_SYMBOL) == (text[0] != '\0') &&
	       opd_name_covers(name, question->offsets[0]) &&
	       name->size - 1 <= UINT64_MAX - name->start && name->start >= question->floor;
}

static int ignore_range(void *arg, const struct opdb_name *name)
{
	(void)arg;
	(void)name;
	return 0;
}

static bool are_ranges_valid(struct op_cursor in, struct opd_question rehearsal)
{
	char text[OPD_INSPECT_MAX_NAME + 1];
	struct opdb_name name;

	rehearsal.found = ignore_range;
	do {
		if (!get_range(&in, &rehearsal, &name, text))
			return false;
		opd_question_answer(&rehearsal, &name);
	} while (in.left);
	return true;
}

/* As ask(), lending debug files if need be. On success @rest follows the debug link. */
static int ask_and_lend(struct exchange *exchange, const struct opd_question *question,
			struct op_cursor *rest, struct op_error *err)
{
	char link[NAME_MAX + 1];

	put_question(exchange, question);
	do {
		int rc = ask(exchange, err);

		if (rc)
			return rc;
		*rest = opd_message_read(&exchange->reply);
	} while (get_text(rest, link, sizeof(link)) && lend_debug_files(exchange, link));
	return 0;
}

/* As ask(). On success @ranges holds valid ones, at least one. */
static int ask_for_ranges(struct exchange *exchange, const struct opd_question *question,
			  struct op_cursor *ranges, struct op_error *err)
{
	int rc = ask_and_lend(exchange, question, ranges, err);

	return rc || are_ranges_valid(*ranges, *question) ? rc : reject_reply(exchange);
}

bool opd_file_lacks_symtab(struct opd_file_namer *namer, const struct opd_binary *binary)
{
	OP_AUTO(end_exchange) struct exchange exchange = { .namer = namer, .binary = binary };
	struct op_cursor in;
	struct op_error ignored;

	return begin_exchange(&exchange, OPD_INSPECT_SYMTAB, &ignored) == 0 &&
	       ask_and_lend(&exchange, &(struct opd_question){ 0 }, &in, &ignored) == 0 &&
	       !op_get_uint(&in) && !in.failed;
}

int opd_file_lookup(struct opd_file_namer *namer, const struct opd_binary *binary,
		    struct opd_question *question, struct op_error *err)
{
	OP_AUTO(end_exchange) struct exchange exchange = { .namer = namer, .binary = binary };
	char text[OPD_INSPECT_MAX_NAME + 1];
	int rc = begin_exchange(&exchange, OPD_INSPECT_LOOKUP, err);

	while (!rc && question->count) {
		struct op_cursor ranges;
		struct opdb_name name;

		rc = ask_for_ranges(&exchange, question, &ranges, err);
		if (rc == UNANSWERABLE)
			return 0;
		while (!rc && ranges.left && get_range(&ranges, question, &name, text))
			rc = opd_question_answer(question, &name);
	}
	return rc;
}

int opd_file_rules(struct opd_file_namer *namer, const struct opd_binary *binary,
		   const uint64_t *offsets, size_t count, struct op_buf *rules,
		   struct op_error *err)
{
	OP_AUTO(end_exchange) struct exchange exchange = { .namer = namer, .binary = binary };
	int rc = begin_exchange(&exchange, OPD_INSPECT_RULES, err);

	put_question(&exchange, &(struct opd_question){ .offsets = offsets, .count = count });
	rc = rc ?: ask(&exchange, err);
	if (rc == 0)
		op_put_bytes(rules, exchange.reply.body.bytes, exchange.reply.body.size);
	return rc < 0 ? rc : 0;
}
