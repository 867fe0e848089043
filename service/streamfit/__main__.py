"""`python -m streamfit` is the `streamfit` command."""

from streamfit.cli import main

if __name__ == "__main__":
    main()
