/* Counts the numbers that its arguments end in, with something from each helper's header. */
#include <cinttypes>

#include <opscope/buf.h>
#include <opscope/file.h>
#include <opscope/pool.h>
#include <opscope/text.h>

struct tally {
	uint64_t number, times;
};

int main(int argc, char **argv)
{
	op_table tallies = OP_MAP(tally, times);
	OP_VEC(uint64_t) numbers = {};
	op_pool names = {};
	op_buf buf = {};
	op_error err;

	for (int i = 1; i < argc; i++) {
		uint64_t number;

		if (!op_parse_uint(op_basename(argv[i]), &number) ||
		    op_pool_add(&names, argv[i]) < 0)
			return -op_fail_errno(&err, "cannot take %s", argv[i]);
		op_put_uint(&buf, number);
	}
	for (op_cursor cursor = op_cursor_over(buf.bytes, buf.size); cursor.left;)
		if (op_vec_push(&numbers, op_get_uint(&cursor)) < 0)
			return 1;
	op_vec_each(number, &numbers)
		static_cast<tally *>(op_table_get(&tallies, number))->times++;
	op_table_each(tally, each, &tallies)
		printf("%" PRIu64 " %" PRIu64 "\n", each->number, each->times);
	printf("%" PRIu32 " names\n", op_pool_count(&names) - 1);
	op_table_free(&tallies);
	op_vec_free(&numbers);
	op_pool_free(&names);
	op_buf_free(&buf);
	return 0;
}
