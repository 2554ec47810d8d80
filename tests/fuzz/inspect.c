/*
 * The replies of an opscope-inspect that a binary has taken over. An input is a byte that picks the
 * question, and then all that the child sends, in the form of daemon/message.h.
 */
#include <sys/socket.h>

#include "daemon/namer_file.h"
#include "tests/fuzz/fuzz.h"

#define MAX_SENT (64 << 10) /* which a socket takes at once */

static int check_name(void *arg, const struct opdb_name *name)
{
	uint64_t *floor = arg;

	fuzz_assert(name->size && name->start >= *floor && name->kind <= OPDB_NAME_GAP &&
		    name->size - 1 <= UINT64_MAX - name->start);
	*floor = name->start + name->size;
	return 0;
}

static void ask(struct opd_file_namer *namer, unsigned int choice)
{
	static const uint64_t offsets[] = { 0, 16, 17, 100, UINT64_MAX };
	const struct opd_binary binary = { .kind = OPDB_IMAGE_VDSO, .path = "[vdso]", .fd = -1 };
	struct opd_identity identity = { 0 };
	struct op_error err;
	uint64_t floor = 0;
	struct opd_question question = { .offsets = offsets,
					 .count = OP_COUNT_OF(offsets),
					 .found = check_name,
					 .arg = &floor };

	if (choice == 0)
		opd_file_identify(namer, &binary, &identity, &err);
	else if (choice == 1)
		opd_file_lacks_symtab(namer, &binary);
	else
		opd_file_lookup(namer, &binary, &question, &err);
	fuzz_assert(!identity.build_id[strspn(identity.build_id, "0123456789abcdef")]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_log quiet;
	struct opd_file_namer namer;
	int ends[2];

	if (!size || size > MAX_SENT)
		return -1;
	fuzz_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 &&
		    write(ends[0], data + 1, size - 1) == (ssize_t)size - 1);
	opd_file_namer_init(&namer, &quiet);
	namer.timeout_ms = 0;
	/* No process is its own child, so this one is never signalled. */
	namer.child = (struct opd_child){ .pid = getpid(), .socket = ends[1] };
	ask(&namer, data[0] % 3);
	opd_file_namer_free(&namer);
	close(ends[0]);
	return 0;
}
