#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "tests/unit/unit.h"

static void put(const char *name, const char *text)
{
	assert_ok(op_replace_file(AT_FDCWD, name, text, strlen(text), &err));
}

static int count_names(const char *path)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, path);
	int count = 0;

	while (op_next_name(dir))
		count++;
	return count;
}

START_TEST(a_path_is_never_cut)
{
	char path[PATH_MAX];

	ck_assert_int_eq(op_path(path, "%*s", PATH_MAX - 1, ""), 0);
	ck_assert_int_eq(op_path(path, "%*s", PATH_MAX, ""), -ENAMETOOLONG);
	ck_assert_str_eq(op_basename("/usr/bin/cc"), "cc");
	ck_assert_str_eq(op_basename("/"), "/");
}

START_TEST(a_file_is_read_up_to_its_limit)
{
	static char content[100001];
	OP_AUTO_FREE char *text = NULL;

	memset(content, 'x', sizeof(content) - 1);
	put("big", content);
	assert_fails(op_read_file(AT_FDCWD, "big", 99999, &text, &err), "limit of 99999");
	ck_assert_int_eq(op_read_file(AT_FDCWD, "big", 100000, &text, &err), 100000);
	ck_assert(strcmp(text, content) == 0);
}

START_TEST(a_file_in_proc_has_content_but_no_size)
{
	OP_AUTO_FREE char *text = NULL;

	assert_ok(op_read_file(AT_FDCWD, "/proc/self/status", 1 << 20, &text, &err));
	ck_assert(op_starts_with(text, "Name:"));
}

START_TEST(only_regular_files_are_read)
{
	char *text;

	ck_assert_int_eq(mkfifo("fifo", 0600), 0);
	assert_fails(op_read_file(AT_FDCWD, "fifo", 10, &text, &err), "not a regular file");
	assert_fails(op_read_file(AT_FDCWD, ".", 10, &text, &err), "not a regular file");
	assert_fails(op_read_file(AT_FDCWD, "absent", 10, &text, &err), "absent: No such file");
}

START_TEST(small_reads)
{
	long long number = 0;
	char line[8] = "";

	put("number", "-1\r\nmore");
	put("word", "max\n");
	ck_assert(op_read_number("number", &number) == 0 && number == -1);
	ck_assert_int_eq(op_read_number("word", &number), -EINVAL);
	ck_assert_int_eq(op_read_number("absent", &number), -ENOENT);

	OP_AUTO_FD int fd = open("number", O_RDONLY);

	ck_assert_int_eq(op_read_at(fd, line, sizeof(line), 4), 4);
	ck_assert_str_eq(line, "more");
}

START_TEST(a_failed_replacement_keeps_the_old_file)
{
	static const char large[1 << 20];
	char line[8];

	put("file", "old");
	signal(SIGXFSZ, SIG_IGN);
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 19, 1 << 19 }), 0);
	assert_fails(op_replace_file(AT_FDCWD, "file", large, sizeof(large), &err), "too large");
	ck_assert_int_eq(op_read_line("file", line, sizeof(line)), 0);
	ck_assert_str_eq(line, "old");
	ck_assert_int_eq(count_names("."), 1);
}

START_TEST(the_last_folder_gets_the_mode)
{
	struct stat st;

	assert_ok(op_make_dirs("a//b/c/", 0700, &err));
	assert_ok(op_make_dirs("a/b/c", 0700, &err));
	ck_assert(stat("a/b/c", &st) == 0 && (st.st_mode & 0777) == 0700);
	put("file", "");
	assert_fails(op_make_dirs("file/d", 0700, &err), "Not a directory");
	assert_fails(op_make_dirs("file", 0700, &err), "Not a directory");
}

START_TEST(removing_a_tree_follows_no_link)
{
	assert_ok(op_make_dirs("tree/deep", 0700, &err));
	assert_ok(op_make_dirs("outside", 0700, &err));
	put("tree/deep/file", "");
	put("outside/file", "");
	ck_assert_int_eq(symlink("../outside", "tree/link"), 0);
	ck_assert_int_eq(op_remove_tree(AT_FDCWD, "tree"), 0);
	ck_assert_int_eq(op_remove_tree(AT_FDCWD, "tree"), 0);
	ck_assert_int_eq(count_names("."), 1);
	ck_assert_int_eq(count_names("outside"), 1);
}

START_TEST(lines_are_read_across_chunks_and_cut_to_fit)
{
	static struct op_line_reader reader;
	static char text[sizeof(reader.line) + 3000];

	snprintf(text, sizeof(text), "%1500d\n\n%*d\nlast", 1, (int)sizeof(reader.line) + 9, 2);
	put("lines", text);

	OP_AUTO_FD int fd = open("lines", O_RDONLY);

	reader.fd = fd;
	ck_assert_str_eq(op_read_next_line(&reader) + 1499, "1");
	ck_assert_str_eq(op_read_next_line(&reader), "");
	ck_assert_uint_eq(strlen(op_read_next_line(&reader)), sizeof(reader.line) - 1);
	ck_assert_str_eq(op_read_next_line(&reader), "last");
	ck_assert_ptr_null(op_read_next_line(&reader));
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, lines_are_read_across_chunks_and_cut_to_fit);
	tcase_add_test(tests, a_path_is_never_cut);
	tcase_add_test(tests, a_file_is_read_up_to_its_limit);
	tcase_add_test(tests, a_file_in_proc_has_content_but_no_size);
	tcase_add_test(tests, only_regular_files_are_read);
	tcase_add_test(tests, small_reads);
	tcase_add_test(tests, a_failed_replacement_keeps_the_old_file);
	tcase_add_test(tests, the_last_folder_gets_the_mode);
	tcase_add_test(tests, removing_a_tree_follows_no_link);
}
