"""The trusted code that starts, confines, watches and ends workers. See docs/security.md."""
