// The data model: the tables that a stream defines and its samples refer to. formats/stream.md gives the meaning of
// every column. A row is a run of 64-bit words, so one schema drives writing, reading, checking, copying and printing.
// A reference is a dense id from 1, and 0 is "none". Pointers to rows last until their table grows.
#pragma once

#include "cal/intern.h"

// A row refers only to tables before its own, or to an earlier row of its own.
enum cal_table {
	CAL_STRINGS,
	CAL_RUNS,
	CAL_METRICS,
	CAL_LABELS,
	CAL_MODULES,
	CAL_LOCATIONS,
	CAL_STACKS,
	CAL_PROCESSES,
	CAL_THREADS,
	CAL_FUNCTIONS,
	CAL_FRAMES,
	// Nothing refers to the rest. Each of their rows says more about the row that its first column names.
	CAL_MEASURES,
	CAL_ENDINGS,
	CAL_NOTES,
	CAL_EXITS,
	CAL_SYMBOLS,
	CAL_CODE,
	CAL_SOURCES,
	CAL_GAPS,
	CAL_OMISSIONS,
	CAL_TOTALS,
	CAL_FORMULAS,
	CAL_HANDLINGS,
	CAL_TABLE_COUNT,
	CAL_FIRST_ANNOTATION = CAL_MEASURES,
};

enum {
	CAL_MAX_STRING_SIZE = 1 << 20,
	CAL_MAX_DEPTH = 16384, // of a stack, and of a chain of inlined calls
};

// Names that the recorders and the reports agree on.
#define CAL_CPU_TIME "cpu_ns"
#define CAL_SAMPLE_COUNT "samples"
#define CAL_NANOSECONDS "ns"
#define CAL_UNKNOWN_NAME "[unknown]"
#define CAL_REGIONS_SUFFIX " in regions" // of a measurement
#define CAL_ENABLED_TIME "enabled_ns"
#define CAL_RUNNING_TIME "running_ns"
#define CAL_WALL_TIME "wall_ns"
#define CAL_BLOCKED_TIME "blocked_ns"
#define CAL_CALL_COUNT "calls"
#define CAL_INSTRUCTION_COUNT "instructions"
#define CAL_REACHED "reached"
#define CAL_INTERVAL_VARIANT "interval"
#define CAL_CPU_VARIANT "cpu"
#define CAL_MEMORY_VARIANT "memory"
#define CAL_FAILURE_VARIANT "failure"
#define CAL_INTERVAL_TIME "interval_ns"
#define CAL_LATENCY "latency"
#define CAL_TAKEN_COUNT "taken"
#define CAL_ORIGIN_LABEL "origin"
#define CAL_DATA_LABEL "data"
#define CAL_REGION_LABEL "region"
#define CAL_LEVEL_LABEL "level"
#define CAL_TARGET_LABEL "target"
#define CAL_CALLER_LABEL "caller"
#define CAL_WAIT_LABEL "wait"
#define CAL_OBJECT_LABEL "object"
#define CAL_LOCK_LABEL "lock"
#define CAL_HOLDER_LABEL "holder"
#define CAL_SYSTEM_CALL_LABEL "syscall"
#define CAL_ERROR_LABEL "error"
#define CAL_CPU_LABEL "cpu"
#define CAL_SIGNAL_LABEL "signal"

struct cal_run {
	uint64_t uuid;
	uint64_t host;
	uint64_t rank; // plus 1; 0 for none
	uint64_t command;
	uint64_t measurement;
	uint64_t views;
	uint64_t start_unix_ns;
	uint64_t kernel;
	uint64_t processor;
	uint64_t cpu_count;
	uint64_t filters; // that made this slice of the run; 0 if it is whole
};

enum cal_nature {
	CAL_SAMPLED,
	CAL_MEASURED,
	CAL_EXACT,
	CAL_SCALED,
	CAL_SIMULATED
};
enum cal_privilege {
	CAL_ALL_LEVELS,
	CAL_USER_LEVEL,
	CAL_KERNEL_LEVEL
};
enum cal_combine {
	CAL_SUM,
	CAL_MAXIMUM,
	CAL_LAST
};

