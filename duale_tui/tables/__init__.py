"""Tables: the same questions asked of many documents, with one Task for each cell."""
