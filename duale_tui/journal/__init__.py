"""What this application submitted and observed. Duale AI cannot read Tasks back, so it is the only record."""
