# The targets that check and measure the product.

# The distribution's interpreter, whose debug data the tests and the benchmarks use.
PYTHON ?= /usr/bin/python3

.PHONY: bench

bench: all
	@.ci/packages install bench
	@PATH="$(abspath $(BUILD))/bin:$$PATH" PYTHONPATH="$(CURDIR)/tests/support" $(PYTHON) -B tests/bench/bench.py $(JOBS)
