// This process's place in a parallel job.
#include "cal/file.h"

int64_t cal_job_rank(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID" };
	for (size_t i = 0; i < CAL_COUNT(variables); i++) {
		const char *value = getenv(variables[i]);
		if (value && *value >= '0' && *value <= '9')
			return strtoll(value, NULL, 10);
	}
	return -1;
}
