#include <opscope/buf.h>

#include "tests/unit/unit.h"

#define OVER(literal) op_cursor_over(literal, sizeof(literal) - 1)

/* The unsigned values are among the DWARF standard's examples of LEB128. */
START_TEST(the_encoding_is_leb128_and_zigzag)
{
	static const uint8_t expected[] = { 2, 127, 0x80, 1, 0xb9, 100, 1, 2, 3, 2, 'h', 'i' };
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };

	op_put_uint(&buf, 2);
	op_put_uint(&buf, 127);
	op_put_uint(&buf, 128);
	op_put_uint(&buf, 12857);
	op_put_int(&buf, -1);
	op_put_int(&buf, 1);
	op_put_int(&buf, -2);
	op_put_text(&buf, "hi");
	ck_assert_uint_eq(buf.size, sizeof(expected));
	ck_assert_mem_eq(buf.bytes, expected, sizeof(expected));
}

START_TEST(numbers_of_every_width_come_back)
{
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };

	for (int shift = 0; shift < 64; shift++) {
		op_put_uint(&buf, UINT64_MAX >> shift);
		op_put_int(&buf, INT64_MIN >> shift);
		op_put_int(&buf, INT64_MAX >> shift);
	}

	struct op_cursor cursor = op_cursor_over(buf.bytes, buf.size);

	for (int shift = 0; shift < 64; shift++) {
		ck_assert_uint_eq(op_get_uint(&cursor), UINT64_MAX >> shift);
		ck_assert_int_eq(op_get_int(&cursor), INT64_MIN >> shift);
		ck_assert_int_eq(op_get_int(&cursor), INT64_MAX >> shift);
	}
	ck_assert(!cursor.failed && !cursor.left);
}

START_TEST(a_number_that_is_cut_or_too_large_fails)
{
	struct op_cursor bad[] = {
		OVER(""),
		OVER("\x80"),
		OVER("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
		OVER("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"),
	};

	ck_assert_uint_eq(op_get_uint(&bad[_i]), 0);
	ck_assert(bad[_i].failed);
}

START_TEST(a_text_that_is_cut_or_holds_a_nul_fails)
{
	struct op_cursor good = OVER("\2hi"), cut = OVER("\3hi"), nul = OVER("\2h\0");
	size_t size;

	ck_assert_mem_eq(op_get_text(&good, &size), "hi", 2);
	ck_assert_uint_eq(size, 2);
	ck_assert(!op_get_text(&cut, &size) && cut.failed && !size);
	ck_assert(!op_get_text(&nul, &size) && nul.failed && !size);
}

START_TEST(a_cursor_stays_failed)
{
	struct op_cursor cursor = OVER("\4\5\1");

	ck_assert_uint_eq(op_get_below(&cursor, 5), 4);
	ck_assert_uint_eq(op_get_below(&cursor, 5), 0);
	ck_assert_uint_eq(op_get_uint(&cursor), 0);
	ck_assert(!op_get_bytes(&cursor, 0) && cursor.failed);
}

START_TEST(a_buffer_stays_failed_until_cleared)
{
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };

	op_put_uint(&buf, 1);
	ck_assert_ptr_null(op_buf_extend(&buf, SIZE_MAX));
	op_put_text(&buf, "lost");
	ck_assert(buf.failed && buf.size == 1);
	op_buf_clear(&buf);
	op_put_text(&buf, "kept");
	ck_assert(!buf.failed && buf.size == 5);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_encoding_is_leb128_and_zigzag);
	tcase_add_test(tests, numbers_of_every_width_come_back);
	tcase_add_loop_test(tests, a_number_that_is_cut_or_too_large_fails, 0, 4);
	tcase_add_test(tests, a_text_that_is_cut_or_holds_a_nul_fails);
	tcase_add_test(tests, a_cursor_stays_failed);
	tcase_add_test(tests, a_buffer_stays_failed_until_cleared);
}
