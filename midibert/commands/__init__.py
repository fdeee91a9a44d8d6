"""One module for each subcommand, whose `run` returns the exit status. Importing one imports torch."""
