from tierwise.cli.main import main

main()
