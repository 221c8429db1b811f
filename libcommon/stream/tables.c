#include "cal/tables.h"

#include <assert.h>

const char *const cal_nature_names[] = { "sampled", "measured", "exact", "scaled", "simulated", NULL };
const char *const cal_privilege_names[] = { "all", "user", "kernel", NULL };
const char *const cal_origin_names[] = { "root", "fork", "exec", "unattributed", NULL };
const char *const cal_treatment_names[] = { "measure", "track", "ignore", NULL };
static const char *const combine_names[] = { "sum", "maximum", "last", NULL };
static const char *const label_types[] = { "number", "string", "location", NULL };
static const char *const module_kinds[] = { "unknown", "elf", "unread", "kernel", NULL };
static const char *const extents[] = { "address", "function", "module", "data", NULL };
static const char *const outcomes[] = { "unknown", "exited", "killed", "replaced", "running", NULL };
static const char *const note_kinds[] = { "remark", "damage", "uncounted", "conditions", NULL };
static const char *const gap_kinds[] = { "names", "lines", NULL };

// clang-format off
#define NUMBER(column) { .name = #column, .type = CAL_NUMBER_FIELD }
#define ADDRESS(column) { .name = #column, .type = CAL_ADDRESS_FIELD }
#define CHOICE(column, names) { .name = #column, .type = CAL_CHOICE_FIELD, .choices = (names) }
#define ID(column, target) { .name = #column, .type = CAL_REFERENCE_FIELD, .table = (target) }
#define STRING(column) ID(column, CAL_STRINGS)
#define WIDTH(row) CAL_WIDTH(struct cal_##row)
#define TABLE(name, row, ...) { name, WIDTH(row), (const struct cal_field[WIDTH(row)]){ __VA_ARGS__ } }

const struct cal_schema cal_schemas[CAL_TABLE_COUNT] = {
	[CAL_STRINGS] = { .name = "strings" },
	[CAL_RUNS] = TABLE("runs", run,
		STRING(uuid), STRING(host), NUMBER(rank), STRING(command), STRING(measurement), STRING(views),
		NUMBER(start_unix_ns), STRING(kernel), STRING(processor), NUMBER(cpu_count), STRING(filters)),
	[CAL_METRICS] = TABLE("metrics", metric,
		STRING(name), STRING(unit), CHOICE(nature, cal_nature_names), CHOICE(privilege, cal_privilege_names),
		CHOICE(combine, combine_names), STRING(variant)),
	[CAL_LABELS] = TABLE("labels", label,
		STRING(name), CHOICE(type, label_types)),
	[CAL_MODULES] = TABLE("modules", module,
		CHOICE(kind, module_kinds), STRING(path), STRING(identity), NUMBER(size), NUMBER(modified_unix_ns)),
	[CAL_LOCATIONS] = TABLE("locations", location,
		ID(module, CAL_MODULES), ADDRESS(address), CHOICE(extent, extents)),
	[CAL_STACKS] = TABLE("stacks", stack,
		ID(caller, CAL_STACKS), ID(location, CAL_LOCATIONS)),
	[CAL_PROCESSES] = TABLE("processes", process,
		ID(run, CAL_RUNS), ID(parent, CAL_PROCESSES), CHOICE(origin, cal_origin_names), NUMBER(pid),
		NUMBER(ppid), STRING(executable), STRING(command), NUMBER(start_ns)),
	[CAL_THREADS] = TABLE("threads", thread,
		ID(process, CAL_PROCESSES), NUMBER(tid), STRING(name), NUMBER(start_ns), NUMBER(dropped_keys)),
	[CAL_FUNCTIONS] = TABLE("functions", function,
		ID(module, CAL_MODULES), STRING(name), STRING(linkage_name), STRING(file), NUMBER(line),
		ADDRESS(address), NUMBER(size)),
	[CAL_FRAMES] = TABLE("frames", frame,
		ID(caller, CAL_FRAMES), ID(function, CAL_FUNCTIONS), STRING(file), NUMBER(line), NUMBER(discriminator)),
	[CAL_MEASURES] = TABLE("measures", measure,
		ID(run, CAL_RUNS), ID(metric, CAL_METRICS), NUMBER(period), NUMBER(variation_ppm)),
	[CAL_ENDINGS] = TABLE("endings", ending,
		ID(run, CAL_RUNS), NUMBER(wall_ns), CHOICE(outcome, outcomes), NUMBER(code), NUMBER(user_ns),
		NUMBER(kernel_ns), NUMBER(lost_samples), NUMBER(lost_records), NUMBER(throttles)),
	[CAL_NOTES] = TABLE("notes", note,
		ID(run, CAL_RUNS), CHOICE(kind, note_kinds), STRING(text)),
	[CAL_EXITS] = TABLE("exits", exit,
		ID(process, CAL_PROCESSES), NUMBER(end_ns), CHOICE(outcome, outcomes), NUMBER(code)),
	[CAL_SYMBOLS] = TABLE("symbols", symbol,
		ID(location, CAL_LOCATIONS), ID(frame, CAL_FRAMES)),
	[CAL_CODE] = TABLE("code", code,
		ID(function, CAL_FUNCTIONS), STRING(bytes), NUMBER(address_bits)),
	[CAL_SOURCES] = TABLE("sources", source,
		ID(module, CAL_MODULES), STRING(file), ADDRESS(hash)),
	[CAL_GAPS] = TABLE("gaps", gap,
		ID(module, CAL_MODULES), CHOICE(kind, gap_kinds), STRING(reason)),
	[CAL_OMISSIONS] = TABLE("omissions", amount,
		ID(run, CAL_RUNS), ID(metric, CAL_METRICS), NUMBER(value)),
	[CAL_TOTALS] = TABLE("totals", amount,
		ID(run, CAL_RUNS), ID(metric, CAL_METRICS), NUMBER(value)),
	[CAL_FORMULAS] = TABLE("formulas", formula,
		ID(run, CAL_RUNS), STRING(name), STRING(numerator), STRING(denominator), NUMBER(factor)),
	[CAL_HANDLINGS] = TABLE("handlings", handling, ID(process, CAL_PROCESSES), CHOICE(treatment, cal_treatment_names)),
};
// clang-format on

