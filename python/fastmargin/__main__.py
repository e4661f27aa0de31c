from fastmargin.cli import program

program()
