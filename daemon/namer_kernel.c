/*
 * The kernel takes 50 ms or more to print its symbols. So its own are read once, and only as far
 * as the highest address asked for, and are kept for later runs. The rest are read again when
 * modules have changed, or when an address is in generated code, which is older than the collector
 * or unannounced.
 */
#include "daemon/namer_kernel.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include <opscope/file.h>

#include "daemon/ksymbols.h"
#include "libop/note.h"

/* How far generated code is taken to reach when the kernel will not tell. */
#define GENERATED_SIZE 4096
#define MAX_GONE_MODULES 64
#define MAX_BPF_PROGRAMS 65536
#define MAX_BPF_FUNCTIONS 256

static void close_list(struct opd_kernel_namer *namer)
{
	op_drop_file(&namer->list);
	namer->list = NULL;
}

static void forget_symbols(struct opd_kernel_namer *namer)
{
	close_list(namer);
	opd_ksyms_free(&namer->core);
	opd_ksyms_free(&namer->loaded);
	namer->core_is_whole = false;
}

void opd_kernel_namer_free(struct opd_kernel_namer *namer)
{
	forget_symbols(namer);
	op_vec_each(gone, &namer->gone)
		opd_ksyms_free(&gone->symbols);
	op_vec_free(&namer->gone);
	opd_kernel_free(&namer->layout);
}

static void read_build_id(const struct opd_kernel *kernel, const struct opd_binary *binary,
			  struct opd_identity *identity)
{
	char path[PATH_MAX] = "sys/kernel/notes", bytes[4096];
	struct op_notes notes = { .bytes = bytes,
				  .align = 4,
				  .big_endian = BYTE_ORDER == BIG_ENDIAN };
	const char *module = binary->path + strspn(binary->path, "[");

	if (binary->kind == OPDB_IMAGE_MODULE &&
	    op_path(path, "sys/module/%.*s/notes/.note.gnu.build-id", (int)strcspn(module, "]"),
		    module) < 0)
		return;

	OP_AUTO_FILE FILE *file = opd_kernel_open(kernel, path);

	notes.size = file ? fread(bytes, 1, sizeof(bytes), file) : 0;
	op_notes_build_id(&notes, identity->build_id, sizeof(identity->build_id));
}

/* Gives the number of digits, which is 0 if the kernel does not say. */
static int read_boot_id(const struct opd_kernel *kernel, char digits[OPD_BOOT_ID_SIZE])
{
	OP_AUTO_FILE FILE *file = opd_kernel_open(kernel, "proc/sys/kernel/random/boot_id");
	int size = 0;

	for (int c; file && size < OPD_BOOT_ID_SIZE && (c = getc(file)) != EOF;)
		if (isxdigit(c))
			digits[size++] = (char)c;
	return size;
}

/*
 * Generated code lies at other offsets after each boot, so the digest is the id of the boot. Two
 * more digits say whether offsets are from a base, or are addresses because the base was withheld.
 */
void opd_kernel_identify(struct opd_kernel_namer *namer, const struct opd_binary *binary,
			 struct opd_identity *identity)
{
	char *digest = identity->digest;
	int size = read_boot_id(&namer->layout, digest);

	read_build_id(&namer->layout, binary, identity);
	if (!size)
		size = snprintf(digest, sizeof(identity->digest), "%016" PRIx64,
				op_clock(CLOCK_REALTIME));
	snprintf(digest + size, 3, "%02x", binary->base != 0);
}

