"""Scripted hard cases. A scenario supplies the model, the Tools and the timings; the real harness does the rest."""
