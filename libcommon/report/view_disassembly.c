// The view of disassembly.
#include "views.h"

#include "cal/resolver.h"
#include "listing.h"

static void decode(const struct cal_tables *tables, const struct cal_code *code, struct cal_arena *arena,
		   struct cal_listing_entries *instructions)
{
	struct cal_bytes bytes = cal_string_bytes(tables, code->bytes);
	uint64_t address = cal_function_at(tables, code->function)->address;
	CAL_AUTO_ARRAY struct cal_buffer text = { 0 };
	for (size_t at = 0, size = 0; at < bytes.size; at += CAL_MAX(size, 1)) {
		text.count = 0;
		size = cal_disassemble((struct cal_bytes){ bytes.data + at, bytes.size - at }, address + at,
				       (unsigned)code->address_bits, &text);
		cal_buffer_append_text(&text, size ? "" : "(bad)");
		cal_array_push(instructions,
			       (struct cal_listing_entry){
				       .position = address + at,
				       .text = { cal_arena_copy(arena, text.items, text.count), text.count } });
	}
}

// A function may lie in several parts, and each build has its own.
static void list_instructions(struct cal_listing *listing, uint64_t key)
{
	struct cal_analysis *analysis = listing->analysis;
	const struct cal_tables *tables = analysis->tables;
	uint64_t module = cal_naming_function(&analysis->naming, key)->module;
	CAL_SCOPED(cal_listing_placing) placing = cal_listing_spots(listing, key);
	CAL_AUTO_ARRAY struct cal_numbers parts = { 0 };
	for (size_t i = 0; i < placing.count; i++) {
		bool is_shown =
			cal_is_same_build(tables, cal_location_at(tables, placing.spots[i].location)->module, module);
		cal_array_push(&parts, is_shown ? cal_holding_frame(analysis, placing.spots[i].location)->function : 0);
	}

	CAL_SCOPED(cal_arena) arena = { 0 };
	CAL_SCOPED(cal_map) decoded = { 0 };
	CAL_AUTO_ARRAY struct cal_listing_entries instructions = { 0 };
	cal_array_each(part, &parts) {
		uint64_t start = cal_function_at(tables, *part)->address;
		if (cal_map_get(listing->context, *part) && !cal_map_get(&decoded, start)) {
			decode(tables, cal_code_at(tables, cal_map_get(listing->context, *part)), &arena,
			       &instructions);
			cal_map_set(&decoded, start, true);
		}
	}
	cal_array_sort(&instructions, cal_compare_starts);
	for (size_t i = 0; i < placing.count; i++) {
		uint64_t address = cal_location_at(tables, placing.spots[i].location)->address;
		size_t count = cal_count_at_or_below(instructions.items, instructions.count,
						     sizeof(struct cal_listing_entry), address);
		placing.places[i] = cal_map_get(listing->context, parts.items[i]) ? count - 1 : SIZE_MAX;
	}
	cal_listing_show(listing, key, 0, &instructions, &placing);
}

static void put_instruction(void *context, struct cal_tally_key key, struct cal_view_table *table)
{
	const struct cal_listing *listing = context;
	const struct cal_analysis *analysis = listing->analysis;
	const struct cal_listing_row *shown = &listing->shown.items[key.item];
	uint64_t location = shown->entry.location;
	const struct cal_frame *frame =
		cal_frame_at(analysis->tables, location ? cal_naming_frame(&analysis->naming, location) : 0);
	cal_listing_put_heading(listing, shown, table);
	cal_table_put_address(table, shown->entry.position);
	cal_table_put_text(table, (const char *)shown->entry.text.data);
	cal_table_put_text(table, cal_string(analysis->tables, frame->file));
	cal_table_put_id(table, frame->line);
}

static void fetch_code(struct cal_listing *listing, const struct cal_numbers *keys)
{
	CAL_AUTO_ARRAY struct cal_numbers functions = { 0 };
	cal_array_each(key, keys) {
		CAL_SCOPED(cal_listing_placing) placing = cal_listing_spots(listing, *key);
		for (size_t i = 0; i < placing.count; i++)
			cal_array_push(&functions,
				       cal_holding_frame(listing->analysis, placing.spots[i].location)->function);
	}
	cal_symbolizer_add_code(listing->analysis->profile->symbolizer, &functions, listing->context);
}

struct cal_error *cal_build_disassembly(struct cal_analysis *analysis, const struct cal_cut *cut,
					struct cal_view_table *table)
{
	static const struct cal_column columns[] = {
		CAL_LISTING_HEADINGS,
		{ "address", CAL_ADDRESS_COLUMN, .meaning = "as in the ELF file" },
		{ "text", CAL_TEXT_COLUMN, .title = "instruction",
		  .meaning = "the next to run when the sample was taken, so the cost is often that of the one before" },
		{ "file", CAL_FILE_COLUMN, CAL_USEFUL, .title = "source",
		  .meaning = "the source of an instruction that has samples" },
		{ "line", CAL_LINE_COLUMN, CAL_USEFUL, .meaning = "its line" },
		{ 0 },
	};
	static const struct cal_listing_kind kind = { columns, fetch_code, list_instructions, put_instruction };
	CAL_SCOPED(cal_map) code = { 0 }; // its rows, by function
	return cal_listing_build(analysis, cut, &kind, &code, table);
}