static int bpf_call(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static void size_bpf_program(struct opd_ksyms *table, uint32_t id)
{
	uint64_t addresses[MAX_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info;
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;

	OP_AUTO_FD int fd = bpf_call(BPF_PROG_GET_FD_BY_ID, &attr);

	memset(&info, 0, sizeof(info));
	info.nr_jited_ksyms = info.nr_jited_func_lens = MAX_BPF_FUNCTIONS;
	info.jited_ksyms = (uintptr_t)addresses;
	info.jited_func_lens = (uintptr_t)sizes;
	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	if (fd < 0 || bpf_call(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0)
		return;
	for (size_t i = 0; i < MAX_BPF_FUNCTIONS && sizes[i]; i++) {
		struct opd_ksym *entry = opd_ksyms_below(table, addresses[i]);

		if (entry && entry->address == addresses[i] && entry->size)
			entry->size = sizes[i];
	}
}

/* With true sizes, a program that has gone does not get the name of its neighbour. Needs root. */
static void size_bpf_programs(struct opd_ksyms *table)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	for (int i = 0; i < MAX_BPF_PROGRAMS && bpf_call(BPF_PROG_GET_NEXT_ID, &attr) == 0; i++) {
		size_bpf_program(table, attr.next_id);
		attr.start_id = attr.next_id;
	}
}

static uint32_t reach_of(const struct opd_kernel *layout, const struct opd_kallsyms_line *line)
{
	const struct opd_module *module = opd_kernel_module(layout, line->address);

	if (!module || strcmp(module->name, line->owner) != 0)
		return GENERATED_SIZE;
	return (uint32_t)OP_MIN(module->end - line->address, OPD_KSYM_TO_NEXT - 1);
}

/* The core table is final below this address. */
static uint64_t core_end(const struct opd_kernel_namer *namer)
{
	size_t count = namer->core.entries.count;

	return count ? namer->core.entries.at[count - 1].address : 0;
}

static int add_line(struct opd_kernel_namer *namer, const struct opd_kallsyms_line *line)
{
	if (!line->address)
		return 0;
	if (line->owner[0]) {
		if (!namer->loaded.entries.count)
			opd_kernel_read_modules(&namer->layout);
		namer->has_bpf |= strcmp(line->owner, "[bpf]") == 0;
		return opd_ksyms_add(&namer->loaded, line, reach_of(&namer->layout, line));
	}
	if (namer->core_is_whole || line->address < core_end(namer))
		return 0;
	return opd_ksyms_add(&namer->core, line, OPD_KSYM_TO_NEXT);
}

static bool is_module(const struct opd_module *module, const char *name, uint64_t start)
{
	return module && module->start == start && strcmp(module->name, name) == 0;
}

static bool is_loaded(const struct opd_kernel_namer *namer, const char *name, uint64_t start)
{
	return is_module(opd_kernel_module(&namer->layout, start), name, start);
}

static void keep_gone(struct opd_kernel_namer *namer, const struct opd_module *module)
{
	struct opd_gone_module gone = { .module = *module };

	if (namer->gone.count == MAX_GONE_MODULES) {
		opd_ksyms_free(&namer->gone.at[0].symbols);
		memmove(namer->gone.at, namer->gone.at + 1, --namer->gone.count * sizeof(gone));
	}
	if (opd_ksyms_copy(&gone.symbols, &namer->loaded, module->start, module->end) < 0 ||
	    op_vec_push(&namer->gone, gone) < 0)
		opd_ksyms_free(&gone.symbols);
}

/* Saves the symbols of the modules that have gone. True if the loaded table is out of date. */
static bool follow_modules(struct opd_kernel_namer *namer)
{
	OP_AUTO_FREE OP_VEC(struct opd_module) before = { 0 };

	if (!namer->loaded.entries.count)
		return false;
	op_vec_each(module, &namer->layout.modules)
		if (op_vec_push(&before, *module) < 0)
			break;
	if (!opd_kernel_read_modules(&namer->layout))
		return false;
	op_vec_each(module, &before)
		if (!is_loaded(namer, module->name, module->start))
			keep_gone(namer, module);
	return true;
}

/* A kernel that has no list for us is no failure, but a lack of descriptors is. */
static int open_list(struct opd_kernel_namer *namer, struct op_error *err)
{
	opd_ksyms_free(&namer->loaded);
	namer->has_bpf = false;
	namer->list = opd_kernel_open(&namer->layout, "proc/kallsyms");
	if (!namer->list && errno != ENOENT && errno != EACCES && errno != EPERM)
		return op_fail_errno(err, "cannot read /proc/kallsyms");
	return 0;
}

static void finish_list(struct opd_kernel_namer *namer)
{
	close_list(namer);
	namer->core_is_whole = namer->core.entries.count > 0;
	namer->is_fresh = true;
	opd_ksyms_sort(&namer->loaded);
	if (namer->has_bpf)
		size_bpf_programs(&namer->loaded);
}

/* Reads on until one of the kernel's own symbols lies above @address, or else to the end. */
static int read_list(struct opd_kernel_namer *namer, uint64_t address, struct op_error *err)
{
	struct opd_kallsyms_line line;

	if (!namer->list && open_list(namer, err) < 0)
		return op_failure(err->code);
	while (namer->list && opd_kallsyms_next(namer->list, &line)) {
		if (!line.address && strcmp(line.name, "_stext") == 0)
			break; /* they are all withheld */
		if (add_line(namer, &line) < 0) {
			forget_symbols(namer);
			return op_nomem(err);
		}
		if (core_end(namer) > address)
			return 0;
	}
	finish_list(namer);
	return 0;
}

static bool is_in_core(const struct opd_kernel_namer *namer, uint64_t address)
{
	return namer->core.entries.count && address >= namer->core.entries.at[0].address &&
	       address < core_end(namer);
}

/* Brings the table that would hold @address up to date. */
static int prepare(struct opd_kernel_namer *namer, uint64_t address, struct op_error *err)
{
	struct opd_ksym found;

	if (!namer->is_fresh && !namer->core_is_whole && core_end(namer) <= address &&
	    read_list(namer, address, err) < 0)
		return op_failure(err->code);
	if (namer->is_fresh || is_in_core(namer, address) ||
	    (opd_kernel_module(&namer->layout, address) &&
	     opd_ksyms_find(&namer->loaded, address, &found)))
		return 0;
	return read_list(namer, UINT64_MAX, err);
}

/*
 * Answers with code that starts @before bytes below the first offset. Addresses are given as
 * offsets too: the true ones would put the kernel's secret in a session.
 */
static int answer_with(struct opd_question *question, uint64_t before, uint64_t size,
		       const char *text)
{
	const uint64_t offset = question->offsets[0];
	struct opdb_name name = { .kind = OPDB_NAME_SYMBOL, .text = text };
	/* Code below the base has offsets that wrap around. No range may do so. */
	const uint64_t after = OP_MIN(size - before - 1, UINT64_MAX - offset);

	before = OP_MIN(before, offset - question->floor);
	name.start = offset - before;
	name.address = opd_bare_address(name.start);
	name.size = before + 1 + after;
	return opd_question_answer(question, &name);
}

/* NULL for a module that went before its symbols were read: another may be in its place. */
static const struct opd_ksyms *table_for(const struct opd_kernel_namer *namer,
					 const struct opd_binary *binary, uint64_t address)
{
	if (binary->kind == OPDB_IMAGE_KERNEL)
		return is_in_core(namer, address) ? &namer->core : &namer->loaded;
	if (is_loaded(namer, binary->path, binary->base))
		return &namer->loaded;
	for (size_t i = namer->gone.count; i-- > 0;)
		if (is_module(&namer->gone.at[i].module, binary->path, binary->base))
			return &namer->gone.at[i].symbols;
	return NULL;
}

/* Variables are seldom asked for and are many, so their table is not kept. */
static int answer_variables(struct opd_kernel_namer *namer, const struct opd_binary *binary,
			    struct opd_question *question, struct op_error *err)
{
	OP_AUTO_FILE FILE *list = opd_kernel_open(&namer->layout, "proc/kallsyms");
	OP_AUTO(opd_ksyms_free) struct opd_ksyms table = { 0 };
	int rc = list && opd_ksyms_read_variables(&table, list) < 0 ? op_nomem(err) : 0;

	while (!rc && question->count && opdb_is_data(question->offsets[0])) {
		const uint64_t address = binary->base + (question->offsets[0] - OPDB_DATA);
		struct opd_ksym found;

		if (opd_ksyms_find(&table, address, &found) && found.address >= binary->base)
			rc = answer_with(question, address - found.address, found.size,
					 opd_ksyms_name(&table, &found));
		else
			rc = opd_question_pass(question);
	}
	return rc;
}

static int answer(struct opd_kernel_namer *namer, const struct opd_binary *binary,
		  struct opd_question *question, struct op_error *err)
{
	const uint64_t offset = question->offsets[0], address = binary->base + offset;
	struct opd_ksymbols *ksymbols = binary->ksymbols;
	struct opd_ksymbol_name generated;
	struct opd_ksym found;

	if (opdb_is_data(offset))
		return answer_variables(namer, binary, question, err);
	if (ksymbols && opd_is_ksymbol_offset(offset))
		return opd_ksymbols_name(ksymbols, offset, &generated)
			       ? answer_with(question, generated.before, generated.size,
					     generated.text)
			       : opd_question_pass(question);
	if (ksymbols && !is_in_core(namer, address) &&
	    opd_ksymbols_name_departed(ksymbols, address, &generated))
		return answer_with(question, generated.before, generated.size, generated.text);
	if (prepare(namer, address, err) < 0)
		return op_failure(err->code);

	const struct opd_ksyms *table = table_for(namer, binary, address);

	if (!table || !opd_ksyms_find(table, address, &found))
		return opd_question_pass(question);
	return answer_with(question, address - found.address, found.size,
			   opd_ksyms_name(table, &found));
}

/* Without a base the kernel hides its addresses from us, whatever it showed an earlier run. */
static void recall_core(struct opd_kernel_namer *namer, const struct opd_binary *binary)
{
	if (namer->boot.stext || binary->kind != OPDB_IMAGE_KERNEL || !binary->base ||
	    read_boot_id(&namer->layout, namer->boot.id) != OPD_BOOT_ID_SIZE)
		return;
	namer->boot.stext = binary->base;
	if (namer->core.entries.count)
		return;
	opd_ksyms_recall(&namer->core, &namer->boot);
	namer->nr_remembered = namer->core.entries.count;
}

static void remember_core(struct opd_kernel_namer *namer)
{
	if (!namer->boot.stext || namer->core.entries.count <= namer->nr_remembered)
		return;
	opd_ksyms_remember(&namer->core, &namer->boot);
	namer->nr_remembered = namer->core.entries.count;
}

int opd_kernel_lookup(struct opd_kernel_namer *namer, const struct opd_binary *binary,
		      struct opd_question *question, struct op_error *err)
{
	recall_core(namer, binary);
	namer->is_fresh = false;

	/* At once, because any module that has just come may go before it is asked about. */
	int rc = follow_modules(namer) ? read_list(namer, UINT64_MAX, err) : 0;

	while (!rc && question->count)
		rc = answer(namer, binary, question, err);
	remember_core(namer);
	/* Without a base, whoever looked for one has said so already. */
	if (!rc && binary->base && namer->is_fresh && !namer->core.entries.count)
		opd_kernel_warn(&namer->layout, namer->log);
	return rc;
}
