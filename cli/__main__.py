"""Entry point of `python -m unspool.cli`, which installed hooks run. Do not rename it."""

from unspool.cli.main import main

if __name__ == "__main__":
    main()
