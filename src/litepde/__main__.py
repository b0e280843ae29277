from litepde.cli import main

main()