struct cal_metric {
	uint64_t name;
	uint64_t unit;
	uint64_t nature;
	uint64_t privilege;
	uint64_t combine;
	uint64_t variant;
};

enum cal_label_type {
	CAL_NUMBER_LABEL,
	CAL_STRING_LABEL,
	CAL_LOCATION_LABEL
};

struct cal_label {
	uint64_t name;
	uint64_t type;
};

// The kind says what the addresses of the module's locations are.
enum cal_module_kind {
	CAL_UNKNOWN_MODULE, // addresses in the process
	CAL_ELF_MODULE,	    // ELF virtual addresses
	CAL_UNREAD_MODULE,  // offsets in a file that the recorder could not read
	CAL_KERNEL_MODULE,  // offsets from the start of the kernel's text
};

struct cal_module {
	uint64_t kind;
	uint64_t path;
	uint64_t identity;
	uint64_t size;
	uint64_t modified_unix_ns;
};

enum cal_extent {
	CAL_ONE_ADDRESS,
	CAL_WHOLE_FUNCTION,
	CAL_WHOLE_MODULE,
	CAL_DATA_ADDRESS
};

struct cal_location {
	uint64_t module;
	uint64_t address;
	uint64_t extent;
};

// A stack with neither caller nor location is the root of those that are truncated.
struct cal_stack {
	uint64_t caller;
	uint64_t location;
};

enum cal_origin {
	CAL_ROOT_PROCESS,
	CAL_FORKED_PROCESS,
	CAL_EXECUTED_PROCESS,
	CAL_UNATTRIBUTED
};

struct cal_process {
	uint64_t run;
	uint64_t parent;
	uint64_t origin;
	uint64_t pid;
	uint64_t ppid;
	uint64_t executable;
	uint64_t command;
	uint64_t start_ns;
};

// What summing can drop, as bits.
enum cal_key {
	CAL_KEY_TIME = 1 << 0,
	CAL_KEY_RUN = 1 << 1,
	CAL_KEY_HOST = 1 << 2,
	CAL_KEY_RANK = 1 << 3,
	CAL_KEY_PROCESS = 1 << 4,
	CAL_KEY_EXECUTABLE = 1 << 5,
	CAL_KEY_THREAD = 1 << 6,
	CAL_KEY_STACK = 1 << 7,
	CAL_KEY_LOCATION = 1 << 8,
	CAL_KEY_FUNCTION = 1 << 9,
	CAL_KEY_MODULE = 1 << 10,
	CAL_ALL_KEYS = (1 << 11) - 1,
	CAL_LACKS_TOTALS =
		1 << 11, // no key, but it too keeps threads apart: a filter has dropped their measured totals
};

struct cal_thread {
	uint64_t process;
	uint64_t tid;
	uint64_t name;
	uint64_t start_ns;
	uint64_t dropped_keys; // of its samples
};

struct cal_function {
	uint64_t module;
	uint64_t name;
	uint64_t linkage_name;
	uint64_t file;
	uint64_t line;
	uint64_t address;
	uint64_t size;
};

// A place in a function's source. With a caller, the function was inlined there.
struct cal_frame {
	uint64_t caller;
	uint64_t function;
	uint64_t file;
	uint64_t line;
	uint64_t discriminator;
};

struct cal_measure {
	uint64_t run;
	uint64_t metric;
	uint64_t period;
	uint64_t variation_ppm;
};

enum cal_outcome {
	CAL_OUTCOME_UNKNOWN,
	CAL_EXITED,
	CAL_KILLED,
	CAL_REPLACED,
	CAL_STILL_RUNNING
};

struct cal_ending {
	uint64_t run;
	uint64_t wall_ns;
	uint64_t outcome;
	uint64_t code;
	uint64_t user_ns;
	uint64_t kernel_ns;
	uint64_t lost_samples;
	uint64_t lost_records;
	uint64_t throttles;
};

enum cal_note_kind {
	CAL_REMARK,
	CAL_DAMAGE,
	CAL_UNCOUNTED,
	CAL_CONDITIONS
};

