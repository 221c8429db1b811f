#include "system_calls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "cal/program.h"
#include "code.h"

#define LOW_HEAP_LIMIT (UINT64_C(1) << 40)

enum {
	PAGE_MASK_BITS = 4095,
	DISCARD_LOCKED = 24,	     // MADV_DONTNEED_LOCKED, since Linux 5.18
	DISPATCH_CALLS = 59,	     // PR_SET_SYSCALL_USER_DISPATCH, since Linux 5.11
	ENABLE_SHADOW_STACK = 0x5001 // ARCH_SHSTK_ENABLE, since Linux 6.6
};

static void change_range(struct cal_guest *guest, uint64_t start, uint64_t size)
{
	struct cal_range range = { start, (start + size + PAGE_MASK_BITS) & ~(uint64_t)PAGE_MASK_BITS };
	if (cal_image_overlaps(guest->image, range))
		guest->refusal.reason = "it took addresses that the translator was using";
	else
		cal_code_forget(guest, range);
}

static void on_remap(struct cal_guest *guest, const uint64_t *arguments)
{
	change_range(guest, arguments[0], arguments[1]);
	if (arguments[3] & MREMAP_FIXED)
		change_range(guest, arguments[4], arguments[2]);
}

// The handler may have changed where its thread is to go on.
static void on_signal_return(struct cal_guest *guest, uint64_t stack_pointer)
{
	uint64_t place = cal_signal_frame_rip(stack_pointer);
	const struct cal_head *head =
		cal_code_enter(guest, cal_image_read_word(guest->image, place), (struct cal_entrance){ 0 });
	if (head)
		cal_image_write_word(guest->image, place, head->entrance);
}

static void on_clone(struct cal_guest *guest, uint64_t flags)
{
	if (flags & (CLONE_UNTRACED | CLONE_PARENT))
		guest->refusal = (struct cal_refusal){ "it started a task that cannot be followed, as LeakSanitizer "
						       "does unless ASAN_OPTIONS has detect_leaks=0",
						       .must_be_untraced = true };
}

static void on_execute(struct cal_guest *guest, int directory, uint64_t name_address)
{
	char name[PATH_MAX] = { 0 };
	cal_image_read(guest->image, name_address, name, sizeof(name) - 1);
	CAL_AUTO_FREE char *path = *name == '/'		   ? cal_format("/proc/%d/root%s", guest->tid, name)
				   : directory == AT_FDCWD ? cal_format("/proc/%d/cwd/%s", guest->tid, name)
							   : cal_format("/proc/%d/fd/%d%s%s", guest->tid, directory,
									*name ? "/" : "", name);
	if (cal_program_is_privileged(path))
		guest->refusal = (struct cal_refusal){ "it executed a program that would lose its privileges if traced",
						       .must_be_untraced = true };
}

static void on_limit(struct cal_guest *guest, uint64_t resource, uint64_t limit_address)
{
	if ((int)resource == RLIMIT_AS && limit_address &&
	    cal_image_read_word(guest->image, limit_address) != RLIM_INFINITY)
		guest->refusal.reason = "it limited its own address space";
}

// Our own calls, there or in its children, might be fatal.
static void on_filter(struct cal_guest *guest, bool installs)
{
	if (installs)
		guest->refusal = (struct cal_refusal){ "it installed a seccomp filter", .must_be_untraced = true };
}

void cal_set_call_filters(uint8_t filters[static CAL_TABLE_SIZE])
{
	static const int always[] = { SYS_mremap,    SYS_rt_sigreturn, SYS_rseq,    SYS_arch_prctl, SYS_ptrace,
				      SYS_clone,     SYS_clone3,       SYS_execve,  SYS_execveat,   SYS_setrlimit,
				      SYS_prlimit64, SYS_mlockall,     SYS_seccomp, SYS_prctl,	    SYS_brk };
	for (size_t i = 0; i < CAL_COUNT(always); i++)
		filters[always[i]] = CAL_ALWAYS_ASK;
	filters[SYS_munmap] = filters[SYS_madvise] = filters[SYS_mprotect] = filters[SYS_pkey_mprotect] =
		CAL_ASK_IF_WATCHED;
	filters[SYS_mmap] = CAL_ASK_IF_FIXED;
}

bool cal_prepare_system_call(struct cal_guest *guest, struct user_regs_struct *registers)
{
	const uint64_t arguments[] = { registers->rdi, registers->rsi, registers->rdx, registers->r10, registers->r8 };
	int first = (int)arguments[0];
	switch ((int)registers->rax) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		change_range(guest, arguments[0], arguments[1]);
		break;
	case SYS_madvise:
		if (arguments[2] == MADV_DONTNEED || arguments[2] == MADV_FREE || arguments[2] == DISCARD_LOCKED)
			change_range(guest, arguments[0], arguments[1]);
		break;
	case SYS_brk: // that of a program at a low address grows toward the tables
		if (arguments[0] >= CAL_TABLES_ADDRESS - PAGE_MASK_BITS - 1 && arguments[0] < LOW_HEAP_LIMIT)
			change_range(guest, CAL_TABLES_ADDRESS, 1);
		break;
	case SYS_mremap:
		on_remap(guest, arguments);
		break;
	case SYS_rt_sigreturn:
		on_signal_return(guest, registers->rsp);
		break;
	case SYS_rseq: // a critical section would lie elsewhere than the kernel is told
		registers->rax = (uint64_t)-ENOSYS;
		return false;
	case SYS_arch_prctl:
		if (first == ARCH_SET_GS || first == ARCH_GET_GS || first == ENABLE_SHADOW_STACK)
			guest->refusal.reason =
				first == ENABLE_SHADOW_STACK ? "it uses a shadow stack" : "it uses the gs register";
		break;
	case SYS_ptrace:
		guest->refusal = (struct cal_refusal){ "it uses ptrace", .must_be_untraced = true };
		break;
	case SYS_clone:
		on_clone(guest, arguments[0]);
		break;
	case SYS_clone3:
		on_clone(guest, cal_image_read_word(guest->image, arguments[0]));
		break;
	case SYS_execve:
		on_execute(guest, AT_FDCWD, arguments[0]);
		break;
	case SYS_execveat:
		on_execute(guest, first, arguments[1]);
		break;
	case SYS_setrlimit:
		on_limit(guest, arguments[0], arguments[1]);
		break;
	case SYS_prlimit64:
		on_limit(guest, arguments[1], !first || first == guest->pid ? arguments[2] : 0);
		break;
	case SYS_mlockall:
		guest->refusal.reason = "it locked all its memory";
		break;
	case SYS_seccomp:
		on_filter(guest,
			  first == SECCOMP_SET_MODE_STRICT || (first == SECCOMP_SET_MODE_FILTER && arguments[2]));
		break;
	case SYS_prctl:
		if (first == DISPATCH_CALLS)
			guest->refusal.reason = "it dispatches its own system calls";

		on_filter(guest, first == PR_SET_SECCOMP && (arguments[1] == SECCOMP_MODE_STRICT || arguments[2]));
		break;
	default:
		break;
	}
	return true;
}
