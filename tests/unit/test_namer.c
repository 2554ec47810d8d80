/* The namer with its real child, and with scripts that misbehave in its place. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/child.h"
#include "daemon/inspect.h"
#include "daemon/namer.h"
#include "tests/unit/binaries.h"

#define PATIENT_MS 100000

static char inspect[PATH_MAX];
static struct op_log notices = { .program = "test" };
static struct opd_namer *namer;

static void use(const char *program, unsigned int timeout_ms)
{
	opd_namer_set_up(namer,
			 &(struct opd_namer_setup){ .program = program, .timeout_ms = timeout_ms });
}

static void set_up(void)
{
	char self[PATH_MAX];

	ck_assert(realpath("/proc/self/exe", self));
	*strrchr(self, '/') = '\0';
	ck_assert(op_path(inspect, "%s/../../libexec/opscope/" OPD_INSPECT_PROGRAM, self) == 0);
	notices.terminal = fopen("notices", "we");
	assert_ok(opd_namer_new(&namer, &notices, &err));
	use(inspect, PATIENT_MS);
}

static void tear_down(void)
{
	opd_namer_free(namer);
	fclose(notices.terminal);
}

struct file {
	struct opd_binary binary;
	char path[PATH_MAX];
};

static void open_file(struct file *file, const char *name)
{
	ck_assert(realpath(name, file->path));
	file->binary = (struct opd_binary){ OPDB_IMAGE_FILE, file->path,
					    .fd = open(name, O_RDONLY | O_CLOEXEC) };
}

struct seen {
	size_t count, symbols;
	uint64_t end;
	char last[64];
};

static int see(void *arg, const struct opdb_name *name)
{
	struct seen *seen = arg;

	if (name->start < seen->end)
		return -EINVAL;
	seen->end = name->start + name->size;
	seen->count++;
	seen->symbols += name->kind == OPDB_NAME_SYMBOL;
	op_copy_text(seen->last, sizeof(seen->last), name->text);
	return 0;
}

static const char *name_of(const struct opd_binary *binary, uint64_t offset)
{
	static struct seen seen;

	seen = (struct seen){ 0 };
	assert_ok(opd_namer_lookup(namer, binary, &offset, 1, see, &seen, &err));
	ck_assert_uint_eq(seen.count, 1);
	return seen.last;
}

static uint64_t build_program(struct file *file)
{
	write_program();
	run("gcc -Wl,--build-id prog.c -o prog");
	open_file(file, "prog");
	return place_of("prog", "hidden").offset;
}

static void expect_notice(const char *words)
{
	ck_assert_str_eq(output_of("wc -l <notices"), "1");
	ck_assert_msg(strstr(output_of("cat notices"), words), "%s", output_of("cat notices"));
}

START_TEST(a_deleted_file_is_identified_and_named)
{
	struct file file;
	struct opd_identity identity;
	uint64_t hidden = build_program(&file);
	const char *build_id = output_of("readelf -n prog | sed -n 's/.*Build ID: //p' && rm prog");

	assert_ok(opd_namer_identify(namer, &file.binary, &identity, &err));
	ck_assert_str_eq(identity.build_id, build_id);
	ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");
	ck_assert_str_eq(name_of(&file.binary, UINT64_MAX), "");
	run("test ! -s notices");
}
END_TEST

START_TEST(many_offsets_and_long_names_take_several_messages)
{
	enum {
		FUNCTIONS = OPD_INSPECT_MAX_OFFSETS + 1000
	};
	static uint64_t offsets[2 * FUNCTIONS];
	struct seen seen = { 0 };
	struct file file;

	run("awk 'BEGIN { print \"start:\"; for (i = 0; i < %d; i++) "
	    "printf \"f%%d_%%0600d: .skip 4\\n\", i, 0 }' >code.s && "
	    "gcc -shared -nostdlib code.s -o lib",
	    FUNCTIONS);
	open_file(&file, "lib");
	offsets[0] = place_of("lib", "start").offset;
	for (size_t i = 1; i < OP_COUNT_OF(offsets); i++)
		offsets[i] = offsets[i - 1] + 2;
	assert_ok(opd_namer_lookup(namer, &file.binary, offsets, OP_COUNT_OF(offsets), see, &seen,
				   &err));
	ck_assert_uint_eq(seen.count, FUNCTIONS);
	ck_assert_uint_eq(seen.symbols, FUNCTIONS);
	ck_assert_int_eq(strtol(seen.last + 1, NULL, 10), FUNCTIONS - 1);
}
END_TEST

/* The test's folder is private, so under root the child cannot look into it. */
START_TEST(a_debug_file_in_a_private_folder_is_lent)
{
	struct file file;
	uint64_t hidden = build_program(&file);

	run("objcopy --only-keep-debug prog prog.debug && chmod 600 prog.debug && "
	    "objcopy --strip-all --add-gnu-debuglink=prog.debug prog bare");
	open_file(&file, "bare");
	ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");
	run("mkdir .debug && mv prog.debug .debug");
	ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");
}
END_TEST

