"""What a traced kernel is made of: tables of known values, lazy nodes, and effects on memory."""
