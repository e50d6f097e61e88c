"""Tables as people type and save them: delimited text and spreadsheets."""
