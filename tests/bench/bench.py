"""Measures cal beside its peers. With names, only those jobs. README.md has the method."""

import os
import sys
import tempfile

import attaching
import counting
import instrumenting
import merging
import recording
import reporting


def main(names: list[str]) -> None:
    jobs = {job.__name__: job for job in recording.JOBS + counting.JOBS + attaching.JOBS + instrumenting.JOBS + reporting.JOBS + merging.JOBS}
    if not set(names) <= set(jobs):
        sys.exit(f"the jobs are: {' '.join(jobs)}")
    print("| Job | cal | Peer | Result | Target | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(XDG_CACHE_HOME=scratch, PERF_BUILDID_DIR=f"{scratch}/perf", DEBUGINFOD_URLS="")
        for name in names or jobs:
            jobs[name]()


main(sys.argv[1:])
