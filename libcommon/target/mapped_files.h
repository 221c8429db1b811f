// The mappings' hold on their files.
#pragma once

#include "cal/target.h"

// The file that a notice is about, with one more user; NULL if the memory has no file.
struct cal_mapped_file *cal_mapped_file_acquire(struct cal_mapped_files *files,
						const struct cal_mapping_notice *notice);

// A file that never got a sample is closed with its last user.
void cal_mapped_file_release(struct cal_mapped_file *file);
