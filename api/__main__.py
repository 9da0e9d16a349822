"""`python -m dimfuse`."""

from dimfuse.cli import main

if __name__ == "__main__":
    main()
