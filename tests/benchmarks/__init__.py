"""Speed, measured from outside the app. Run `make bench`, or `python -m tests.benchmarks --help`."""
