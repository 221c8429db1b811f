/* Lets a program say what cal measures. For C and C++; there is nothing to link.
 *
 *   CALIPER_PMU_ENABLE();         With cal-record --user-regions, only what the calling thread does between these
 *   CALIPER_PMU_DISABLE();        two is counted or sampled. Regions nest.
 *   CALIPER_PMU_TAKE_SAMPLE_1();  With cal-record -m pmu_trace, each of _1 to _8 adds a row to the trace.
 *
 * Unless it is being measured, each is a few instructions. On other systems they do nothing.
 * Names that end in an underscore are private. formats/control.md specifies what they do. */
#ifndef CALIPER_CONTROL_H
#define CALIPER_CONTROL_H

#define CALIPER_PMU_TAKE_SAMPLE_1() CALIPER_MARK_(1)
#define CALIPER_PMU_TAKE_SAMPLE_2() CALIPER_MARK_(2)
#define CALIPER_PMU_TAKE_SAMPLE_3() CALIPER_MARK_(3)
#define CALIPER_PMU_TAKE_SAMPLE_4() CALIPER_MARK_(4)
#define CALIPER_PMU_TAKE_SAMPLE_5() CALIPER_MARK_(5)
#define CALIPER_PMU_TAKE_SAMPLE_6() CALIPER_MARK_(6)
#define CALIPER_PMU_TAKE_SAMPLE_7() CALIPER_MARK_(7)
#define CALIPER_PMU_TAKE_SAMPLE_8() CALIPER_MARK_(8)
#define CALIPER_PMU_ENABLE() CALIPER_MARK_(CALIPER_ENABLE_)
#define CALIPER_PMU_DISABLE() CALIPER_MARK_(CALIPER_DISABLE_)

#define CALIPER_ENABLE_ 16
#define CALIPER_DISABLE_ 17
#define CALIPER_SIGNATURE_ 0x0ca1c001U /* its last byte is the version */

#if !defined(__linux__) || !defined(__x86_64__) || !defined(__LP64__) || !defined(__GNUC__)
#define CALIPER_MARK_(code) ((void)0)
#else

#include <sys/auxv.h>

#ifdef __cplusplus
#define CALIPER_AS_(type, value) static_cast<type>(value)
#define CALIPER_WORD_(pointer) reinterpret_cast<long>(pointer)
extern "C" {
#else
#define CALIPER_AS_(type, value) ((type)(value))
#define CALIPER_WORD_(pointer) ((long)(pointer))
#endif

/* There is one of each in a program or library, however many of its files include this one. */
#define CALIPER_SHARED_ __attribute__((weak, visibility("hidden")))
extern CALIPER_SHARED_ unsigned caliper_1_token_;
extern CALIPER_SHARED_ long caliper_1_watched_;
CALIPER_SHARED_ void caliper_1_announce_(unsigned code);

/* NOLINTBEGIN(misc-definitions-in-headers) */
unsigned caliper_1_token_;
long caliper_1_watched_;

/* Not through the C library, so that errno stays as it is and no thread is cancelled here. */
static __inline__ long caliper_1_call_(long number, long first, long second, long third)
{
	__asm__ __volatile__("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
	return number;
}

/* It runs before the program can forbid itself system calls, and before its other constructors. */
__attribute__((constructor(101))) static void caliper_1_start_(void)
{
	enum {
		CALL_GETRLIMIT = 97,
		LOCKS = 10
	};
	unsigned limits[4] = { 0, 0, 0, 0 };
	if (caliper_1_watched_)
		return;
	caliper_1_watched_ = CALIPER_AS_(long, getauxval(AT_RANDOM));
	if (!caliper_1_call_(CALL_GETRLIMIT, LOCKS, CALIPER_WORD_(limits), 0) && limits[1] == CALIPER_SIGNATURE_)
		caliper_1_token_ = limits[0];
}

/* Waits until the recorder watches this thread, and has room for its marks. */
void caliper_1_announce_(unsigned code)
{
	enum {
		CALL_READ = 0,
		CALL_CLOSE = 3,
		CALL_SOCKET = 41,
		CALL_CONNECT = 42,
		CALL_BIND = 49,
		CALL_GETTID = 186
	};
	enum {
		LOCAL = 1,
		PACKETS_CLOSED_ON_EXEC = 0x80005,
		INTERRUPTED = -4,
		REFUSED = -111
	};
	static __thread long known_tid;
	static __thread int room;
	unsigned name[5] = { LOCAL, CALIPER_SIGNATURE_, 0, 0, 0 };
	long tid = caliper_1_call_(CALL_GETTID, 0, 0, 0);
	long channel = 0;
	long result = 0;
	if (tid == known_tid && (--room > 0 || code == CALIPER_DISABLE_))
		return;
	channel = caliper_1_call_(CALL_SOCKET, LOCAL, PACKETS_CLOSED_ON_EXEC, 0);
	if (channel < 0)
		return;
	name[2] = CALIPER_AS_(unsigned, tid);
	__asm__ __volatile__("rdtsc" : "=a"(name[3]), "=d"(name[4]));
	caliper_1_call_(CALL_BIND, channel, CALIPER_WORD_(name), sizeof(name));
	name[2] = __atomic_load_n(&caliper_1_token_, __ATOMIC_RELAXED);
	do
		result = caliper_1_call_(CALL_CONNECT, channel, CALIPER_WORD_(name), 3 * sizeof(*name));
	while (result == INTERRUPTED);
	if (result == REFUSED)
		__atomic_store_n(&caliper_1_token_, 0, __ATOMIC_RELAXED);
	room = 1 << 20;
	while (!result && caliper_1_call_(CALL_READ, channel, CALIPER_WORD_(&room), sizeof(room)) == INTERRUPTED)
		continue;
	caliper_1_call_(CALL_CLOSE, channel, 0, 0);
	known_tid = tid;
}
/* NOLINTEND(misc-definitions-in-headers) */

/* The recorder has a watchpoint on the byte that this reads. */
#define CALIPER_MARK_(code)                                                                                   \
	do {                                                                                                  \
		if (__builtin_expect(__atomic_load_n(&caliper_1_token_, __ATOMIC_RELAXED), 0))                \
			caliper_1_announce_(code);                                                            \
		if (__builtin_expect(caliper_1_watched_ != 0, 1))                                             \
			__asm__ __volatile__("{testb %%al, (%%rdx)|test byte ptr [rdx], al}"                  \
					     :                                                                \
					     : "a"(CALIPER_SIGNATURE_ << 8 | (code)), "d"(caliper_1_watched_) \
					     : "cc", "memory");                                               \
	} while (0)

#ifdef __cplusplus
}
#endif
#endif
#endif
