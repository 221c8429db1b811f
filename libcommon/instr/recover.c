#include "recover.h"

#include <sys/syscall.h>

#include "cal/tracing.h"
#include "code.h"
#include "harvest.h"
#include "system_calls.h"

bool cal_is_mark(const struct user_regs_struct *registers)
{
	return cal_word_is_mark((uint32_t)registers->rax);
}

static void finish_mark(struct cal_guest *guest, uint8_t code)
{
	guest->region_depth += code == CAL_MARK_ENABLE;
	guest->region_depth -= code == CAL_MARK_DISABLE && guest->region_depth;
}

unsigned long long *cal_register_in(struct user_regs_struct *registers, unsigned number)
{
#define AT(name) offsetof(struct user_regs_struct, name)
	static const uint8_t offsets[] = { AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
					   AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15) };
	return (unsigned long long *)((char *)registers + offsets[number]);
}

void cal_read_mailbox(const struct cal_guest *guest, struct user_regs_struct *registers)
{
	for (unsigned number = 0; number < CAL_MAILED_REGISTERS; number++)
		*cal_register_in(registers, number) = guest->slot.mailbox->registers[number];
	registers->eflags = cal_flags_unpack(registers->eflags, guest->slot.mailbox->flags);
}

// A question that has been answered goes on to its answer, and any other back to its stub.
static void leave_routine(struct cal_guest *guest, const struct cal_routine *routine,
			  struct user_regs_struct *registers)
{
	struct cal_mailbox *mailbox = guest->slot.mailbox;
	if (registers->rip >= routine->flags_saved)
		cal_read_mailbox(guest, registers);
	else if (registers->rip >= routine->registers_saved)
		registers->rax = mailbox->registers[CAL_RAX];
	bool has_answer = registers->rip >= routine->asked && (mailbox->state == CAL_ANSWERED || guest->is_held);
	registers->rip = has_answer ? mailbox->answer : cal_cache_stub(&guest->image->cache, mailbox->exit);
	registers->orig_rax = UINT64_MAX; // the kernel must not restart our own system call
	mailbox->state = CAL_IDLE;
	guest->is_held = false;
}

static struct cal_point find_point(const struct cal_cache *cache, const struct cal_zone *zone, uint64_t address)
{
	uint64_t stubs = cal_stubs_start(cache, zone);
	if (address >= stubs)
		return cache->exits.items[zone->stub_exits.items[(address - stubs) / CAL_STUB_SIZE]].point;
	size_t low = 0;
	for (size_t high = zone->points.count; high - low > 1;) {
		size_t middle = (low + high) / 2;
		*(zone->points.items[middle].offset <= address - zone->start ? &low : &high) = middle;
	}
	struct cal_point point = zone->points.items[low];
	if (point.kind == CAL_POINT_COPY)
		point.address = (point.address + address - zone->start - point.offset) & CAL_ADDRESS_MASK;
	return point;
}

bool cal_is_own_access(struct cal_cache *cache, uint64_t address)
{
	const struct cal_zone *zone = cal_cache_zone_at(cache, address);
	if (!zone)
		return false;
	struct cal_point point = find_point(cache, zone, address);
	return point.kind >= CAL_POINT_AT || point.pushed ||
	       (point.has_spilled_rax && point.spilled == CAL_NO_REGISTER);
}

static void unspill(const struct cal_guest *guest, struct cal_point point, struct user_regs_struct *registers)
{
	if (point.spilled == CAL_NO_REGISTER && !point.has_spilled_rax)
		return;
	const struct cal_mailbox *mailbox = guest->slot.mailbox;
	uint64_t spills[] = { mailbox->spills[1], mailbox->spills[0] };
	if (!point.spills_to_mailbox)
		cal_image_read(guest->image,
			       registers->rsp + 8UL * point.spill_depth + (uint64_t)(CAL_STACK_SPILL_OFFSET - 8),
			       spills, sizeof(spills));
	if (point.has_spilled_rax)
		registers->rax = spills[0];
	if (point.spilled != CAL_NO_REGISTER)
		*cal_register_in(registers, point.spilled) = spills[1];
	if (point.has_spilled_flags)
		registers->eflags = cal_flags_unpack(registers->eflags, mailbox->spilled_flags);
}

static void finish_dispatch(struct cal_guest *guest, struct cal_point *point, uint64_t target)
{
	struct cal_site site = guest->image->cache.sites.items[guest->slot.mailbox->site];
	point->pushed = site.is_call;
	point->spill_depth = site.is_call ? 2 : 0;
	const struct cal_block *block = &guest->image->cache.blocks.items[site.block];
	cal_count_partial_block(guest, (struct cal_point){ .address = (block->address + block->size) & CAL_ADDRESS_MASK,
							   .block = site.block });
	struct cal_source_code code;
	if (cal_code_find(guest, target, &code) && (site.is_counted || code.is_counted))
		cal_count_arc(guest, site.place, code.place, site.is_call);
}

// Whether that starts a function is not known here.
static uint64_t finish_return(struct cal_guest *guest, uint64_t stack_pointer)
{
	uint64_t target = cal_image_read_word(guest->image, stack_pointer - 8);
	struct cal_source_code code;
	if (cal_code_find(guest, target, &code) && code.is_counted)
		cal_count_arc(guest, 0, code.place, false);
	return target;
}

// The thread may have been about to return from a signal handler, with a frame that we have changed.
static void restore_signal_frame(struct cal_guest *guest, const struct user_regs_struct *registers)
{
	struct cal_cache *cache = &guest->image->cache;
	uint64_t place = cal_signal_frame_rip(registers->rsp);
	uint64_t address = cal_image_read_word(guest->image, place);
	const struct cal_zone *zone = cal_cache_zone_at(cache, address);
	if (zone)
		cal_image_write_word(guest->image, place, find_point(cache, zone, address).address);
}

void cal_recover(struct cal_guest *guest, struct user_regs_struct *registers)
{
	struct cal_cache *cache = &guest->image->cache;
	const struct cal_zone *zone = cal_cache_zone_at(cache, registers->rip);
	if (zone && registers->rip < zone->routines[1].end) {
		leave_routine(guest, &zone->routines[registers->rip >= zone->routines[1].start], registers);
		zone = cal_cache_zone_at(cache, registers->rip);
	}
	if (!zone)
		return;
	struct cal_point point = find_point(cache, zone, registers->rip);
	uint64_t address = point.address;
	if (point.kind == CAL_POINT_DISPATCHED)
		finish_dispatch(guest, &point, address = registers->rax);
	unspill(guest, point, registers);
	registers->rsp += 8UL * point.pushed;
	if (point.kind == CAL_POINT_RETURNED)
		address = finish_return(guest, registers->rsp);

	if (point.kind == CAL_POINT_MARKED && cal_is_mark(registers))
		finish_mark(guest, (uint8_t)registers->rax);
	if (point.kind <= CAL_POINT_COPY) {
		cal_count_partial_block(guest, point);
		if (cache->blocks.items[point.block].flow == CAL_CALLS_KERNEL && registers->rax == SYS_rt_sigreturn)
			restore_signal_frame(guest, registers);
	}
	if (registers->rcx == registers->rip) // a system call has put it there
		registers->rcx = address;
	registers->rip = address;
}
