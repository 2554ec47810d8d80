#include "daemon/namer.h"

#include <opscope/text.h>

#include "daemon/namer_file.h"
#include "daemon/namer_kernel.h"

struct opd_namer {
	struct opd_file_namer files;
	struct opd_kernel_namer kernel;
};

int opd_namer_new(struct opd_namer **namer, const struct op_log *log, struct op_error *err)
{
	*namer = calloc(1, sizeof(**namer));
	if (!*namer)
		return op_nomem(err);
	opd_file_namer_init(&(*namer)->files, log);
	(*namer)->kernel.log = log;
	return 0;
}

void opd_namer_set_up(struct opd_namer *namer, const struct opd_namer_setup *setup)
{
	op_copy_text(namer->files.program, sizeof(namer->files.program), setup->program);
	namer->files.timeout_ms = setup->timeout_ms;
	namer->kernel.layout.root = setup->kernel_root;
}

void opd_namer_free(struct opd_namer *namer)
{
	if (!namer)
		return;
	opd_file_namer_free(&namer->files);
	opd_kernel_namer_free(&namer->kernel);
	free(namer);
}

static bool is_in_kernel(const struct opd_binary *binary)
{
	return binary->kind == OPDB_IMAGE_KERNEL || binary->kind == OPDB_IMAGE_MODULE;
}

static bool is_readable(const struct opd_binary *binary)
{
	return binary->kind == OPDB_IMAGE_VDSO ||
	       (binary->kind == OPDB_IMAGE_FILE && binary->fd >= 0);
}

int opd_namer_identify(struct opd_namer *namer, const struct opd_binary *binary,
		       struct opd_identity *identity, struct op_error *err)
{
	*identity = (struct opd_identity){ 0 };
	if (is_in_kernel(binary))
		opd_kernel_identify(&namer->kernel, binary, identity);
	return is_readable(binary) ? opd_file_identify(&namer->files, binary, identity, err) : 0;
}

bool opd_namer_lacks_symtab(struct opd_namer *namer, const struct opd_binary *binary)
{
	return is_readable(binary) && opd_file_lacks_symtab(&namer->files, binary);
}

int opd_namer_lookup(struct opd_namer *namer, const struct opd_binary *binary,
		     const uint64_t *offsets, size_t nr_offsets,
		     int (*found)(void *arg, const struct opdb_name *name), void *arg,
		     struct op_error *err)
{
	struct opd_question question = {
		.offsets = offsets, .count = nr_offsets, .found = found, .arg = arg
	};
	int rc = 0;

	if (nr_offsets && is_in_kernel(binary))
		rc = opd_kernel_lookup(&namer->kernel, binary, &question, err);
	else if (nr_offsets && is_readable(binary))
		rc = opd_file_lookup(&namer->files, binary, &question, err);
	while (!rc && question.count)
		rc = opd_question_pass(&question);
	return rc;
}
