from trueport.cli import main

main()
