// Opens ELF files and translates their addresses. libelf reads them with pread(), so a cut file cannot raise SIGBUS.
#include "elf_file.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cal/file.h"

static struct cal_error *read_segments(struct cal_elf *elf)
{
	size_t count = 0;
	if (elf_getphdrnum(elf->handle, &count))
		return cal_fail("corrupt ELF file (%s)", elf_errmsg(-1));
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf->handle, (int)i, &segment))
			return cal_fail("corrupt ELF file (%s)", elf_errmsg(-1));
		cal_array_push(&elf->segments, segment);
	}
	return NULL;
}

// A program runs without section headers, so their absence is no error.
static void read_sections(struct cal_elf *elf)
{
	size_t names = 0;
	if (elf_getshdrstrndx(elf->handle, &names))
		return;
	cal_array_push(&elf->sections, (struct cal_section){ .name = "" });
	for (Elf_Scn *handle = NULL; (handle = elf_nextscn(elf->handle, handle));) {
		struct cal_section section = { .handle = handle };
		if (!gelf_getshdr(handle, &section.header))
			return;
		section.name = elf_strptr(elf->handle, names, section.header.sh_name) ?: "";
		cal_array_push(&elf->sections, section);
	}
}

static int open_vdso(struct stat *status)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
	errno = ENOENT;
	CAL_AUTO_CLOSE int descriptor = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	// The section headers come last. With a fixed time, every copy is the same file.
	if (descriptor < 0 || !cal_write_all(descriptor, image, image->e_shoff + sizeof(Elf64_Shdr) * image->e_shnum) ||
	    futimens(descriptor, (struct timespec[2]){ 0 }) || fstat(descriptor, status))
		return -1;
	return cal_descriptor_take(&descriptor);
}

struct cal_error *cal_elf_open(const char *path, struct cal_elf **out)
{
	CAL_AUTO(cal_elf) elf = CAL_NEW(struct cal_elf);
	elf->descriptor = strcmp(path, CAL_VDSO_PATH) ? cal_open_regular(path, &elf->status) : open_vdso(&elf->status);
	if (elf->descriptor < 0)
		return cal_fail("%s", errno == EINVAL ? "not a regular file" : strerror(errno));
	elf_version(EV_CURRENT);
	elf->handle = elf_begin(elf->descriptor, ELF_C_READ, NULL);
	if (!elf->handle || !gelf_getehdr(elf->handle, &elf->header))
		return cal_fail("not an ELF file");
	CAL_TRY(read_segments(elf));
	read_sections(elf);
	*out = CAL_TAKE(elf);
	return NULL;
}

const struct stat *cal_elf_status(const struct cal_elf *elf)
{
	return &elf->status;
}

int cal_elf_detach(struct cal_elf *elf)
{
	elf_cntl(elf->handle, ELF_C_FDDONE);
	return cal_descriptor_take(&elf->descriptor);
}

void cal_elf_free(struct cal_elf *elf)
{
	if (!elf)
		return;
	cal_array_each(section, &elf->sections)
		cal_section_unload(section);
	elf_end(elf->handle);
	cal_descriptor_close(&elf->descriptor);
	free(elf->sections.items);
	free(elf->segments.items);
	free(elf);
}

unsigned cal_elf_address_bits(const struct cal_elf *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? 32 : 64;
}

bool cal_elf_has_section(const struct cal_elf *elf, const char *name)
{
	return cal_elf_section(elf, name);
}

bool cal_elf_address_of(const struct cal_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr)
{
	cal_array_each(segment, &elf->segments) {
		if (segment->p_type == PT_LOAD && file_offset - segment->p_offset < segment->p_filesz) {
			*elf_vaddr = file_offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool cal_elf_address_of_page(const struct cal_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr)
{
	cal_array_each(segment, &elf->segments) {
		uint64_t lead = segment->p_offset % (uint64_t)getpagesize();
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    file_offset + lead - segment->p_offset < lead + segment->p_filesz) {
			*elf_vaddr = file_offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool cal_elf_holds(const struct cal_elf *elf, uint64_t elf_vaddr)
{
	cal_array_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && elf_vaddr - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

bool cal_elf_read_code(const struct cal_elf *elf, uint64_t elf_vaddr, size_t size, struct cal_buffer *code)
{
	cal_array_each(segment, &elf->segments) {
		uint64_t into = elf_vaddr - segment->p_vaddr;
		if (segment->p_type != PT_LOAD || into >= segment->p_filesz || size > segment->p_filesz - into)
			continue;
		cal_array_reserve(code, size);
		code->count = size;
		return cal_read_at(elf->descriptor, code->items, size, segment->p_offset + into);
	}
	return false;
}

uint64_t cal_elf_code_start(const struct cal_elf *elf)
{
	uint64_t start = UINT64_MAX;
	cal_array_each(section, &elf->sections)
		if (section->header.sh_flags & SHF_EXECINSTR)
			start = CAL_MIN(start, section->header.sh_addr);
	return start;
}

const struct cal_section *cal_elf_code_section(const struct cal_elf *elf, uint64_t elf_vaddr)
{
	cal_array_each(section, &elf->sections)
		if (section->header.sh_flags & SHF_EXECINSTR &&
		    elf_vaddr - section->header.sh_addr < section->header.sh_size)
			return section;
	return NULL;
}

bool cal_elf_stands_alone(const struct cal_elf *elf)
{
	const struct cal_section *dynamic = cal_elf_section(elf, ".dynamic");
	Elf_Data *data = dynamic ? elf_getdata(dynamic->handle, NULL) : NULL;
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_NEEDED)
			return false;
	return elf->header.e_entry != 0;
}
