from armnnc.cli.main import main

main()
