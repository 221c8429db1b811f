// The options that say where a recorder's output goes.
#include "cal/record.h"

#define FIELD(member) offsetof(struct cal_record_settings, member)

const struct cal_option cal_recorder_options[] = {
	{ "output", 'o', "FILE", cal_parse_text, FIELD(output), "write the stream to FILE", CAL_NOT_IN_FILES },
	{ 0 },
};

const struct cal_option cal_starter_options[] = {
	{ "program-output", 0, "FILE", cal_parse_text, FIELD(program_output),
	  "send the program's standard output to FILE", CAL_NOT_IN_FILES },
	{ 0 },
};
