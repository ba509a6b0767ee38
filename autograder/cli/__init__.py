"""The command line: arguments, commands and terminal output. Nothing else prints."""
