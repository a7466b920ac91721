from duscode.launcher import main

main()
