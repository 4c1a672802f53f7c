"""Language data that kreduce loads at run time."""
