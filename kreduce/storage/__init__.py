"""The output folder, the journal and the stored formats."""
