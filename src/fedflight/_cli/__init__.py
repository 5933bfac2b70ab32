"""The command line: the only code that prints or exits.

Commands reach the library as `fedflight.NAME`, which is imported on first use, so that `--help` is quick.
"""
