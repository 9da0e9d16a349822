"""Every module here is found by `app`. A command imports what it needs as it runs, so `--help` is quick."""
