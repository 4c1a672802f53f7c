from kreduce.cli.main import main

main()