START_TEST(a_debug_file_of_another_owner_is_not_lent)
{
	if (geteuid() != 0)
		skip_test("needs root");

	struct file file;
	uint64_t hidden = build_program(&file);

	run("objcopy --only-keep-debug prog prog.debug && chmod 600 prog.debug && "
	    "objcopy --strip-all --add-gnu-debuglink=prog.debug prog bare && chown 1 bare");
	open_file(&file, "bare");
	ck_assert_str_eq(name_of(&file.binary, hidden), "");
}
END_TEST

static void write_message(const char *path, uint32_t type, const char *body, size_t size)
{
	OP_AUTO_FILE FILE *file = fopen(path, "w");
	uint32_t header[] = { type, (uint32_t)size };

	ck_assert(file && fwrite(header, sizeof(header), 1, file) == 1);
	if (body)
		ck_assert(fwrite(body, size, 1, file) == 1);
}

/* A child that greets properly, waits for a request, and then does @deed. */
static void use_script(const char *deed, unsigned int timeout_ms)
{
	char script[256];

	write_message("hello", OPD_INSPECT_HELLO, NULL, 0);
	snprintf(script, sizeof(script),
		 "#!/bin/sh\necho >>starts\nhead -c 9 >/dev/null\ncat hello >&0\n"
		 "head -c 8 >/dev/null\n%s\n",
		 deed);
	write_text("script", script);
	run("chmod +x script");
	use("./script", timeout_ms);
}

/* The first file is given up after @tries, and a second is none the worse for it. */
static void expect_one_casualty(const char *tries, const char *words)
{
	struct file bad, good;
	struct opd_identity identity;
	uint64_t hidden = build_program(&bad);

	run("cp prog copy");
	open_file(&good, "copy");
	ck_assert_str_eq(name_of(&bad.binary, hidden), "");
	ck_assert_str_eq(name_of(&bad.binary, hidden), "");
	assert_ok(opd_namer_identify(namer, &bad.binary, &identity, &err));
	ck_assert_str_ne(identity.digest, "");
	ck_assert_str_eq(output_of("wc -l <starts"), tries);
	use(inspect, PATIENT_MS);
	ck_assert_str_eq(name_of(&good.binary, hidden), "hidden");
	expect_notice(words);
}

START_TEST(a_crash_costs_one_file)
{
	use_script("kill -9 $$", PATIENT_MS);
	expect_one_casualty("2", "prog is left without names: opscope-inspect crashed");
}
END_TEST

START_TEST(a_stall_costs_one_file)
{
	use_script("exec sleep 100", 50);
	expect_one_casualty("1", "too long");
}
END_TEST

#define BODY(text) text, sizeof(text) - 1
#define FAR "\xff\xff\x7f"

static const struct {
	uint32_t type;
	const char *body;
	size_t size;
} lies[] = {
	{ OPD_INSPECT_LOOKUP, NULL, UINT32_MAX },
	{ OPD_INSPECT_IDENTIFY, BODY("\0\0\0" FAR "\0\1x") },	      /* the wrong type */
	{ OPD_INSPECT_LOOKUP, BODY("\0") },			      /* no range */
	{ OPD_INSPECT_LOOKUP, BODY("\0\0\0\1\0\1x") },		      /* one that misses */
	{ OPD_INSPECT_LOOKUP, BODY("\0\7\0" FAR "\0\0") },	      /* an unknown kind */
	{ OPD_INSPECT_LOOKUP, BODY("\0\0\0" FAR "\0\0") },	      /* a symbol without a name */
	{ OPD_INSPECT_LOOKUP, BODY("\0\0\0" FAR "\0\2x\0") },	      /* a NUL in the name */
	{ OPD_INSPECT_LOOKUP, BODY("\0\0\0" FAR "\0\x7fx") },	      /* a name past the end */
	{ OPD_INSPECT_LOOKUP, BODY("\0\0\0" FAR "\0\1x\2\0\1\0\0") }, /* a range too many */
	{ OPD_INSPECT_LOOKUP,
	  BODY("\0\0\2\xff\xff\xff\xff\xff\xff\xff\xff\xff\1\0\1x") }, /* wraps */
};

START_TEST(a_false_reply_costs_one_file)
{
	write_message("reply", lies[_i].type, lies[_i].body, lies[_i].size);
	use_script("cat reply >&0; exec sleep 100", PATIENT_MS);
	expect_one_casualty("1", "malformed reply");
}
END_TEST