struct cal_note {
	uint64_t run;
	uint64_t kind;
	uint64_t text;
};

struct cal_exit {
	uint64_t process;
	uint64_t end_ns;
	uint64_t outcome;
	uint64_t code;
};

struct cal_symbol {
	uint64_t location;
	uint64_t frame;
};

struct cal_code {
	uint64_t function;
	uint64_t bytes;
	uint64_t address_bits;
};

struct cal_source {
	uint64_t module;
	uint64_t file;
	uint64_t hash;
};

enum cal_gap_kind {
	CAL_NO_NAMES,
	CAL_NO_LINES
};

struct cal_gap {
	uint64_t module;
	uint64_t kind;
	uint64_t reason;
};

// A row of the omissions or of the totals.
struct cal_amount {
	uint64_t run;
	uint64_t metric;
	uint64_t value;
};

// name = factor * numerator / denominator, where those two are the names of metrics.
struct cal_formula {
	uint64_t run;
	uint64_t name;
	uint64_t numerator;
	uint64_t denominator;
	uint64_t factor;
};

enum cal_treatment {
	CAL_MEASURE,
	CAL_TRACK,  // not it, but its children
	CAL_IGNORE, // nor its children
};

// A process that a recorder's filter did not measure.
struct cal_handling {
	uint64_t process;
	uint64_t treatment;
};

enum cal_field_type {
	CAL_NUMBER_FIELD,
	CAL_ADDRESS_FIELD,
	CAL_CHOICE_FIELD,
	CAL_REFERENCE_FIELD
};

struct cal_field {
	const char *name;
	enum cal_field_type type;
	enum cal_table table;	    // of a reference
	const char *const *choices; // of a choice: its values' names, then NULL
};

enum {
	CAL_MAX_FIELDS = 12
};

struct cal_schema {
	const char *name;
	size_t width;
	const struct cal_field *fields;
};

extern const struct cal_schema cal_schemas[CAL_TABLE_COUNT];
extern const char *const cal_nature_names[];
extern const char *const cal_privilege_names[];
extern const char *const cal_origin_names[];
extern const char *const cal_treatment_names[];

struct cal_tables {
	struct cal_strings strings;
	struct cal_rows rows[CAL_TABLE_COUNT]; // but for CAL_STRINGS
};

struct cal_tables *cal_tables_new(void);
void cal_tables_free(struct cal_tables *tables);
CAL_DEFINE_AUTO(cal_tables)

// The highest id.
static inline uint64_t cal_count(const struct cal_tables *tables, enum cal_table table)
{
	return table == CAL_STRINGS ? tables->strings.entries.count : tables->rows[table].count;
}

static inline const char *cal_string(const struct cal_tables *tables, uint64_t id)
{
	return cal_strings_text(&tables->strings, id);
}

static inline struct cal_bytes cal_string_bytes(const struct cal_tables *tables, uint64_t id)
{
	return cal_strings_bytes(&tables->strings, id);
}

// Both cut what is longer than CAL_MAX_STRING_SIZE.
uint64_t cal_bytes_id(struct cal_tables *tables, const void *data, size_t size);
uint64_t cal_string_id(struct cal_tables *tables, const char *text);