struct cal_tables *cal_tables_new(void)
{
	struct cal_tables *tables = CAL_NEW(struct cal_tables);
	for (enum cal_table table = CAL_RUNS; table < CAL_TABLE_COUNT; table++) {
		assert(cal_schemas[table].width <= CAL_MAX_FIELDS);
		cal_rows_init(&tables->rows[table], cal_schemas[table].width);
	}
	return tables;
}

void cal_tables_free(struct cal_tables *tables)
{
	if (!tables)
		return;
	cal_strings_release(&tables->strings);
	for (enum cal_table table = CAL_RUNS; table < CAL_TABLE_COUNT; table++)
		cal_rows_release(&tables->rows[table]);
	free(tables);
}

uint64_t cal_bytes_id(struct cal_tables *tables, const void *data, size_t size)
{
	return cal_strings_intern(&tables->strings, data, CAL_MIN(size, CAL_MAX_STRING_SIZE));
}

uint64_t cal_string_id(struct cal_tables *tables, const char *text)
{
	return cal_bytes_id(tables, text, strlen(text));
}

bool cal_stands_apart(const struct cal_tables *tables, const struct cal_metric *metric)
{
	static const char *const variants[] = { CAL_INTERVAL_VARIANT, CAL_CPU_VARIANT, CAL_MEMORY_VARIANT,
						CAL_FAILURE_VARIANT };
	for (size_t i = 0; i < CAL_COUNT(variants) && metric->variant; i++)
		if (!strcmp(cal_string(tables, metric->variant), variants[i]))
			return true;
	return false;
}

size_t cal_batch_columns(struct cal_batch *batch, uint64_t **columns[static CAL_MAX_BATCH_COLUMNS])
{
	size_t count = 0;
	columns[count++] = &batch->threads;
	columns[count++] = &batch->stacks;
	if (batch->time_unit_ns)
		columns[count++] = &batch->times;
	for (size_t i = 0; i < batch->metric_count; i++)
		columns[count++] = &batch->metrics[i].cells;
	for (size_t i = 0; i < batch->label_count; i++)
		columns[count++] = &batch->labels[i].cells;
	return count;
}

void cal_batch_place(struct cal_batch *batch, size_t capacity, struct cal_numbers *storage)
{
	uint64_t **columns[CAL_MAX_BATCH_COLUMNS];
	size_t count = cal_batch_columns(batch, columns);
	cal_array_reserve(storage, count * capacity);
	for (size_t i = 0; i < count; i++)
		*columns[i] = storage->items + i * capacity;
}

enum cal_table cal_label_table(const struct cal_label *label)
{
	if (label->type == CAL_NUMBER_LABEL)
		return CAL_TABLE_COUNT;
	return label->type == CAL_STRING_LABEL ? CAL_STRINGS : CAL_LOCATIONS;
}