/* Shows that the replies above fail for their flaws alone. */
START_TEST(a_scripted_reply_without_a_flaw_is_believed)
{
	struct file file;
	uint64_t hidden = build_program(&file);

	write_message("reply", OPD_INSPECT_LOOKUP, BODY("\0\0\0" FAR "\0\1x"));
	use_script("cat reply >&0; exec sleep 100", PATIENT_MS);
	ck_assert_str_eq(name_of(&file.binary, hidden), "x");
}
END_TEST

START_TEST(a_missing_child_is_reported_once_and_blames_no_file)
{
	struct file file;
	struct opd_identity identity;
	struct seen seen = { 0 };
	uint64_t hidden = build_program(&file);

	use("./missing", PATIENT_MS);
	assert_ok(opd_namer_identify(namer, &file.binary, &identity, &err));
	assert_ok(opd_namer_identify(namer, &file.binary, &identity, &err));
	assert_fails(opd_namer_lookup(namer, &file.binary, &hidden, 1, see, &seen, &err),
		     "cannot run ./missing");
	expect_notice("cannot run ./missing");
	use(inspect, PATIENT_MS);
	ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");
}
END_TEST

static void *ask_from_thread(void *binary)
{
	name_of(binary, 0);
	return NULL;
}

START_TEST(a_child_that_died_idle_blames_no_file)
{
	struct file file;
	uint64_t hidden = build_program(&file);
	pthread_t thread;
	siginfo_t end;

	ck_assert(pthread_create(&thread, NULL, ask_from_thread, &file.binary) == 0);
	ck_assert(pthread_join(thread, NULL) == 0);
	/* Its socket is still open, so it is the end of its parent that kills it. */
	ck_assert(waitid(P_ALL, 0, &end, WEXITED | WNOWAIT) == 0);
	ck_assert_int_eq(end.si_status, SIGKILL);
	ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");
	run("test ! -s notices");
}
END_TEST

static const char *status_of(pid_t pid, const char *field)
{
	return output_of("awk '$1 == \"%s:\" { print $2 }' /proc/%d/status", field, pid);
}

START_TEST(the_child_keeps_nothing_of_ours)
{
	OP_AUTO(opd_child_free) struct opd_child child = { 0 };
	OP_AUTO(opd_message_free) struct opd_message hello = { .type = OPD_INSPECT_HELLO };
	OP_AUTO(opd_message_free) struct opd_message reply = { 0 };
	int inherited[2];

	ck_assert(pipe(inherited) == 0);
	op_put_uint(&hello.body, OPD_INSPECT_VERSION);
	assert_ok(opd_child_start(&child, inspect, &err));
	ck_assert_int_eq(opd_child_call(&child, &hello, &reply, PATIENT_MS), 0);
	ck_assert_uint_eq(reply.type, OPD_INSPECT_HELLO);

	struct pollfd end = { .fd = inherited[0], .events = POLLIN };

	close(inherited[1]);
	ck_assert(poll(&end, 1, 0) == 1 && (end.revents & POLLHUP));
	ck_assert_int_eq(getsid(child.pid), child.pid);
	ck_assert_str_eq(status_of(child.pid, "NoNewPrivs"), "1");
	ck_assert_str_eq(status_of(child.pid, "CapPrm"), "0000000000000000");
	ck_assert_int_eq(strtol(status_of(child.pid, "Uid"), NULL, 10), geteuid() ?: 65534);
	run("grep -Eq '^Max processes +0 +0' /proc/%d/limits", child.pid);
}
END_TEST

/* The child may open 64 files, so it must not keep any. */
START_TEST(many_files_use_up_nothing)
{
	struct file file;
	uint64_t hidden = build_program(&file);

	run("objcopy --only-keep-debug prog prog.debug && "
	    "objcopy --strip-all --add-gnu-debuglink=prog.debug prog bare");
	open_file(&file, "bare");
	for (int i = 0; i < 200; i++)
		ck_assert_str_eq(name_of(&file.binary, hidden), "hidden");

	OP_AUTO_FD int next = dup(0);

	ck_assert_int_lt(next, 64);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_deleted_file_is_identified_and_named);
	tcase_add_test(tests, many_offsets_and_long_names_take_several_messages);
	tcase_add_test(tests, a_debug_file_in_a_private_folder_is_lent);
	tcase_add_test(tests, a_debug_file_of_another_owner_is_not_lent);
	tcase_add_test(tests, a_crash_costs_one_file);
	tcase_add_test(tests, a_stall_costs_one_file);
	tcase_add_loop_test(tests, a_false_reply_costs_one_file, 0, OP_COUNT_OF(lies));
	tcase_add_test(tests, a_scripted_reply_without_a_flaw_is_believed);
	tcase_add_test(tests, a_missing_child_is_reported_once_and_blames_no_file);
	tcase_add_test(tests, a_child_that_died_idle_blames_no_file);
	tcase_add_test(tests, the_child_keeps_nothing_of_ours);
	tcase_add_test(tests, many_files_use_up_nothing);
}
