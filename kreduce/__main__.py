"""Makes `python -m kreduce` the same as the `kreduce` command."""

from kreduce.cli.main import main

main()
