"""Applications: the command line and whole studies. There are no numerics here."""
