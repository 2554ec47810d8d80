/*
 * The binary that holds an address.
 *
 * The loader lists itself among the libraries that came with the program, and dlopen() adds to the
 * end of the list. So whatever precedes the loader is there for good.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "libopagent/walk.h"

typedef ElfW(Phdr) segment_t;

static uint64_t build_in_notes(const char *at, size_t size, size_t alignment)
{
	for (const char *end = at + size; end - at > (ptrdiff_t)sizeof(ElfW(Nhdr));) {
		const ElfW(Nhdr) *note = (const void *)at;
		const size_t body = (sizeof(*note) + note->n_namesz + alignment - 1) & -alignment;

		if (body + note->n_descsz > (size_t)(end - at))
			break;
		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof("GNU") &&
		    !memcmp(note + 1, "GNU", sizeof("GNU")))
			return opa_mix_bytes(0, at + body, note->n_descsz);
		at += (body + note->n_descsz + alignment - 1) & -alignment;
	}
	return 0;
}

static uint64_t build_of(const struct opa_object *object, uintptr_t bias, const segment_t *segments,
			 size_t count)
{
	uint64_t build = 0;

	for (const segment_t *at = segments; at < segments + count && !build; at++) {
		const uintptr_t start = bias + at->p_vaddr;

		if (at->p_type == PT_NOTE && start >= object->start &&
		    start + at->p_filesz <= object->end)
			build = build_in_notes((const char *)start, at->p_filesz,
					       at->p_align == 8 ? 8 : 4);
	}
	return build;
}

/* getauxval() searches, and may set errno. */
static uintptr_t loader_base(void)
{
	static uintptr_t known = UINTPTR_MAX;
	uintptr_t base = __atomic_load_n(&known, __ATOMIC_RELAXED);

	if (base == UINTPTR_MAX) {
		const int saved = errno;

		base = getauxval(AT_BASE);
		errno = saved;
		__atomic_store_n(&known, base, __ATOMIC_RELAXED);
	}
	return base;
}

#if defined(DLFO_EH_SEGMENT_TYPE) && !defined(OPA_NO_FIND_OBJECT)

static bool is_permanent(const struct link_map *map)
{
	struct dl_find_object loader;

	if (!map->l_name[0])
		return true;
	if (_dl_find_object((void *)loader_base(), &loader) < 0)
		return false;
	for (const struct link_map *at = loader.dlfo_link_map; at; at = at->l_prev)
		if (at == map)
			return true;
	return false;
}

bool opa_object_find(struct opa_object *object, uintptr_t address)
{
	struct dl_find_object found;

	*object = (struct opa_object){ 0 };
	if (_dl_find_object((void *)address, &found) < 0)
		return false;
	object->start = (uintptr_t)found.dlfo_map_start;
	object->end = (uintptr_t)found.dlfo_map_end;
	object->index = found.dlfo_eh_frame;
	object->is_loader = object->start == loader_base();
	object->is_permanent = is_permanent(found.dlfo_link_map);

	const ElfW(Ehdr) *header = found.dlfo_map_start;

	if (!object->is_permanent && !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
	    header->e_phoff + header->e_phnum * sizeof(segment_t) <= OPA_PAGE)
		object->build =
			build_of(object, found.dlfo_link_map->l_addr,
				 (const void *)(object->start + header->e_phoff), header->e_phnum);
	return true;
}

#else /* Before glibc 2.35 there is only this way, which takes the loader's lock. */

struct search {
	struct opa_object *object;
	uintptr_t address;
	bool is_past_permanent;
};

static int visit(struct dl_phdr_info *info, size_t size, void *data)
{
	struct search *search = data;
	struct opa_object object = {
		.start = UINTPTR_MAX,
		.is_permanent = !search->is_past_permanent,
		.is_loader = loader_base() && info->dlpi_addr == loader_base(),
	};
	bool has_address = false;

	(void)size;
	search->is_past_permanent |= object.is_loader || !loader_base();
	for (const segment_t *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
		const uintptr_t start = info->dlpi_addr + at->p_vaddr;

		if (at->p_type == PT_GNU_EH_FRAME)
			object.index = (const uint8_t *)start;
		if (at->p_type != PT_LOAD)
			continue;
		has_address |= search->address - start < at->p_memsz;
		object.start = OP_MIN(object.start, start);
		object.end = OP_MAX(object.end, start + at->p_memsz);
	}
	if (has_address) {
		object.build =
			build_of(&object, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum);
		*search->object = object;
	}
	return has_address;
}

bool opa_object_find(struct opa_object *object, uintptr_t address)
{
	*object = (struct opa_object){ 0 };
	return dl_iterate_phdr(visit, &(struct search){ .object = object, .address = address });
}

#endif