// For each kind of row: cal_run_at(tables, id) finds it, and cal_run_id(tables, row) interns it.
#define CAL_DEFINE_ROW(name, table)                                                                          \
	static inline const struct cal_##name *cal_##name##_at(const struct cal_tables *tables, uint64_t id) \
	{                                                                                                    \
		return (const struct cal_##name *)tables->rows[table].words.items + id;                      \
	}                                                                                                    \
	static inline uint64_t cal_##name##_id(struct cal_tables *tables, struct cal_##name row)             \
	{                                                                                                    \
		return cal_rows_intern(&tables->rows[table], &row);                                          \
	}

CAL_DEFINE_ROW(run, CAL_RUNS)
CAL_DEFINE_ROW(metric, CAL_METRICS)
CAL_DEFINE_ROW(label, CAL_LABELS)
CAL_DEFINE_ROW(module, CAL_MODULES)
CAL_DEFINE_ROW(location, CAL_LOCATIONS)
CAL_DEFINE_ROW(stack, CAL_STACKS)
CAL_DEFINE_ROW(process, CAL_PROCESSES)
CAL_DEFINE_ROW(thread, CAL_THREADS)
CAL_DEFINE_ROW(function, CAL_FUNCTIONS)
CAL_DEFINE_ROW(frame, CAL_FRAMES)
CAL_DEFINE_ROW(measure, CAL_MEASURES)
CAL_DEFINE_ROW(ending, CAL_ENDINGS)
CAL_DEFINE_ROW(note, CAL_NOTES)
CAL_DEFINE_ROW(exit, CAL_EXITS)
CAL_DEFINE_ROW(symbol, CAL_SYMBOLS)
CAL_DEFINE_ROW(code, CAL_CODE)
CAL_DEFINE_ROW(source, CAL_SOURCES)
CAL_DEFINE_ROW(gap, CAL_GAPS)
CAL_DEFINE_ROW(formula, CAL_FORMULAS)
CAL_DEFINE_ROW(handling, CAL_HANDLINGS)

// Visits the rows of a table, which must not grow meanwhile.
#define cal_each_row(name, row, tables, table)                                                    \
	for (const struct cal_##name *row = (const void *)cal_rows_at(&(tables)->rows[table], 1); \
	     (const void *)(row) != cal_rows_at(&(tables)->rows[table], cal_count(tables, table) + 1); (row)++)

static inline bool cal_counts_samples(const struct cal_tables *tables, uint64_t metric)
{
	return !strcmp(cal_string(tables, cal_metric_at(tables, metric)->name), CAL_SAMPLE_COUNT);
}

// A total has no stack and no time, and supersedes the samples of its name.
static inline bool cal_is_total(const struct cal_metric *metric)
{
	return metric->nature == CAL_MEASURED || metric->nature == CAL_SCALED;
}

// Whether only a view of its own shows the metric: one of intervals, CPUs, memory or failures.
bool cal_stands_apart(const struct cal_tables *tables, const struct cal_metric *metric);

// The name of the event that a metric counts, or that it goes with.
static inline uint64_t cal_event_of_metric(const struct cal_tables *tables, const struct cal_metric *metric)
{
	bool is_companion = metric->variant && metric->nature != CAL_SIMULATED && !cal_stands_apart(tables, metric);
	return is_companion ? metric->variant : metric->name;
}

static inline uint64_t cal_run_of_thread(const struct cal_tables *tables, uint64_t thread)
{
	return cal_process_at(tables, cal_thread_at(tables, thread)->process)->run;
}

enum {
	CAL_MAX_ROWS = 16384, // in one record
	CAL_MAX_METRICS = 64, // in one batch
	CAL_MAX_LABELS = 16,
};

struct cal_batch_column {
	uint64_t id; // of the metric or label
	uint64_t *cells;
};

// Samples, column by column. The batch borrows its cells.
struct cal_batch {
	size_t count;
	uint64_t *threads;
	uint64_t *stacks;
	uint64_t time_unit_ns; // 0 if the samples have no times
	uint64_t *times;
	size_t metric_count;
	struct cal_batch_column metrics[CAL_MAX_METRICS];
	size_t label_count;
	struct cal_batch_column labels[CAL_MAX_LABELS];
};

enum {
	CAL_MAX_BATCH_COLUMNS = 3 + CAL_MAX_METRICS + CAL_MAX_LABELS
};

// Lists the places of the batch's column pointers, in the stream's order, and returns their number.
size_t cal_batch_columns(struct cal_batch *batch, uint64_t **columns[static CAL_MAX_BATCH_COLUMNS]);

// Points every column at room for `capacity` cells in `storage`.
void cal_batch_place(struct cal_batch *batch, size_t capacity, struct cal_numbers *storage);

// The table that the cells of a label refer to; CAL_TABLE_COUNT for numbers.
enum cal_table cal_label_table(const struct cal_label *label);
