"""`python -m mlfast`, the same as the `mlfast` command."""

from mlfast._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
