#include "tests/unit/unwinding.h"

#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

static struct mapping mappings[256];
static size_t nr_mappings;
static pid_t followed;
static bool follows_emulator;

struct test_walk {
	struct opimg_walk walk;
	struct trace *trace;
	union opimg_rule_room room;
};

const struct mapping *map_code(const char *path, uint64_t start, uint64_t size, uint64_t offset)
{
	const struct opimg_search search = { .path = path, .roots = "debug" };

	ck_assert_uint_lt(nr_mappings, OP_COUNT_OF(mappings));

	struct mapping *mapping = &mappings[nr_mappings++];

	*mapping = (struct mapping){ .start = start, .end = start + size, .offset = offset };
	op_copy_text(mapping->path, sizeof(mapping->path), path);
	if (!path[0])
		return mapping;
	if (strcmp(path, "[vdso]") == 0)
		assert_ok(opimg_open_vdso(&mapping->image, &err));
	else
		assert_ok(opimg_open(&mapping->image, open(path, O_RDONLY | O_CLOEXEC), &err));
	assert_ok(opimg_cfi_open(&mapping->cfi, mapping->image, &search, &err));
	return mapping;
}

void follow_process(pid_t pid, bool is_emulated)
{
	followed = pid;
	follows_emulator = is_emulated;
}

static const struct mapping *map_from_process(uint64_t address)
{
	char line[512], *rest;

	snprintf(line, sizeof(line), "/proc/%d/maps", followed);

	OP_AUTO_FILE FILE *maps = fopen(line, "r");

	while (maps && fgets(line, sizeof(line), maps)) {
		const uint64_t start = strtoull(line, &rest, 16);
		const uint64_t end = strtoull(rest + 1, &rest, 16);
		char *path = strpbrk(rest, "/[");

		if (address >= start && address < end &&
		    (follows_emulator ? path && path[0] == '/' : rest[3] == 'x') &&
		    !(path && op_starts_with(path, "[vsyscall]")))
			return map_code(path ? op_trim(path) : "", start, end - start,
					strtoull(rest + 5, NULL, 16));
	}
	return NULL;
}

const struct mapping *find_mapping(uint64_t address)
{
	for (size_t i = 0; i < nr_mappings; i++)
		if (address >= mappings[i].start && address < mappings[i].end)
			return &mappings[i];
	return followed ? map_from_process(address) : NULL;
}

const char *describe(uint64_t address)
{
	static char text[300];
	const struct mapping *mapping = find_mapping(address);

	snprintf(text, sizeof(text), "%s+%#jx", mapping ? op_basename(mapping->path) : "",
		 (uintmax_t)(mapping ? address - mapping->start + mapping->offset : address));
	return text;
}

static enum opimg_end visit(struct opimg_walk *walk, const struct opimg_visit *frame,
			    const struct opimg_rule **rule)
{
	static const struct opimg_rule generated = { .flags = OPIMG_RULE_NONE | OPIMG_RULE_JIT };
	struct test_walk *test = op_container_of(walk, struct test_walk, walk);
	const struct mapping *mapping = find_mapping(frame->address);
	struct opimg_row row;

	if (!mapping)
		return OPIMG_NOT_CODE;
	if (frame->depth == MAX_FRAMES)
		return OPIMG_TOO_DEEP;
	test->trace->pc[frame->depth] = frame->address + frame->is_return;
	test->trace->is_guess[frame->depth] = frame->is_guess;
	test->trace->depth = frame->depth + 1;
	if (!rule)
		return OPIMG_GO_ON;
	*rule = mapping->cfi ? &test->room.rule : &generated;
	if (mapping->cfi) {
		opimg_cfi_find(mapping->cfi, frame->address - mapping->start + mapping->offset,
			       &row);
		insist(opimg_rule_load(&test->room, &row.room, opimg_rule_size(&row.room.rule)),
		       "the rule for %s is unsound", describe(frame->address));
	}
	return OPIMG_GO_ON;
}

void unwind(struct opimg_walk walk, struct trace *trace)
{
	struct test_walk test = { .walk = walk, .trace = trace };

	test.walk.visit = visit;
	trace->depth = 0;
	trace->end = walk.regs ? opimg_walk_stack(&test.walk) : opimg_walk_chain(&test.walk);
}

void print_trace(const char *title, const struct trace *trace)
{
	fprintf(stderr, "%s:", title);
	for (size_t i = 0; i < trace->depth; i++)
		fprintf(stderr, " %s", describe(trace->pc[i]));
	fprintf(stderr, " (end %d)\n", trace->end);
}

void require_x86_64(void)
{
	require("gcc -dumpmachine | grep ^x86_64");
}
