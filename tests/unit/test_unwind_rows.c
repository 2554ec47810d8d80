/* Every row of whole C libraries, and the range that we give it, against readelf's reading. */
#include <opscope/text.h>

#include "libimage/elf.h"
#include "tests/unit/unwinding.h"

#define MAX_COLUMNS 80

static const struct library {
	const char *path;
	const char *names; /* of its registers, by number, four characters each */
} libraries[] = {
	{ "/lib/x86_64-linux-gnu/libc.so.6",
	  "rax rdx rcx rbx rsi rdi rbp rsp r8  r9  r10 r11 r12 r13 r14 r15 " },
	{ "/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
	  "rax rdx rcx rbx rsi rdi rbp rsp r8  r9  r10 r11 r12 r13 r14 r15 " },
	{ "/usr/aarch64-linux-gnu/lib/libc.so.6",
	  "x0  x1  x2  x3  x4  x5  x6  x7  x8  x9  x10 x11 x12 x13 x14 x15 "
	  "x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 sp  " },
};

struct printed_row {
	uint64_t start, end;
	char cfa[16], cells[OPIMG_MAX_REGS][16];
};

static const struct library *library;
static const struct mapping *mapping;
static const struct opimg_machine *machine;
static OP_VEC(struct printed_row) rows; /* of one function */

/* -1 for those that unwinding has no use for. */
static int register_named(const char *name)
{
	char padded[16];

	snprintf(padded, sizeof(padded), "%-4s", name);

	const char *found = strstr(library->names, padded);

	if (strcmp(name, "ra") == 0)
		return machine->link;
	return found && (found - library->names) % 4 == 0 ? (int)(found - library->names) / 4 : -1;
}

static bool is_printed_as(const struct opimg_recovery *recovery, const char *cell)
{
	const long number = cell[0] ? strtol(cell + 1, NULL, 10) : 0;

	switch (recovery ? recovery->how : OPIMG_LOST) {
	case OPIMG_LOST:
		return !cell[0] || strcmp(cell, "u") == 0 || strcmp(cell, "s") == 0;
	case OPIMG_AT_CFA:
		return cell[0] == 'c' && number == recovery->operand;
	case OPIMG_IS_CFA:
		return cell[0] == 'v' && number == recovery->operand;
	case OPIMG_IS_REGISTER:
		return cell[0] == 'r' ? number == recovery->base : strcmp(cell, "vexp") == 0;
	case OPIMG_IS_EXPRESSION:
		return strcmp(cell, "vexp") == 0;
	default:
		return strcmp(cell, "exp") == 0;
	}
}

static bool agrees(const struct opimg_rule *rule, const struct printed_row *row)
{
	const struct opimg_recovery *saved[OPIMG_MAX_REGS] = { 0 };
	const char *base = library->names + (size_t)4 * rule->cfa.base;
	char cfa[32] = "exp";

	if (rule->cfa.how == OPIMG_IS_REGISTER)
		snprintf(cfa, sizeof(cfa), "%.*s%+d", (int)strcspn(base, " "), base,
			 rule->cfa.operand);
	for (size_t i = 0; i < rule->nr_saved; i++)
		saved[rule->saved[i].reg] = &rule->saved[i];
	if (rule->pc.how != OPIMG_IS_REGISTER || rule->pc.base != machine->link)
		saved[machine->link] = &rule->pc;
	for (size_t reg = 0; reg <= machine->pc; reg++)
		if (!is_printed_as(saved[reg], row->cells[reg]))
			return false;
	return strcmp(cfa, row->cfa) == 0;
}

static void check_address(uint64_t address)
{
	const uint64_t offset = opimg_extent_from(mapping->image, address).offset;
	struct opimg_row ours;

	opimg_cfi_find(mapping->cfi, offset, &ours);

	const uint64_t start = address - (offset - ours.start), end = start + ours.size;

	insist(start <= address && address < end && start >= rows.at->start &&
		       end <= rows.at[rows.count - 1].end,
	       "the range for %#jx is wrong", (uintmax_t)address);
	op_vec_each(row, &rows)
		insist(OP_MAX(row->start, start) >= OP_MIN(row->end, end) ||
			       agrees(&ours.room.rule, row),
		       "the rule for %#jx does not hold at %#jx", (uintmax_t)address,
		       (uintmax_t)row->start);
}

static size_t check_function(void)
{
	const size_t count = rows.count;

	op_vec_each(row, &rows) {
		if (row->start >= row->end)
			continue;
		check_address(row->start);
		check_address(row->end - 1);
	}
	rows.count = 0;
	return count;
}

static void add_row(char *line, const int *columns, uint64_t function_end)
{
	struct printed_row row = { .start = strtoull(strtok(line, " \n"), NULL, 16),
				   .end = function_end };

	op_copy_text(row.cfa, sizeof(row.cfa), strtok(NULL, " \n"));
	for (const char *cell; (cell = strtok(NULL, " \n"));)
		if (cell[0] != '(' && *columns++ >= 0)
			op_copy_text(row.cells[columns[-1]], sizeof(*row.cells), cell);
	if (rows.count)
		rows.at[rows.count - 1].end = OP_MIN(row.start, function_end);
	insist(op_vec_push(&rows, row) == 0, "out of memory");
}

START_TEST(rows_hold_over_their_ranges)
{
	int columns[MAX_COLUMNS] = { 0 };
	uint64_t function_end = 0;
	size_t checked = 0;
	char line[1024];

	library = &libraries[_i];
	snprintf(line, sizeof(line), "ls %s", library->path);
	require(line);
	run("LC_ALL=C readelf -wN --debug-dump=frames-interp %s >rows", library->path);
	mapping = map_code(library->path, 0, 0, 0);
	machine = opimg_machine(mapping->image->machine);

	OP_AUTO_FILE FILE *file = fopen("rows", "r");

	while (fgets(line, sizeof(line), file)) {
		if (line[0] == '\n') {
			checked += check_function();
			function_end = 0;
		} else if (strstr(line, " FDE ")) {
			function_end = strtoull(strstr(line, "..") + 2, NULL, 16);
		} else if (strstr(line, " LOC ")) {
			char *name = strtok(strstr(line, "CFA") + 3, " \n");

			for (size_t i = 0; name && i < MAX_COLUMNS; name = strtok(NULL, " \n"))
				columns[i++] = register_named(name);
		} else if (function_end) {
			add_row(line, columns, function_end);
		}
	}
	printf("%zu rows: %s\n", checked, library->path);
	ck_assert_uint_gt(checked, 1000);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, rows_hold_over_their_ranges, 0, OP_COUNT_OF(libraries));
}
