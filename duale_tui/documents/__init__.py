"""Files as text: which a folder holds, how each is read, and its outline, passages and quotations."""
