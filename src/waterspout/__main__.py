from waterspout.cli import main

main()
