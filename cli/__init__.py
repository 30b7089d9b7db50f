"""The command line: it parses arguments, calls the services of `History`, and prints results."""
