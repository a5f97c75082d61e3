"""One module for each benchmark. Its `run` yields a dictionary for each case."""
