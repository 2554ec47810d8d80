#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "tests/unit/unit.h"

START_TEST(copying_cuts_and_says_so)
{
	char to[4], padded[] = " \ta b\r\n", blank[] = "  ";

	ck_assert(op_copy_text(to, sizeof(to), "abc"));
	ck_assert(!op_copy_text(to, sizeof(to), "wxyz"));
	ck_assert_str_eq(to, "wxy");
	ck_assert_str_eq(op_trim(padded), "a b");
	ck_assert_str_eq(op_trim(blank), "");
	ck_assert(op_ends_with("a.so", ".so") && !op_ends_with("so", ".so"));
}

START_TEST(a_number_is_the_whole_string)
{
	static const char *const bad[] = { "", "-1", "+1", " 1", "1k", "18446744073709551616" };
	uint64_t value;

	ck_assert(op_parse_uint("18446744073709551615", &value) && value == UINT64_MAX);
	ck_assert(op_parse_uint("0x1f", &value) && value == 31);
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		ck_assert_msg(!op_parse_uint(bad[i], &value) && value == 31, "took '%s'", bad[i]);
}

START_TEST(lines_are_the_same_however_saved)
{
	char texts[][16] = { "a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb", "\357\273\277a\n\nb" };
	struct op_lines lines = { .rest = texts[_i] };

	ck_assert_str_eq(op_next_line(&lines), "a");
	ck_assert_str_eq(op_next_line(&lines), "");
	ck_assert_str_eq(op_next_line(&lines), "b");
	ck_assert_ptr_null(op_next_line(&lines));
	ck_assert_uint_eq(lines.number, 3);
}

START_TEST(other_encodings_are_refused_by_name)
{
	char *text = NULL;

	assert_ok(op_replace_file(AT_FDCWD, "wide", "\377\376a\0", 4, &err));
	assert_fails(op_read_text_file(AT_FDCWD, "wide", 100, &text, &err), "UTF-16");
	assert_ok(op_replace_file(AT_FDCWD, "binary", "a\0b", 3, &err));
	assert_fails(op_read_text_file(AT_FDCWD, "binary", 100, &text, &err), "NUL");
	ck_assert_ptr_null(text);
}

START_TEST(the_nearest_word_is_found)
{
	static const char *const known[] = { "cpu-clock", "task-clock", "page-faults", "cycles" };
	static const char *const meant[][2] = {
		{ "cpu-clokc", "cpu-clock" }, { "TASK_CLOCK", "task-clock" },
		{ "fault", "page-faults" },   { "cycle", "cycles" },
		{ "instructions", "" },	      { "", "" },
	};

	for (size_t i = 0; i < OP_COUNT_OF(meant); i++) {
		struct op_nearest nearest = { .word = meant[i][0] };

		for (size_t j = 0; j < OP_COUNT_OF(known); j++)
			op_nearest_offer(&nearest, known[j]);
		ck_assert_str_eq(nearest.best, meant[i][1]);
	}
}

START_TEST(only_valid_utf8_has_a_length)
{
	/* A lone continuation, a cut character, an overlong one, a surrogate, one past the end. */
	static const char *const bad[] = { "\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80",
					   "\xf4\x90\x80\x80" };

	ck_assert_uint_eq(op_utf8_length("a"), 1);
	ck_assert_uint_eq(op_utf8_length("\u00e9"), 2);
	ck_assert_uint_eq(op_utf8_length("\u20ac"), 3);
	ck_assert_uint_eq(op_utf8_length("\U0010ffff"), 4);
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		ck_assert_uint_eq(op_utf8_length(bad[i]), 0);
}

START_TEST(a_name_cannot_steer_the_terminal)
{
	char text[64] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	ck_assert_uint_eq(op_put_printable(out, "\u00e9\033[2J\n\xff\xc2\x9b."), 25);
	fclose(out);
	ck_assert_str_eq(text, "\u00e9\\x1b[2J\\x0a\\xff\\xc2\\x9b.");
}

START_TEST(sizes_round_into_the_next_unit)
{
	char text[OP_SIZE_TEXT];

	ck_assert_str_eq(op_format_size(text, 999), "999 B");
	ck_assert_str_eq(op_format_size(text, 45100), "45.1 kB");
	ck_assert_str_eq(op_format_size(text, 999999), "1.0 MB");
	ck_assert_str_eq(op_format_size(text, UINT64_MAX), "18.4 EB");
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, copying_cuts_and_says_so);
	tcase_add_test(tests, a_number_is_the_whole_string);
	tcase_add_loop_test(tests, lines_are_the_same_however_saved, 0, 4);
	tcase_add_test(tests, other_encodings_are_refused_by_name);
	tcase_add_test(tests, the_nearest_word_is_found);
	tcase_add_test(tests, only_valid_utf8_has_a_length);
	tcase_add_test(tests, a_name_cannot_steer_the_terminal);
	tcase_add_test(tests, sizes_round_into_the_next_unit);
}
