#include "tests/unit/binaries.h"

#define format_command(command, fmt)                            \
	do {                                                    \
		va_list args;                                   \
		va_start(args, fmt);                            \
		vsnprintf(command, sizeof(command), fmt, args); \
		va_end(args);                                   \
	} while (0)

void run(const char *fmt, ...)
{
	char command[4096];

	format_command(command, fmt);
	ck_assert_msg(system(command) == 0, "failed: %.900s", command);
}

const char *output_of(const char *fmt, ...)
{
	static char line[512];
	char command[4096];

	format_command(command, fmt);
	run("export LC_ALL=C; (%s) >output", command);

	OP_AUTO_FILE FILE *output = fopen("output", "r");

	ck_assert_msg(output && fgets(line, sizeof(line), output), "silent: %.900s", command);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

void require(const char *command)
{
	char text[512];

	snprintf(text, sizeof(text), "(%s) >/dev/null 2>&1", command);
	if (system(text) == 0)
		return;
	snprintf(text, sizeof(text), "'%s' fails here", command);
	skip_test(text);
}

void write_text(const char *path, const char *text)
{
	OP_AUTO_FILE FILE *file = fopen(path, "w");

	ck_assert(file && fputs(text, file) >= 0);
}

void write_program(void)
{
	write_text("prog.c", "#ifndef STEP\n"
			     "#define STEP 3\n"
			     "#endif\n"
			     "int puts(const char *);\n"
			     "volatile int sink;\n"
			     "void first(void) { sink += 1; }\n"
			     "static void hidden(void) { sink += STEP; }\n"
			     "void last(void) { hidden(); }\n"
			     "int main(void) { first(); last(); return puts(\"\"); }\n");
}

struct place place_of(const char *binary, const char *symbol)
{
	struct place place;
	char *rest;

	place.address = strtoull(
		output_of("nm -S %s | awk '$NF == \"%s\" { print $1, (NF == 4 ? $2 : 0) }'", binary,
			  symbol),
		&rest, 16);
	place.size = strtoull(rest, NULL, 16);

	uint64_t text = strtoull(
		output_of("objdump -h %s | awk '$2 == \".text\" { print $4, $6 }'", binary), &rest,
		16);

	place.offset = place.address - text + strtoull(rest, NULL, 16);
	return place;
}
