from qjs_cli.main import main

main()
