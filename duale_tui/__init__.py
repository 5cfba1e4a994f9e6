"""Run, branch, watch and stop Duale AI Tasks."""
