"""The command line: the only layer that prints or exits.

Commands import the rest of the package when they run, so that `fmog --help` answers at once.
"""
