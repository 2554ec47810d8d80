#include "libpp/disassembler.h"

#include <dis-asm.h>
#include <inttypes.h>

#include <opscope/text.h>

#include "libimage/elf.h"

struct pp_disassembler {
	disassemble_info info;
	disassembler_ftype decode;
	struct opimg_window window; /* over the whole file */
	struct pp_instruction *instruction;
};

int pp_disassembler_check(struct op_error *err)
{
	(void)err;
	return 0;
}

OP_PRINTF(2, 0)
static int append(struct pp_disassembler *self, const char *fmt, va_list args)
{
	char *text = self->instruction->text;
	const size_t used = strlen(text);

	return vsnprintf(text + used, sizeof(self->instruction->text) - used, fmt, args);
}

OP_PRINTF(2, 3) static int put_plain(void *self, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);

	const int size = append(self, fmt, args);

	va_end(args);
	return size;
}

#ifdef HAVE_STYLED_DISASSEMBLY
OP_PRINTF(3, 4)
static int put_styled(void *self, enum disassembler_style style, const char *fmt, ...)
{
	va_list args;

	(void)style;
	va_start(args, fmt);

	const int size = append(self, fmt, args);

	va_end(args);
	return size;
}
#endif

static void put_address(bfd_vma address, disassemble_info *info)
{
	struct pp_disassembler *self = info->stream;

	put_plain(self, "%" PRIx64, (uint64_t)address);
	self->instruction->target = address;
	self->instruction->target_end = strlen(self->instruction->text);
}

static const bfd_arch_info_type *architecture_of(const struct opimg *image)
{
	switch (image->machine) {
	case EM_X86_64:
		return bfd_scan_arch(image->is_64 ? "i386:x86-64" : "i386:x64-32");
	case EM_386:
		return bfd_scan_arch("i386");
	case EM_AARCH64:
		return bfd_scan_arch("aarch64");
	default:
		return NULL;
	}
}

int pp_disassembler_open(struct pp_disassembler **opened, const struct opimg *image,
			 const char *syntax, struct op_error *err)
{
	const bfd_arch_info_type *arch = architecture_of(image);
	const disassembler_ftype decode =
		arch ? disassembler(arch->arch, false, arch->mach, NULL) : NULL;

	if (!decode)
		return op_fail(err, ENOTSUP,
			       "it is for another kind of CPU; annotate it on such a machine, or "
			       "use --source alone");

	struct pp_disassembler *self = calloc(1, sizeof(*self));

	if (!self)
		return op_nomem(err);
#ifdef HAVE_STYLED_DISASSEMBLY
	init_disassemble_info(&self->info, self, put_plain, put_styled);
#else
	init_disassemble_info(&self->info, self, put_plain);
#endif
	self->info.arch = arch->arch;
	self->info.mach = arch->mach;
	self->info.endian = self->info.endian_code = BFD_ENDIAN_LITTLE;
	self->info.disassembler_options = *syntax ? syntax : NULL;
	self->info.print_address_func = put_address;
	disassemble_init_for_target(&self->info);
	self->decode = decode;
	opimg_window_open(&self->window, image, (struct opimg_extent){ .size = image->size },
			  OPIMG_IN_ORDER);
	*opened = self;
	return 0;
}

void pp_disassembler_close(struct pp_disassembler *disassembler)
{
#ifdef HAVE_DISASSEMBLE_FREE_TARGET
	if (disassembler)
		disassemble_free_target(&disassembler->info);
#endif
	free(disassembler);
}

bool pp_disassemble(struct pp_disassembler *disassembler, uint64_t address,
		    struct pp_instruction *instruction)
{
	const struct opimg_extent extent = opimg_extent_from(disassembler->window.image, address);
	const struct op_cursor code =
		opimg_peek(&disassembler->window, extent.offset, PP_MAX_INSTRUCTION);
	const size_t room = OP_MIN(OP_MIN(code.left, extent.size), PP_MAX_INSTRUCTION);

	if (!room)
		return false;
	*instruction = (struct pp_instruction){ 0 };
	disassembler->instruction = instruction;
	disassembler->info.buffer = memcpy(instruction->bytes, code.at, room);
	disassembler->info.buffer_length = room;
	disassembler->info.buffer_vma = address;

	const int size = disassembler->decode(address, &disassembler->info);

	if (size > 0 && (size_t)size <= room) {
		instruction->size = (size_t)size;
		return true;
	}
	instruction->size = 1;
	instruction->target_end = 0;
	op_copy_text(instruction->text, sizeof(instruction->text), "(bad)");
	return true;
}
