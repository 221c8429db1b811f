#include "unit.h"

#include "../../libcommon/binary/rule.h"
#include "../../libcommon/binary/symbols.h"
#include "cal/resolver.h"

TEST(names_are_demangled_and_lose_their_suffixes)
{
	static const char *const cases[][2] = {
		{ "parse.isra.0.cold", "parse" },
		{ "main.cold", "main" },
		{ "runtime.partition", "runtime.partition" },
		{ "_ZN2ns3fooEi.constprop.0", "ns::foo(int)" },
		{ "_ZdlPv@plt", "operator delete(void*)@plt" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_ZN4core3fmt5write17hfedcba9876543210E.llvm.123", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "_ZN35_$LT$r..part..S$u20$as$u20$r..T$GT$2go17h0123456789abcdefE", "<r::part::S as r::T>::go" },
		{ "f", "f" },
	};
	for (size_t i = 0; i < CAL_COUNT(cases); i++) {
		CAL_AUTO_FREE char *name = cal_function_name(cases[i][0]);
		assert_string_equal(name, cases[i][1]);
	}
}

static const char *name_at(const struct cal_buffer *bytes, uint64_t address)
{
	struct cal_blob blob = cal_blob_read(cal_buffer_bytes(bytes));
	const struct cal_function_symbol *symbol = cal_blob_search(blob.arrays[0], sizeof(*symbol), address);
	return symbol && address < symbol->elf_vaddr + symbol->size ? blob.strings + symbol->name : "(none)";
}

TEST(symbols_never_reach_past_their_function)
{
	static const struct cal_candidate list[] = {
		{ 100, 50, 0, "__libc_malloc", "", CAL_RANK_GLOBAL, false },
		{ 100, 50, 0, "malloc", "", CAL_RANK_WEAK, false },
		{ 110, 0, 999, "label", "", CAL_RANK_LABEL, false },
		{ 200, 0, 999, "sizeless", "", CAL_RANK_GLOBAL, false },
		{ 240, 20, 0, "", "", CAL_RANK_BOUNDS, false },
		{ 300, 0, 0, "exported", "", CAL_RANK_GLOBAL, false },
	};
	CAL_SCOPED(cal_candidates) candidates = { 0 };
	for (size_t i = 0; i < CAL_COUNT(list); i++)
		cal_array_push(&candidates, list[i]);
	CAL_AUTO_ARRAY struct cal_buffer blob = { 0 };
	cal_candidates_write(&candidates, &blob);
	assert_string_equal(name_at(&blob, 149), "malloc");
	assert_string_equal(name_at(&blob, 150), "(none)");
	assert_string_equal(name_at(&blob, 239), "sizeless");
	assert_string_equal(name_at(&blob, 240), "");
	assert_string_equal(name_at(&blob, 301), "(none)");
}

static bool evaluate(const char *code, size_t size, uint64_t pc, uint64_t *result)
{
	static const uint64_t stack[] = { 11, 22 };
	struct cal_unwind_state machine = {
		.registers = { [CAL_REGISTER_SP] = 0x1000, [CAL_REGISTER_PC] = pc },
		.known = 1 << CAL_REGISTER_SP | 1 << CAL_REGISTER_PC,
		.stack_address = 0x1000,
		.stack = { (const uint8_t *)stack, sizeof(stack) },
	};
	return cal_expression_evaluate((struct cal_bytes){ (const uint8_t *)code, size }, &machine, NULL, result);
}

TEST(unwind_expressions)
{
	static const char stub[] = "\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"; // the linker's, for the PLT
	uint64_t result = 0;
	assert_true(evaluate(stub, sizeof(stub) - 1, 0x2006, &result) && result == 0x1008);
	assert_true(evaluate(stub, sizeof(stub) - 1, 0x200b, &result) && result == 0x1010);
	assert_true(evaluate("\x77\x08\x06\x09\xff\x22", 6, 0, &result) && result == 21);
	assert_false(evaluate("\x77\x09\x06", 3, 0, &result)); // past the copy
	assert_false(evaluate("\x76\x00", 2, 0, &result));     // an unknown register
	assert_false(evaluate("\x31\x22", 2, 0, &result));     // too few operands
}

TEST(instructions_are_printed)
{
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	assert_int_equal(cal_disassemble((struct cal_bytes){ (const uint8_t *)"\xe8\x0b\0\0\0", 5 }, 0x1000, 64, &text),
			 5);
	assert_string_equal(cal_buffer_text(&text), "call 0x1010");
	assert_int_equal(cal_disassemble((struct cal_bytes){ (const uint8_t *)"\xe8\x0b", 2 }, 0, 64, &text), 0);
}

RUN_TESTS(cmocka_unit_test(names_are_demangled_and_lose_their_suffixes),
	  cmocka_unit_test(symbols_never_reach_past_their_function), cmocka_unit_test(unwind_expressions),
	  cmocka_unit_test(instructions_are_printed))
