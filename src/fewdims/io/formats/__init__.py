"""Binary file formats, one reader to a file."""
