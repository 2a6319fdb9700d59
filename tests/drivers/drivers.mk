# The tests on other drivers than the machine's own.
include $(wildcard tests/drivers/*/*.mk)
