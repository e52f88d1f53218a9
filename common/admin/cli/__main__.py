from common.admin.cli import main

main()
