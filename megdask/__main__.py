"""`python -m megdask`."""

from megdask.cli import main

main()
